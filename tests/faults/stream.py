"""The broker's side of the journal: a stream that behaves as RabbitMQ's does, and the connections to it."""

import math
from bisect import bisect_left
from collections import deque
from itertools import count
from typing import NamedTuple

from rmbus.journal.frames import decode_frame
from rmbus.journal.snapshots import SnapshotReader

SEGMENT = 12
PREFETCH = 30


class Entry(NamedTuple):
    offset: int
    serial: int  # Unlike an offset, it is never used again.
    body: bytes | None


class Stream:
    def __init__(self):
        self.entries = []
        self.next_offset = self.serial = 0
        self.connections = []
        self.lost_at = {}  # For each entry that was destroyed, the serial at that time.
        self._is_unreadable = False

    def append(self, body):
        self.entries.append(Entry(self.next_offset, self.serial, body))
        self.serial += 1
        self.next_offset += 2 if self.next_offset % SEGMENT == SEGMENT - 2 else 1
        if self._is_unreadable:
            self._lose_all_if_unreadable()

    def held(self, serial, when):
        """Whether the journal still vouched for one entry when another was written."""
        return serial < when < self.lost_at.get(serial, math.inf)

    def lose_tail(self, length):
        """The broker comes back from a power cut, and uses the offsets again."""
        kept = max(len(self.entries) - length, 0)
        if kept == 0:
            self.wipe()
        elif kept < len(self.entries):
            self._cut_connections()
            self._lose(entry.serial for entry in self.entries[kept:])
            self.next_offset = self.entries[kept].offset
            del self.entries[kept:]
            self._lose_all_if_unreadable()

    def wipe(self):
        self._cut_connections()
        self._lose(range(self.serial))
        self.entries, self.next_offset = [], 0

    def expire(self, keep):
        """Retention drops whole segments, whoever needs them."""
        first = (self.next_offset - keep) // SEGMENT * SEGMENT
        del self.entries[: bisect_left(self.entries, (first,))]
        self._lose_all_if_unreadable()

    def _lose_all_if_unreadable(self):
        """Without the start or a snapshot, no cluster can be built from the records, not even from later ones."""
        self._is_unreadable = bool(self.entries) and self.entries[0].offset > 0 and not self._has_snapshot()
        if self._is_unreadable:
            self._lose(range(self.serial))

    def _has_snapshot(self):
        reader, positions = SnapshotReader(), {}
        for offset, _, body in self.entries:
            if frame := body and decode_frame(body):
                positions[offset] = frame.position
                snapshot = frame.kind == "snapshot" and reader.add(frame)
                if snapshot and positions.get(snapshot.offset) == frame.position:
                    return True
        return False

    def _lose(self, serials):
        self.lost_at = dict.fromkeys(serials, self.serial) | self.lost_at

    def _cut_connections(self):
        for connection in self.connections:
            connection.is_cut = True
        self.connections = []


class Connection:
    """What was delivered before it was cut can still be read."""

    def __init__(self, stream):
        self.is_cut = False
        self.arrived = deque()
        self._stream = stream
        self._cursor = stream.next_offset
        stream.connections.append(self)

    def rewind(self, offset):
        self.arrived.clear()
        self._cursor = offset

    def fetch(self):
        if not self.is_cut:
            entries = self._stream.entries
            start = bisect_left(entries, (self._cursor,))
            if fetched := entries[start : start + PREFETCH - len(self.arrived)]:
                self.arrived += fetched
                self._cursor = fetched[-1].offset + 1


class Wire:
    """Carries what heads publish. What is on its way arrives even if its sender or the journal is gone by then."""

    def __init__(self, stream, random):
        self.loss = self.repetition = self.delay = 0
        self._stream, self._random = stream, random
        self._travelling = []
        self._order = count()

    def send(self, body, now):
        chance = self._random.random
        if self.loss and chance() < self.loss:
            return
        if self.delay and chance() < self.delay:
            self.send_late(body, now + 4 * chance() ** 3)
        else:
            self._stream.append(body)
        if self.repetition and chance() < self.repetition:
            self.send_late(body, now + 4 * chance() ** 3)

    def send_late(self, body, due):
        self._travelling.append((due, next(self._order), body))

    def deliver(self, now):
        self._travelling.sort()
        while self._travelling and self._travelling[0][0] <= now:
            self._stream.append(self._travelling.pop(0)[2])
