"""The way to the cluster for whoever has an account at the broker."""

import asyncio
from collections.abc import AsyncGenerator

import msgspec

from rmbus.bus.caller import Caller
from rmbus.bus.errors import BrokerLost, BrokerRefusal
from rmbus.bus.exchange import DIRECT_REPLY
from rmbus.bus.frames import send_frame
from rmbus.bus.link import Brokers, Channel, Link
from rmbus.bus.streams import Start
from rmbus.client.reading import read_stream
from rmbus.client.transport import Deliver
from rmbus.messages.channels import Frame, ReturnFrame

_BROKER_SECONDS = 5
_decode_return = msgspec.msgpack.Decoder(ReturnFrame).decode


class BrokerTransport:
    def __init__(self, brokers: Brokers) -> None:
        self._brokers = brokers
        self._caller = Caller(brokers, "client")

    async def user(self, timeout: float) -> str:
        return self._brokers.user

    async def call(self, queue: str, body: bytes, timeout: float, request_id: str | None, wait: float) -> bytes:
        return await self._caller.call(queue, body, timeout, request_id, wait=wait)

    def frames(self, deliver: Deliver) -> "BrokerFrames":
        return BrokerFrames(self._brokers, deliver)

    def read_stream(
        self, stream: str, start: Start, timeout: float, silence: float = 30
    ) -> AsyncGenerator[tuple[int, bytes], None]:
        return read_stream(self._brokers, stream, start, timeout, silence)

    async def close(self) -> None:
        await self._caller.close()


class BrokerFrames:
    """It has a connection of its own, so that bulk delays no request. Frames are lost while it connects again."""

    def __init__(self, brokers: Brokers, deliver: Deliver) -> None:
        self._brokers = brokers
        self._deliver = deliver
        self._connecting = asyncio.Lock()
        self._open: tuple[Link, Channel] | None = None
        self._is_refused = False

    async def connect(self) -> tuple[Link, Channel]:
        # The limit covers the wait for the lock, or each of many nodes would add its own.
        try:
            async with asyncio.timeout(2 * _BROKER_SECONDS), self._connecting:
                if self._open is None or self._open[0].loss:
                    self.close()
                    self._open = await self._open_link()
                return self._open
        except TimeoutError:
            raise BrokerLost("the broker has stopped answering") from None

    async def send(self, frame: Frame) -> None:
        """An account that may not use the relay is told `no_channels`."""
        if not self._is_refused:
            await self._publish(frame)
        if self._is_refused:
            self._deliver(ReturnFrame(frame.node, trouble="no_channels"))

    def close(self) -> None:
        if self._open:
            self._open[0].abandon()

    async def _publish(self, frame: Frame) -> None:
        link, channel = await self.connect()
        try:
            async with link.answering(_BROKER_SECONDS):
                await send_frame(channel, link.address.user, frame)
        except BrokerRefusal:
            self._is_refused = True
            link.abandon()
        except BrokerLost:
            self._is_refused |= isinstance(link.loss, BrokerRefusal)
            self._brokers.distrust(link.address)
            link.abandon()

    async def _open_link(self) -> tuple[Link, Channel]:
        link = await self._brokers.connect("channels", _BROKER_SECONDS)
        try:
            channel = await link.channel(confirms=True)
            await channel.consume(DIRECT_REPLY, lambda delivery: self._deliver(_decode_return(delivery.body)), None)
        except BaseException:
            link.abandon()
            raise
        return link, channel
