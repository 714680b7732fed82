"""Passes a request to the master, as the one who made it."""

import msgspec

from rmbus.bus.caller import Caller, Unanswered, Unreachable
from rmbus.bus.errors import BrokerRefusal
from rmbus.bus.link import Brokers
from rmbus.messages import codec
from rmbus.messages.fields import Message
from rmbus.messages.replies import ErrorCode, Refused
from rmbus.web.errors import Rejection, unauthenticated
from rmbus.web.identity import Login
from rmbus.web.logins import Logins
from rmbus.web.standing import Standing

_TIMEOUT = 5  # Enough for a takeover.
_TIMEOUT_IF_UNREADY = 1  # A ready head becomes the master if there is none, so only then is a wait likely to pay.


class ReplyStatus(msgspec.Struct):
    """As much of a reply as decides the status."""

    message: str
    error: ErrorCode | None = None


def checked(queue: str, body: bytes) -> Message:
    """A bad message is refused here, so that the master doesn't set it aside."""
    try:
        return codec.decode(queue, body).message
    except Refused as refusal:
        raise Rejection(refusal.error, str(refusal)) from None


class Gateway:
    def __init__(self, brokers: Brokers, standing: Standing) -> None:
        self._standing = standing
        self._anonymous = Caller(brokers, "http", anonymous=True)
        self._logins = Logins(brokers)

    async def call(
        self,
        login: Login | None,
        queue: str,
        body: bytes,
        request_id: str | None = None,
        wait: float = 0,
        *,
        origin: str | None,
    ) -> bytes:
        """The master's reply, which may be a refusal. Raises Rejection if there is none.

        Callers with no login take turns by `origin`, which is their address.
        """
        timeout = _TIMEOUT_IF_UNREADY if self._standing.why_unready() else _TIMEOUT
        try:
            if login is None:
                return await self._anonymous.call(queue, body, timeout, request_id, wait=wait, origin=origin)
            with self._logins.caller(login) as caller:
                return await caller.call(queue, body, timeout, request_id, wait=wait)
        except Unreachable as error:
            raise Rejection("unavailable", f"the broker can't be reached, so nothing was sent ({error})") from None
        except Unanswered as error:
            raise Rejection("unavailable", f"{error}, so the outcome is unknown") from None
        except BrokerRefusal as error:
            if login is None:
                raise Rejection("unavailable", f"the broker refuses this head: {error}") from None
            raise unauthenticated(str(error)) from None

    async def close(self) -> None:
        self._logins.close()
        await self._anonymous.close()
