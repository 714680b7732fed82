"""The journal's messages. A record is one frame, or several if it is large, and counts only when it is whole.

A head stops at a frame of a newer format than its own, because it would drop the parts of facts that it doesn't know.
So a frame is marked with the oldest format that can read it, and only facts have changed since the first. A backup
writes no facts, which lets an upgraded one run beside an older master until that hands over.
"""

from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec import Struct

FORMAT = 2
_FORMAT_WITHOUT_FACTS = 1
MAX_PAYLOAD = 1_000_000
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

Kind = Literal["commit", "claim", "seed", "handover", "snapshot", "presence", "marker"]


class JournalError(Exception):
    """Going on could lose data, so a person must decide."""


class Position(Struct, frozen=True, array_like=True):
    """A record's place in history. The nonce tells apart two heads that claim the same term."""

    term: int
    nonce: str
    seq: int

    def next(self) -> "Position":
        return Position(self.term, self.nonce, self.seq + 1)


class Frame(Struct, frozen=True, array_like=True):
    format: int
    log: str  # The cluster's id.
    position: Position
    kind: Kind
    part: int
    parts: int
    payload: bytes


class _AnyFormat(Struct, array_like=True):
    format: int
    log: str


_decode_frame = msgspec.msgpack.Decoder(Frame).decode
_decode_format = msgspec.msgpack.Decoder(_AnyFormat).decode


def encode_record(log: str, position: Position, kind: Kind, payload: bytes) -> Iterator[bytes]:
    has_facts = kind in ("commit", "seed", "snapshot") and payload
    version = FORMAT if has_facts else _FORMAT_WITHOUT_FACTS
    starts = range(0, len(payload) or 1, MAX_PAYLOAD)
    for part, start in enumerate(starts):
        yield msgspec.msgpack.encode(
            Frame(version, log, position, kind, part, len(starts), payload[start : start + MAX_PAYLOAD])
        )


def decode_frame(body: bytes) -> Frame | None:
    """None for what is no frame at all."""
    try:
        if (version := _decode_format(body).format) > FORMAT:
            raise JournalError(
                f"the journal has records of format {version}, and this rmbus reads {FORMAT}; upgrade it"
            )
        frame = _decode_frame(body)
    except UNREADABLE:
        return None
    return frame if 0 <= frame.part < frame.parts else None


class Assembler:
    def __init__(self) -> None:
        self._pieces: dict[tuple[Position, Kind], dict[int, bytes]] = {}

    def add(self, frame: Frame) -> list[bytes] | None:
        """The payloads of the record's frames, if this frame completes it."""
        if frame.parts == 1:
            return [frame.payload]
        pieces = self._pieces.setdefault((frame.position, frame.kind), {})
        pieces[frame.part] = frame.payload
        if len(pieces) < frame.parts:
            return None
        del self._pieces[frame.position, frame.kind]
        return [pieces[part] for part in sorted(pieces)]

    def clear(self) -> None:
        self._pieces.clear()
