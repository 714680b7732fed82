"""A user's channels to the nodes of one app."""

import asyncio
import math
import time
from collections import defaultdict, deque
from contextlib import suppress

import msgspec

from rmbus.bus import link as bus
from rmbus.bus.errors import BrokerLost, BrokerRefusal
from rmbus.bus.exchange import DIRECT_REPLY
from rmbus.bus.frames import send_frame
from rmbus.client.client import Client
from rmbus.failover import Unavailable
from rmbus.messages.apps import ChannelReply, OpenChannel
from rmbus.messages.channels import PERMIT_SECONDS, Frame, ReturnFrame

_BROKER_SECONDS = 5
_FRAMES_KEPT = 4
_decode_return = msgspec.msgpack.Decoder(ReturnFrame).decode


class _Inbox:
    def __init__(self) -> None:
        self.frames: deque[ReturnFrame] = deque(maxlen=_FRAMES_KEPT)
        self.stirred = asyncio.Event()


class Channels:
    """It has a connection of its own, so that bulk delays no request. Frames are lost while it connects again."""

    def __init__(self, client: Client, app_id: str, *, interactive: bool = False) -> None:
        self._client = client
        self._request = OpenChannel(app_id, interactive)
        self._permit, self._permitted_at = "", -math.inf
        self._renewing, self._connecting = asyncio.Lock(), asyncio.Lock()
        self._open: tuple[bus.Link, bus.Channel] | None = None
        self._inboxes: defaultdict[str, _Inbox] = defaultdict(_Inbox)
        self._is_refused = False

    async def open(self) -> None:
        """Raises what a request does, such as RequestFailed for another user's work."""
        connecting = asyncio.create_task(self._connect())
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
            if not self._is_refused:
                if not self._renewing.locked():
                    await self.renew(older_than=PERMIT_SECONDS / 2)
                await self._publish(Frame(self._permit, node, payload))
        if self._is_refused:
            self._deliver(ReturnFrame(node, trouble="no_channels"))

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
        if self._open:
            self._open[0].abandon()

    async def _publish(self, frame: Frame) -> None:
        link, channel = await self._connect()
        try:
            async with link.answering(_BROKER_SECONDS):
                await send_frame(channel, link.address.user, frame)
        except BrokerRefusal:
            self._is_refused = True
            link.abandon()
        except BrokerLost:
            self._is_refused |= isinstance(link.loss, BrokerRefusal)
            self._client.brokers.distrust(link.address)
            link.abandon()

    async def _connect(self) -> tuple[bus.Link, bus.Channel]:
        # The limit covers the wait for the lock, or each of many nodes would add its own.
        try:
            async with asyncio.timeout(2 * _BROKER_SECONDS), self._connecting:
                if self._open is None or self._open[0].loss:
                    self.close()
                    self._open = await self._open_link()
                return self._open
        except TimeoutError:
            raise BrokerLost("the broker has stopped answering") from None

    async def _open_link(self) -> tuple[bus.Link, bus.Channel]:
        link = await self._client.brokers.connect("channels", _BROKER_SECONDS)
        try:
            channel = await link.channel(confirms=True)
            await channel.consume(DIRECT_REPLY, lambda delivery: self._deliver(_decode_return(delivery.body)), None)
        except BaseException:
            link.abandon()
            raise
        return link, channel

    def _deliver(self, frame: ReturnFrame) -> None:
        self._inboxes[frame.node].frames.append(frame)
        self.interrupt(frame.node)
