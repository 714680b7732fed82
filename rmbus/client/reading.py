"""Reading a stream through reconnections, with no gap and no repeat."""

import asyncio
import zlib
from collections import OrderedDict
from collections.abc import AsyncGenerator, Callable

from rmbus.bus.caller import Unreachable
from rmbus.bus.errors import BrokerRefusal
from rmbus.bus.link import Brokers, Delivery, Link
from rmbus.bus.streams import Start, StreamReader, offset_of
from rmbus.failover import Unavailable

_OPEN_SECONDS = 10
_REMEMBERED = 10_000


async def read_stream(
    brokers: Brokers,
    stream: str,
    start: Start,
    timeout: float,
    silence: float = 30,
    on_link: Callable[[bool], None] = lambda _: None,
) -> AsyncGenerator[tuple[int, bytes], None]:
    """Offsets and bodies. It raises only if it can't start within `timeout`; after that it keeps trying.

    `on_link` is told whether the stream is open, each time that it is opened or lost.
    """
    cursor, loop = _Cursor(stream, start), asyncio.get_running_loop()
    give_up_at = loop.time() + timeout
    while True:
        link = None
        try:
            link = await brokers.connect(f"reader of {stream}", timeout)
            arrival = asyncio.Event()
            link.on_loss = arrival.set
            async with link.answering(_OPEN_SECONDS):
                reader = await cursor.open(link, arrival)
            on_link(True)
            while True:
                while reader.arrived:
                    if cursor.is_new(delivery := reader.take()):
                        yield offset_of(delivery), delivery.body
                async with link.answering(silence):
                    await reader.acknowledge()
                    await _wait_for_delivery(link, reader, arrival)
        except BrokerRefusal:
            if not cursor.has_started:
                raise
        except Unavailable as error:
            if not cursor.has_started and loop.time() >= give_up_at:
                raise Unreachable(str(error)) from None
        finally:
            if link:
                link.abandon()
        on_link(False)
        if link:
            brokers.distrust(link.address)
        await asyncio.sleep(0.25)


class _Cursor:
    """Knows messages by their ids, since a stream that was wiped or cut short uses its offsets again."""

    def __init__(self, stream: str, start: Start) -> None:
        self.has_started = False
        self._stream = stream
        self._start = start
        self._seen: OrderedDict[str, int] = OrderedDict()  # Ids and their offsets, oldest first.
        self._before_start: StreamReader | None = None

    def is_new(self, delivery: Delivery) -> bool:
        identity = _identity_of(delivery)
        is_new = self._seen.pop(identity, None) is None
        self._seen[identity] = offset_of(delivery)
        if len(self._seen) > _REMEMBERED:
            self._seen.popitem(last=False)
        return is_new

    async def open(self, link: Link, arrival: asyncio.Event) -> StreamReader:
        start = await self._resume_at(link, arrival) if self.has_started else self._start
        reader = await StreamReader.open(link, self._stream, start, arrival.set)
        if start == "next":
            # "next" would mean something else after a reconnection, so note what came just before it.
            self._before_start = await StreamReader.open(link, self._stream, "last", lambda: None)
        self.has_started = True
        return reader

    async def _resume_at(self, link: Link, arrival: asyncio.Event) -> Start:
        if self._before_start and not self._seen:
            for delivery in self._before_start.arrived:
                self.is_new(delivery)
        self._before_start = None
        if not self._seen and not isinstance(self._start, int):
            return "first"
        # A reader that starts past the end waits in silence.
        end = offset_of(await self._peek(link, "last", arrival))
        if not self._seen:
            return min(int(self._start), end)
        for offset in (next(reversed(self._seen.values())), next(iter(self._seen.values()))):
            found = await self._peek(link, min(offset, end), arrival)
            if self._seen.get(_identity_of(found)) == offset_of(found):
                return offset_of(found)
        return "first"

    async def _peek(self, link: Link, start: Start, arrival: asyncio.Event) -> Delivery:
        """It waits for as long as the stream is empty, since a slow broker looks just the same."""
        reader = await StreamReader.open(link, self._stream, start, arrival.set)
        await _wait_for_delivery(link, reader, arrival)
        await reader.close()
        return reader.take()


async def _wait_for_delivery(link: Link, reader: StreamReader, arrival: asyncio.Event) -> None:
    while not reader.arrived:
        link.check()
        arrival.clear()
        await arrival.wait()


def _identity_of(delivery: Delivery) -> str:
    return delivery.header.properties.message_id or f"{offset_of(delivery)} {zlib.crc32(delivery.body)}"
