"""Facts as bytes: plain for a commit, and compressed in pieces for a snapshot."""

import zlib
from collections.abc import Iterable, Iterator

import msgspec

from rmbus.cluster.cluster import Fact
from rmbus.journal.frames import UNREADABLE, JournalError

PIECE_BYTES = 200_000  # Before compression. A piece takes some milliseconds to make, and fits a frame.

_encode = msgspec.msgpack.Encoder().encode
_decode_facts = msgspec.msgpack.Decoder(list[Fact]).decode


def decode_facts(data: bytes) -> list[Fact]:
    try:
        return _decode_facts(data)
    except UNREADABLE as error:
        raise JournalError(f"some facts can't be read ({error}); if a newer rmbus wrote them, upgrade") from None


def encode_facts(facts: list[Fact]) -> bytes:
    return _encode(facts) if facts else b""


def pack(facts: Iterable[Fact]) -> Iterator[bytes]:
    """Each group of facts is one zlib stream. That is one piece, unless a very large fact makes it several."""
    for group in _groups(facts):
        compressor, most = zlib.compressobj(1), 2 * PIECE_BYTES
        for start in range(0, len(group), most):
            ending = zlib.Z_FINISH if start + most >= len(group) else zlib.Z_SYNC_FLUSH
            yield compressor.compress(group[start : start + most]) + compressor.flush(ending)


def unpack(pieces: Iterable[bytes]) -> Iterator[Fact]:
    """Raises zlib.error if they are damaged."""
    decompressor, group = zlib.decompressobj(), []
    for piece in pieces:
        group.append(decompressor.decompress(piece))
        if decompressor.eof:
            yield from decode_facts(b"".join(group))
            decompressor, group = zlib.decompressobj(), []
    if group:
        raise zlib.error("the facts are cut short")


def _groups(facts: Iterable[Fact]) -> Iterator[bytes]:
    group, size = [], 0
    for fact in facts:
        group.append(msgspec.Raw(_encode(fact)))
        size += len(group[-1])
        if size >= PIECE_BYTES:
            yield _encode(group)
            group, size = [], 0
    if group:
        yield _encode(group)
