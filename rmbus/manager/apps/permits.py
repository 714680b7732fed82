"""The master's word that a user may open channels to an app. It is signed, so a relay has nothing to remember."""

import hmac
from typing import NamedTuple

from rmbus.manager.roles import TaskSender
from rmbus.messages.apps import ChannelReply
from rmbus.messages.channels import PERMIT_SECONDS


class Permit(NamedTuple):
    app_id: str
    interactive: bool  # Without this it serves only to read output.


def issue_permit(secret: bytes, user: str, app_id: str, now: float, *, interactive: bool = False) -> str:
    return sign(secret, _purpose(user, interactive), f"{app_id} {int(now + PERMIT_SECONDS)}")


def permit_reply(secret: bytes, user: str, app_id: str, now: float, *, interactive: bool = False) -> ChannelReply:
    permit = issue_permit(secret, user, app_id, now, interactive=interactive)
    return ChannelReply(ok=True, message=f"{user} may open channels to {app_id}", permit=permit)


def read_permit(secret: bytes, user: str, permit: str, now: float) -> Permit | None:
    for interactive in (False, True):
        app_id, _, expiry = (verify(secret, _purpose(user, interactive), permit) or "").partition(" ")
        if app_id and now < int(expiry):
            return Permit(app_id, interactive)
    return None


def _purpose(user: str, interactive: bool) -> str:
    holder = f"task {user.task}" if isinstance(user, TaskSender) else f"user {user}"
    return f"{'interactive ' * interactive}permit of {holder}"


def sign(secret: bytes, purpose: str, text: str) -> str:
    """The text behind a signature that holds for this purpose alone."""
    signature = hmac.digest(secret, repr((purpose, text)).encode(), "sha256")
    return f"{signature.hex()} {text}"


def verify(secret: bytes, purpose: str, signed: str) -> str | None:
    """The text, if `sign` gave this."""
    text = signed.partition(" ")[2]
    return text if secret and hmac.compare_digest(signed.encode(), sign(secret, purpose, text).encode()) else None
