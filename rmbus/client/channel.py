"""A user's channels to the nodes of one app."""

import asyncio
import math
import time
from collections import defaultdict, deque
from contextlib import suppress

from rmbus.bus.errors import BrokerRefusal
from rmbus.client.client import Client
from rmbus.failover import Unavailable
from rmbus.messages.apps import ChannelReply, OpenChannel
from rmbus.messages.channels import PERMIT_SECONDS, Frame, ReturnFrame

_FRAMES_KEPT = 4


class _Inbox:
    def __init__(self) -> None:
        self.frames: deque[ReturnFrame] = deque(maxlen=_FRAMES_KEPT)
        self.stirred = asyncio.Event()


class Channels:
    """It keeps a permit fresh, and sorts the frames that come back by their node."""

    def __init__(self, client: Client, app_id: str, *, interactive: bool = False) -> None:
        self._client = client
        self._request = OpenChannel(app_id, interactive)
        self._permit, self._permitted_at = "", -math.inf
        self._renewing = asyncio.Lock()
        self._frames = client.transport.frames(self._deliver)
        self._inboxes: defaultdict[str, _Inbox] = defaultdict(_Inbox)

    async def open(self) -> None:
        """Raises what a request does, such as RequestFailed for another user's work."""
        connecting = asyncio.create_task(self._frames.connect())
        try:
            await self.renew(older_than=0)
        except BaseException:
            connecting.cancel()
            raise
        finally:
            await asyncio.gather(connecting, return_exceptions=True)  # If it has failed, the first frame tries again.

    async def renew(self, *, older_than: float) -> None:
        """Ask the master for a new permit, unless this one is newer than that many seconds."""
        asked_at = time.monotonic()
        async with self._renewing:
            if self._permitted_at < asked_at - older_than:
                self._permit = (await self._client.request(self._request, ChannelReply)).permit
                self._permitted_at = time.monotonic()

    async def send(self, node: str, payload: bytes) -> None:
        """A frame that can't be sent is dropped. An account that may not use the relay is told `no_channels`."""
        with suppress(Unavailable, BrokerRefusal):
            if not self._renewing.locked():
                await self.renew(older_than=PERMIT_SECONDS / 2)
            await self._frames.send(Frame(self._permit, node, payload))

    async def receive(self, node: str, seconds: float) -> ReturnFrame | None:
        """None if the time runs out, or the wait is interrupted."""
        inbox = self._inboxes[node]
        if not inbox.frames:
            inbox.stirred.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await inbox.stirred.wait()
        return inbox.frames.popleft() if inbox.frames else None

    def interrupt(self, node: str) -> None:
        self._inboxes[node].stirred.set()

    def close(self) -> None:
        self._frames.close()

    def _deliver(self, frame: ReturnFrame) -> None:
        self._inboxes[frame.node].frames.append(frame)
        self.interrupt(frame.node)
