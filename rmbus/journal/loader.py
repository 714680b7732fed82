"""Finds the journal's present state without reading all of it.

A stream has no end to ask for, so the loader writes a marker and reads up to it. It reads ever wider windows
before the marker, until one holds a snapshot or reaches the start.
"""

from collections import deque

from rmbus.journal.fold import Fold
from rmbus.journal.frames import Frame, Position, encode_record
from rmbus.journal.payloads import Snapshot
from rmbus.journal.snapshots import SnapshotReader

SEQUENCED = ("commit", "claim", "seed", "handover")
# The broker skips one offset at each new segment. A longer jump means that retention has overtaken the reader.
LONGEST_SKIP = 4
_REMINDER_SECONDS = 1
_FIRST_WINDOW = 200
_WIDENING = 8


class Loader:
    """Consume from the stream's end, publish `marker`, and consume afresh whenever `rewind_to` is set."""

    def __init__(self, nonce: str) -> None:
        self._position = Position(0, nonce, 0)
        self.marker = next(encode_record("", self._position, "marker", b""))
        self.rewind_to: int | None = None
        self.records_since_snapshot = 0
        self._window = 0
        self._start: int | None = None
        self._first: int | None = None  # The offsets read in this window.
        self._last: int | None = None
        self._end: int | None = None  # The marker's offset.
        self._asked_at: float | None = None
        self._frames: deque[tuple[int, Frame]] = deque()
        self._snapshot: Snapshot | None = None
        self._snapshots = SnapshotReader()

    def reminders(self, now: float) -> list[bytes]:
        """The marker again, if it may have been lost."""
        if self._asked_at is None:
            self._asked_at = now
        if self._end is not None or now - self._asked_at < _REMINDER_SECONDS:
            return []
        self._asked_at = now
        return [self.marker]

    def has_missed_some(self, offset: int) -> bool:
        """Whether retention has taken a part of this window. It can tell only if `read` is given every message."""
        if self._end is None:
            return False
        return offset > self._end or (self._last is not None and not 0 < offset - self._last <= LONGEST_SKIP)

    def read(self, offset: int, frame: Frame | None) -> Fold | None:
        """The fold up to the marker, once it is known."""
        self._last = offset
        if self._first is None:
            self._first = offset
        if frame is None:
            return None
        if frame.kind == "marker" and frame.position == self._position:
            if self._snapshot or self._start == 0:
                return self._fold(offset)
            self._window = self._window * _WIDENING or _FIRST_WINDOW
            self.rewind_to = self._start = max(offset - self._window, 0)
            self._first, self._last, self._end = None, None, offset
            self._frames.clear()
            self._snapshots = SnapshotReader()
        elif self._start is None:
            return None
        elif frame.kind in SEQUENCED:
            self._frames.append((offset, frame))
        elif frame.kind == "snapshot" and (snapshot := self._snapshots.add(frame)):
            self._consider(snapshot)
        return None

    def _consider(self, snapshot: Snapshot) -> None:
        # A late snapshot may be of a journal that has since been wiped, so its record must be where it says.
        position = snapshot.history.position
        if any(offset == snapshot.offset and frame.position == position for offset, frame in self._frames):
            self._snapshot = snapshot
            while self._frames and self._frames[0][0] <= snapshot.offset:
                self._frames.popleft()

    def _fold(self, end: int) -> Fold:
        fold = Fold(self._snapshot.history) if self._snapshot else Fold(is_blind=(self._first or 0) > LONGEST_SKIP)
        self.records_since_snapshot = end - (self._snapshot.offset if self._snapshot else 0)
        for _, frame in self._frames:
            fold.accept(frame)
        return fold
