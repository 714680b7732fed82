"""What each kind of record carries. A commit carries facts, and a marker nothing."""

from typing import TypeVar

import msgspec
from msgspec import Struct

from rmbus.journal.frames import UNREADABLE, Position
from rmbus.journal.history import History


class Payload(Struct, frozen=True, array_like=True):
    """A new field goes last, with a default."""


_AnyPayload = TypeVar("_AnyPayload", bound=Payload)


def decode_payload(payload: bytes, kind: type[_AnyPayload]) -> _AnyPayload | None:
    """None if it is damaged. It stays in the journal, so failing on it would fail every later load too."""
    try:
        return msgspec.msgpack.decode(payload, type=kind)
    except UNREADABLE:
        return None


class Claim(Payload, frozen=True):
    """Starts a term, if `after` is still the last valid record."""

    after: Position


class Seed(Payload, frozen=True):
    """A claim that brings the history with it, to a journal that is empty or has gone backwards."""

    after: Position | None
    history: History
    blind: bool = False  # Its author could not tell which record was the last valid one, so it always counts.


class Handover(Payload, frozen=True):
    """Ends a term. The named head, or else any, may claim without waiting for the lease."""

    to: str | None


class Snapshot(Payload, frozen=True):
    """The history up to the record at `offset`, which its author had read back."""

    offset: int
    history: History


class Identity(Payload, frozen=True):
    name: str
    instance: str  # New at each start.
    started: float
    user: str
    host: str = ""
    http: str = ""
    version: str = ""


class Presence(Payload, frozen=True):
    """Each head says twice a second that it lives, and what history it could offer."""

    head: Identity
    offset: int  # The last that it had read.
    log: str = ""
    changed: Position | None = None
    term: int = 0  # The highest that it knows of.
    warning: str | None = None
    needs_snapshot: bool = False
    problems: list[str] = []
    namesakes: list[str] | None = None  # The instances with its name that it has heard. The first release sends none.
