"""An interactive channel to one node."""

from contextlib import suppress

import msgspec

from rmbus.client.channel import Channels
from rmbus.client.client import RequestFailed
from rmbus.failover import Unavailable
from rmbus.messages.replies import Refused
from rmbus.messages.sessions import Attend, Fed, Feed, Shown

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 2.0  # Before a frame that has had no answer is sent again.
KEEP_ALIVE_SECONDS = 10
_decode = msgspec.msgpack.Decoder(Fed | Shown).decode


def conflict(message: str) -> RequestFailed:
    return RequestFailed(Refused("conflict", message).reply())


class NodeChannel:
    def __init__(self, channels: Channels, node: str) -> None:
        self.node = node
        self.is_lost = False  # Whether the relay's last word was that the node has gone.
        self._channels = channels

    async def send(self, message: Feed | Attend) -> None:
        await self._channels.send(self.node, msgspec.msgpack.encode(message))

    async def receive(self, seconds: float) -> Fed | Shown | None:
        """None if the time runs out, the wait is interrupted, or the relay could not reach the node."""
        if (frame := await self._channels.receive(self.node, max(seconds, 0))) is None:
            return None
        self.is_lost = frame.trouble in ("node_lost", "node_removed")
        if frame.trouble == "no_channels":
            raise conflict(
                f"{self.node} is too old for input, terminals and exec, or an account needs `rmbus access upgrade`"
            )
        if frame.trouble == "bad_permit":
            with suppress(Unavailable):
                await self._channels.renew(older_than=1)
        answer: Fed | Shown | None = None if frame.trouble else _decode(frame.payload)
        return answer

    def interrupt(self) -> None:
        self._channels.interrupt(self.node)
