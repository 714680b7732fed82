"""Writing a snapshot to the journal a little at a time, and reading one.

A snapshot's first frame is a `Snapshot` with an empty base, and each later frame is one piece of that base. So neither
the writer nor a reader ever copies the whole, and commits pass between the frames.
"""

from collections.abc import Iterator
from itertools import islice

from msgspec.msgpack import encode
from msgspec.structs import replace

from rmbus.cluster.cluster import Fact
from rmbus.journal.frames import FORMAT, Assembler, Frame, Position
from rmbus.journal.history import History
from rmbus.journal.packing import pack
from rmbus.journal.payloads import Snapshot, decode_payload

_PIECES_A_STEP = 2
_FRAMES_A_STEP = 4


class SnapshotWriter:
    """`facts` are those of the cluster after the record at `position`, which has yet to be read back."""

    def __init__(self, facts: Iterator[Fact], position: Position) -> None:
        self.is_packed = self.is_written = False
        self._position = position
        self._packing = pack(facts)
        self._pieces: list[bytes] = []
        self._header: Snapshot | None = None
        self._frames_written = 0

    def note_read_back(self, history: History, offset: int) -> None:
        if history.position == self._position:
            self._header = Snapshot(offset, replace(history, lineage=list(history.lineage), base=[], tail=[]))

    def pack_some(self) -> None:
        pieces = list(islice(self._packing, _PIECES_A_STEP))
        self._pieces += pieces
        self.is_packed = len(pieces) < _PIECES_A_STEP

    def next_frames(self) -> list[bytes]:
        """There are none until all is packed and the record has counted."""
        if not (self.is_packed and self._header):
            return []
        payloads, log = [encode(self._header), *self._pieces], self._header.history.log
        parts = range(len(payloads))[self._frames_written :][:_FRAMES_A_STEP]
        self._frames_written += len(parts)
        self.is_written = self._frames_written == len(payloads)
        return [
            encode(Frame(FORMAT, log, self._position, "snapshot", part, len(payloads), payloads[part]))
            for part in parts
        ]


class SnapshotReader:
    def __init__(self) -> None:
        self._assembler = Assembler()

    def add(self, frame: Frame) -> Snapshot | None:
        """The snapshot, if this frame completes it and it is not damaged."""
        pieces = self._assembler.add(frame)
        if pieces is None:
            return None
        self._assembler.clear()  # Whatever is left is of snapshots whose authors never finished them.
        if frame.format == 1:  # It cut one whole `Snapshot` into frames.
            return decode_payload(b"".join(pieces), Snapshot)
        snapshot = decode_payload(pieces[0], Snapshot)
        if snapshot is None or len(pieces) == 1:
            return None
        snapshot.history.base = pieces[1:]
        return snapshot
