"""The master's word that a user may open channels to an app. It is signed, so a relay has nothing to remember."""

import hmac

from rmbus.messages.apps import ChannelReply
from rmbus.messages.channels import PERMIT_SECONDS


def issue_permit(secret: bytes, user: str, app_id: str, now: float) -> str:
    return sign(secret, f"permit of {user}", f"{app_id} {int(now + PERMIT_SECONDS)}")


def permit_reply(secret: bytes, user: str, app_id: str, now: float) -> ChannelReply:
    permit = issue_permit(secret, user, app_id, now)
    return ChannelReply(ok=True, message=f"{user} may open channels to {app_id}", permit=permit)


def permitted_app(secret: bytes, user: str, permit: str, now: float) -> str | None:
    app_id, _, expiry = (verify(secret, f"permit of {user}", permit) or "").partition(" ")
    return app_id if app_id and now < int(expiry) else None


def sign(secret: bytes, purpose: str, text: str) -> str:
    """The text behind a signature that holds for this purpose alone."""
    signature = hmac.digest(secret, repr((purpose, text)).encode(), "sha256")
    return f"{signature.hex()} {text}"


def verify(secret: bytes, purpose: str, signed: str) -> str | None:
    """The text, if `sign` gave this."""
    text = signed.partition(" ")[2]
    return text if secret and hmac.compare_digest(signed.encode(), sign(secret, purpose, text).encode()) else None
