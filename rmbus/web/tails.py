"""The newest messages of a stream, which a head reads once however many follow it."""

import asyncio
import time
import zlib
from abc import ABC, abstractmethod
from collections import deque
from contextlib import aclosing, suppress
from typing import NamedTuple

import msgspec

from rmbus.client.client import Client
from rmbus.client.follower import STATE_SILENCE_SECONDS
from rmbus.client.reading import read_stream
from rmbus.messages import names
from rmbus.messages.events import SystemEvent
from rmbus.messages.replies import StateReply
from rmbus.messages.requests import QueryState

_RECENT_EVENTS = 1000
_CATCH_UP_SECONDS = 3
_REOPEN_SECONDS = 3  # A quiet stream is opened again now and then, which is no outage.
_BYTES_OF_AN_ENTRY = 200  # Beside its body, so that tiny messages are bounded too.
_MOST_BYTES = 256 * 2**20


class Entry(NamedTuple):
    """The id has a checksum, since a stream that was wiped uses its offsets again."""

    id: str
    offset: int
    line: bytes


class Tail(ABC):
    """Entries are numbered as they are read. Those from `first` up to `end` are kept, and a follower is a number."""

    stream: str
    _silence: float
    _spare_bytes: int

    def __init__(self, client: Client) -> None:
        self.first = 0
        self._client = client
        self._entries: deque[Entry] = deque()
        self._numbers: dict[str, int] = {}
        self._bytes = 0
        self._grown = asyncio.Event()
        self._closed_at: float | None = None

    @property
    def is_stalled(self) -> bool:
        """Whether the stream can't be read now. It may have had messages since the last entry."""
        return self._closed_at is not None and time.monotonic() - self._closed_at > _REOPEN_SECONDS

    @property
    def end(self) -> int:
        return self.first + len(self._entries)

    @property
    @abstractmethod
    def beginning(self) -> int:
        """The number that a new follower starts at."""

    @abstractmethod
    async def _find_start(self) -> int: ...

    @abstractmethod
    def _note(self, body: bytes) -> None:
        """Raises DecodeError if the body does not belong in the stream."""

    async def read(self) -> None:
        """Raises only if it can't start."""
        client, start = self._client, await self._find_start()
        messages = read_stream(client.brokers, self.stream, start, client.timeout, self._silence, self._note_link)
        async with aclosing(messages):
            async for offset, body in messages:
                try:
                    self._note(body)
                except (msgspec.DecodeError, UnicodeError, RecursionError):
                    continue
                # Valid JSON has line ends only between its tokens.
                line = body.replace(b"\n", b" ").replace(b"\r", b" ")
                self._append(Entry(f"{offset}-{zlib.crc32(body):08x}", offset, line))

    async def wait_for(self, number: int) -> None:
        while number >= self.end:
            await self._grown.wait()

    async def number_after(self, entry_id: str) -> int | None:
        """It waits a little, since the id may come from a head that had read further."""
        offset = int(entry_id.partition("-")[0])
        with suppress(TimeoutError):
            async with asyncio.timeout(_CATCH_UP_SECONDS):
                while not self._entries or self._entries[-1].offset < offset:
                    await self.wait_for(self.end)
        return self._numbers[entry_id] + 1 if entry_id in self._numbers else None

    def __getitem__(self, number: int) -> Entry:
        return self._entries[number - self.first]

    def _note_link(self, is_open: bool) -> None:
        self._closed_at = None if is_open else self._closed_at or time.monotonic()

    def _append(self, entry: Entry) -> None:
        self._numbers[entry.id] = self.end
        self._entries.append(entry)
        self._bytes += len(entry.line) + _BYTES_OF_AN_ENTRY
        while self._bytes > (self._spare_bytes if self.first < self.beginning else _MOST_BYTES):
            oldest = self._entries.popleft()
            self._numbers.pop(oldest.id, None)
            self._bytes -= len(oldest.line) + _BYTES_OF_AN_ENTRY
            self.first += 1
        self._grown.set()
        self._grown.clear()


class _StateHeader(msgspec.Struct):
    term: int
    full: bool
    part: int


class StateTail(Tail):
    """A new follower starts at the latest full state."""

    stream = names.STATE
    _silence = STATE_SILENCE_SECONDS
    _spare_bytes = 32 * 2**20
    _full_term = _full_number = 0

    @property
    def beginning(self) -> int:
        return max(self._full_number, self.first)

    async def _find_start(self) -> int:
        return (await self._client.request(QueryState(), StateReply)).offset

    def _note(self, body: bytes) -> None:
        header = msgspec.json.decode(body, type=_StateHeader)
        if header.full and header.part == 1 and header.term >= self._full_term:
            self._full_term, self._full_number = header.term, self.end


class SystemTail(Tail):
    """A new follower starts with the recent events."""

    stream = names.SYSTEM
    _silence = 30
    _spare_bytes = 8 * 2**20

    @property
    def beginning(self) -> int:
        return max(self.end - _RECENT_EVENTS, self.first)

    async def _find_start(self) -> int:
        client = self._client
        async with aclosing(read_stream(client.brokers, self.stream, "last", client.timeout)) as messages:
            offset, _ = await anext(messages)
        return max(offset - _RECENT_EVENTS, 0)

    def _note(self, body: bytes) -> None:
        msgspec.json.decode(body, type=SystemEvent)
