"""How records reach an index: from the stream, and from heads that have what it lacks."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress

import msgspec

from rmbus.bus.link import Channel, Delivery, Link, Properties
from rmbus.bus.streams import Start
from rmbus.bus.topology import declare_history_queue
from rmbus.cluster.ledger import Series
from rmbus.history.index import span_of
from rmbus.history.spans import Span
from rmbus.history.store import Store
from rmbus.messages import names
from rmbus.messages.codec import JSON
from rmbus.messages.history import Records

BROKER_SECONDS = 5
_WANTED = "history.wanted"  # A routing key of the events exchange, which only heads may use.
_ANSWER_SECONDS = 2
_HOLES_ASKED_FOR = 1000
_PREFETCH = 16
_NOTHING = Span(0, 0, 0)
_decode_records = msgspec.json.Decoder(Records).decode
_decode_spans = msgspec.json.Decoder(list[Span]).decode

IsTrusted = Callable[[Properties], bool]


async def publish(link: Link, channel: Channel, message: Records, queue: str = names.HISTORY) -> int:
    """Returns its size in bytes."""
    body, identity = msgspec.json.encode(message), " ".join(map(str, span_of(message)))
    properties = Properties(content_type=JSON, delivery_mode=2, user_id=link.address.user, message_id=identity)
    async with link.answering(BROKER_SECONDS):
        await channel.publish("", queue, body, properties)
    return len(body)


class Supply:
    """It lasts as long as its link. Run `take_in` as a task."""

    _channel: Channel

    def __init__(self, link: Link, store: Store, is_trusted: IsTrusted) -> None:
        self._link = link
        self._store = store
        self._is_trusted = is_trusted
        self._queue = f"{names.HISTORY}.{secrets.token_hex(6)}"
        self._arrived = asyncio.Queue[tuple[Channel, Delivery]]()
        self._stream: Channel | None = None
        self._streamed = _NOTHING  # The last that came from the stream.
        self._replayed_for: tuple[int, list[Span]] | None = None
        self._gained, self._taken = asyncio.Event(), asyncio.Event()

    async def open(self, *, as_head: bool) -> None:
        """A head follows the stream, and gives others what they ask for."""
        async with self._link.answering(BROKER_SECONDS):
            self._channel = await self._link.channel()
            await declare_history_queue(self._channel, self._queue, _WANTED if as_head else None)
            await self._consume(self._channel, self._queue)
        if as_head:
            await self._read_stream("next")

    async def take_in(self) -> None:
        while True:
            channel, delivery = await self._arrived.get()
            properties = delivery.header.properties
            if channel in (self._channel, self._stream) and self._is_trusted(properties):
                with suppress(ValueError, TypeError):  # Only a head can have written it, and it can't be read.
                    await (self._give if properties.reply_to else self._keep)(delivery)
            if channel is self._stream:
                self._streamed = _span_in(properties) or self._streamed
                self._taken.set()
            if channel in (self._channel, self._stream):  # Otherwise the stream has been opened again since.
                await channel.ack(delivery, multiple=False)

    async def mend(self, expected: list[Series]) -> None:
        """Ask the heads for what the index lacks, and then look through the stream. Returns when neither has more."""
        while (holes := self._store.spans.holes_in(expected)) and await self._ask_for(holes):
            pass
        # The stream is long, so it is read again only if something else is lacking now.
        if holes and self._replayed_for != (self._store.setbacks, holes) and not self._store.trouble:
            await self._read_stream("first")
            await self._await_stream(expected)
            self._replayed_for = self._store.setbacks, self._store.spans.holes_in(expected)

    async def _ask_for(self, holes: list[Span]) -> bool:
        """Returns whether any of them came."""
        asked, properties = holes[:_HOLES_ASKED_FOR], Properties(user_id=self._link.address.user, reply_to=self._queue)
        async with self._link.answering(BROKER_SECONDS):
            await self._channel.publish(names.EVENTS_EXCHANGE, _WANTED, msgspec.json.encode(asked), properties)
        with suppress(TimeoutError):
            async with asyncio.timeout(_ANSWER_SECONDS):
                while not any(map(self._store.spans.held, asked)):
                    self._gained.clear()
                    await self._gained.wait()
                return True
        return False

    async def _await_stream(self, expected: list[Series]) -> None:
        """Until nothing is lacking, or it falls silent, or it has come to records that are later than all of these."""
        latest = max(Span(each.term, each.count, each.count) for each in expected)
        with suppress(TimeoutError):
            while self._store.spans.holes_in(expected) and self._streamed <= latest:
                self._taken.clear()
                await asyncio.wait_for(self._taken.wait(), _ANSWER_SECONDS)

    async def _keep(self, delivery: Delivery) -> None:
        span = _span_in(delivery.header.properties)
        if span and self._store.spans.lacking(span):
            await self._store.add(_decode_records(delivery.body))
            self._gained.set()

    async def _give(self, delivery: Delivery) -> None:
        asker = delivery.header.properties.reply_to
        if asker and asker != self._queue and (message := await self._store.first_of(_decode_spans(delivery.body))):
            await publish(self._link, self._channel, message, asker)

    async def _read_stream(self, start: Start) -> None:
        async with self._link.answering(BROKER_SECONDS):
            old, self._stream = self._stream, await self._link.channel()
            self._streamed = _NOTHING
            if old:
                await old.close()
            await self._consume(self._stream, names.HISTORY, x_stream_offset=start)

    async def _consume(self, channel: Channel, queue: str, **arguments: Start) -> None:
        await channel.consume(queue, lambda each: self._arrived.put_nowait((channel, each)), _PREFETCH, **arguments)


def _span_in(properties: Properties) -> Span | None:
    """A message's id says which records it has, which saves parsing those that the index has already."""
    numbers = (properties.message_id or "").split()
    return Span(*map(int, numbers)) if len(numbers) == 3 and all(map(str.isdecimal, numbers)) else None
