"""Input on its way to nodes. It is read only as fast as the slowest of them takes it."""

import asyncio
import time
from collections.abc import AsyncIterable

from rmbus.client.sessions.node_channel import FIRST_PAUSE, KEEP_ALIVE_SECONDS, LONGEST_PAUSE, NodeChannel, conflict
from rmbus.messages.sessions import MAX_PIECE_BYTES, Fed, Feed

_READ_AHEAD = 2 * MAX_PIECE_BYTES
_BYTES_IN_FLIGHT = 16 * 2**20
_LEAST_PIECE_BYTES = 2**14
# A command that can't start is tried on another node. Its first node may have taken less than this.
_KEPT_FOR_NEXT_ATTEMPT = 2 * MAX_PIECE_BYTES

Source = bytes | AsyncIterable[bytes]


class Input:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._start = 0  # The offset of the buffer's first byte.
        self._buffer = bytearray()
        self._has_end = False
        self._offsets: dict[NodeChannel, int] = {}  # How far each node that still reads has come.
        self._moved = asyncio.Event()

    async def pump(self) -> None:
        """Read the source to its end. Nothing is read before a node is there to take it."""
        await self._wait_for_room()
        if isinstance(self._source, bytes):
            self._buffer += self._source
        else:
            async for data in self._source:
                self._buffer += data
                await self._wait_for_room()
        self._has_end = True
        self._stir()

    async def feed(self, sessions: dict[NodeChannel, list[str]]) -> None:
        """Give all of it to these sessions. Returns when each has it, or has stopped reading."""
        if self._start:
            raise conflict("the task has been started again, but an earlier attempt has used up its input")
        self._offsets = dict.fromkeys(sessions, 0)
        self._moved.set()
        most = min(max(_BYTES_IN_FLIGHT // len(sessions), _LEAST_PIECE_BYTES), MAX_PIECE_BYTES)
        feeders = [asyncio.create_task(self._feed_node(channel, names, most)) for channel, names in sessions.items()]
        try:
            await asyncio.gather(*feeders)
        finally:
            self._offsets = {}
            for feeder in feeders:
                feeder.cancel()

    async def _feed_node(self, channel: NodeChannel, names: list[str], most: int) -> None:
        fed, resend_at, pause = Fed(0), 0.0, FIRST_PAUSE
        is_awaited = False  # Whether the piece at `fed.offset` is on its way.
        while not (fed.closed or fed.end):
            feed = Feed(names, fed.offset) if fed.full else self._piece(names, fed.offset, most)
            has_news = bool(feed.data or feed.end)
            if (has_news and not is_awaited) or time.monotonic() >= resend_at:
                pause, is_awaited = min(2 * pause, LONGEST_PAUSE) if is_awaited else FIRST_PAUSE, has_news
                await channel.send(feed)
                idle = LONGEST_PAUSE if fed.full else KEEP_ALIVE_SECONDS
                resend_at = time.monotonic() + (pause if has_news else idle)
                continue  # More may have been read meanwhile.
            answer = await channel.receive(resend_at - time.monotonic())
            if isinstance(answer, Fed) and (answer.closed or answer.offset >= fed.offset):
                is_awaited &= answer.offset == fed.offset and not answer.full
                fed = answer
                self._advance(channel, None if fed.closed or fed.end else fed.offset)

    def _piece(self, names: list[str], offset: int, most: int) -> Feed:
        first = offset - self._start
        data = bytes(self._buffer[first : first + most])
        return Feed(names, offset, data, end=self._has_end and first + most >= len(self._buffer))

    def _advance(self, channel: NodeChannel, offset: int | None) -> None:
        if offset is None:
            del self._offsets[channel]
        else:
            self._offsets[channel] = offset
        if (slowest := min(self._offsets.values(), default=0)) > _KEPT_FOR_NEXT_ATTEMPT:
            del self._buffer[: slowest - self._start]
            self._start = slowest
        self._moved.set()

    async def _wait_for_room(self) -> None:
        self._stir()
        while not self._offsets or self._start + len(self._buffer) - min(self._offsets.values()) >= _READ_AHEAD:
            self._moved.clear()
            await self._moved.wait()

    def _stir(self) -> None:
        for channel in self._offsets:
            channel.interrupt()
