"""A history as the bytes of a checkpoint or a backup file: a line of text with the format, a checksum, and the rest."""

import hashlib
import re
import struct
import zlib
from collections import deque
from collections.abc import Iterator

import msgspec
from msgspec.structs import astuple

from rmbus.journal.frames import FORMAT, UNREADABLE, JournalError
from rmbus.journal.history import History

_BLOCK_BYTES = 2**22
_ARRAY_HEADER = struct.Struct(">BI")
_HEADER = re.compile(rb"rmbus history, format ([0-9]{1,9}), sha256 ([0-9a-f]{64})\n")


def to_archive(history: History) -> Iterator[bytes]:
    """In blocks. Encoding it in one call would copy it all, and stop every other thread meanwhile."""
    digest = hashlib.sha256()
    for block in _blocks_of(history):
        digest.update(block)
    yield f"rmbus history, format {FORMAT}, sha256 {digest.hexdigest()}\n".encode()
    yield from _blocks_of(history)


def _blocks_of(history: History) -> Iterator[bytes]:
    block = bytearray()
    for encoded in _in_msgpack(list(astuple(history))):
        block += encoded
        if len(block) >= _BLOCK_BYTES:
            yield bytes(block)
            block.clear()
    yield bytes(block)


def _in_msgpack(value: object) -> Iterator[bytes]:
    if isinstance(value, list):
        yield _ARRAY_HEADER.pack(0xDD, len(value))
        for item in value:
            yield from _in_msgpack(item)
    else:
        yield msgspec.msgpack.encode(value)


def from_archive(data: bytes) -> History:
    header = _HEADER.match(data)
    if header is None:
        raise JournalError("it is not an rmbus checkpoint or backup, or its first line is damaged")
    if int(header[1]) > FORMAT:
        raise JournalError(f"it has format {int(header[1])}, and this rmbus reads up to {FORMAT}; upgrade rmbus")
    body = memoryview(data)[header.end() :]
    if hashlib.sha256(body).hexdigest().encode() != header[2]:
        raise JournalError("it is damaged or cut short: its checksum does not match")
    try:
        history = msgspec.msgpack.decode(body, type=History)
        deque(history.facts(), maxlen=0)  # Restoring facts that can't be read would stop every head.
    except (*UNREADABLE, zlib.error) as error:
        raise JournalError(f"it is damaged: {error}") from None
    return history
