"""A master's side of the journal: it writes records, and holds their outputs until it has read them back."""

import math
from collections import deque
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from msgspec.msgpack import encode

from rmbus.cluster.cluster import Cluster
from rmbus.cluster.snapshot import Snapshot
from rmbus.journal.frames import Kind, encode_record
from rmbus.journal.history import History
from rmbus.journal.packing import encode_facts
from rmbus.journal.payloads import Handover, Identity
from rmbus.journal.peers import Peers
from rmbus.journal.snapshots import SnapshotWriter
from rmbus.manager.manager import Batch, Manager
from rmbus.messages.replies import Refused

Held = TypeVar("Held")

_RENEWALS_PER_LEASE = 8
_DELTA_INTERVAL = 2
_FULL_STATE_INTERVAL = 50
_FRESH_STATE_INTERVAL = 1
_MOST_HELD = 200


class SnapshotPolicy(NamedTuple):
    """A snapshot is due after this many stream messages, or this many bytes of facts (or twice its own size)."""

    records: int = 9000
    size: int = 4_000_000


class Committed(NamedTuple, Generic[Held]):
    term: int
    sealed_at: float
    batch: Batch
    held: list[Held]


class Surroundings(NamedTuple):
    """What a head brings to each of its terms."""

    me: Identity
    peers: Peers
    outbox: list[bytes]
    snapshots: SnapshotPolicy
    read_config_file: Callable[[], str]


class Master(Generic[Held]):
    def __init__(self, cluster: Cluster, history: History, surroundings: Surroundings, snapshot_at: int) -> None:
        self.position = history.position
        self.manager = Manager(cluster, self.position.term, surroundings.me.user, self)
        self.leaving: Handover | None = None  # Once set, it takes no more input.
        self.has_handed_over = False
        self._history = history
        self._surroundings = surroundings
        self._in_flight: deque[Committed[Held]] = deque()
        self._snapshot: SnapshotWriter | None = None
        self._held: list[Held] = []
        self._awaited = self._wants_full = self._wants_snapshot = False
        self._sealed_at = self._delta_at = self._full_at = self._now = -math.inf
        self._snapshot_at = snapshot_at  # The offset of the last snapshot.
        self._bytes_written = sum(len(facts) for _, facts in history.tail)

    def hold(self, output: Held, *, awaited: bool) -> None:
        """Keep an output until all that has happened so far is committed. Unless awaited, it may wait for a renewal."""
        self._held.append(output)
        self._awaited |= awaited or len(self._held) >= _MOST_HELD

    def request_full_state(self) -> None:
        self._wants_full = True

    def request_snapshot(self) -> None:
        self._wants_snapshot = True

    def read_config_file(self) -> str:
        return self._surroundings.read_config_file()

    def begin_switch(self, to: str | None) -> str:
        backups = [peer.presence.head.name for peer in self._surroundings.peers.others(self._now)]
        if to == self._surroundings.me.name:
            raise Refused("conflict", f"{to} is the master already")
        if not backups:
            raise Refused("unavailable" if to is None else "not_found", "there is no backup head to hand over to")
        if to is not None and to not in backups:
            raise Refused("not_found", f"there is no backup head {to!r}; the backups are {', '.join(backups)}")
        self.leaving = Handover(to or backups[0])
        return to or backups[0]

    def seal(self, now: float, offset: int) -> None:
        """Write a record, if there is something to commit or the lease needs it."""
        self._now = now
        feed = self.manager.recorder.feed
        full = now - self._full_at >= (_FRESH_STATE_INTERVAL if self._wants_full else _FULL_STATE_INTERVAL)
        full &= not feed.is_building_full_state
        renewal = now - self._sealed_at >= self.manager.cluster.config.timing.lease / _RENEWALS_PER_LEASE
        # Each record takes a snapshot or a full state one slice further, so they go no faster than the journal does.
        has_slices_left = feed.is_building_full_state or self._snapshot is not None
        # While a record is on its way, news gathers for the next. So the busier the head, the fewer it writes.
        news = (self.manager.has_news or self._awaited or has_slices_left) and not self._in_flight
        if self.has_handed_over or not (news or full or renewal or self.leaving):
            return
        idle = not full and now - self._delta_at >= _DELTA_INTERVAL
        batch = self.manager.take_batch(now, always_delta=idle, full=full)
        facts = encode_facts(batch.facts)
        self._write("commit", facts, batch)
        self._sealed_at = now
        self._bytes_written += len(facts)
        self._pack_snapshot(offset)
        self._wants_full &= not full
        if batch.states:
            self._delta_at = now
            self._full_at = now if batch.states[-1].full else self._full_at
        if self.leaving:
            self._write("handover", encode(self.leaving), Batch([], [], []))
            self.has_handed_over = True

    def read_back(self, offset: int) -> Committed[Held]:
        """The oldest record in flight has counted, and the history has taken it in."""
        if writer := self._snapshot:
            writer.note_read_back(self._history, offset)
            self._surroundings.outbox.extend(writer.next_frames())
            if writer.is_written:
                self._snapshot, self._snapshot_at = None, offset
        return self._in_flight.popleft()

    def _pack_snapshot(self, offset: int) -> None:
        """The cluster is ahead of the journal at all other times, so a snapshot starts as a record is sealed."""
        recorder = self.manager.recorder
        if self._snapshot is None and self._is_snapshot_due(offset):
            self._bytes_written, self._wants_snapshot = 0, False
            recorder.snapshot = Snapshot(recorder.cluster)
            self._snapshot = SnapshotWriter(recorder.snapshot.facts(), self.position)
        if self._snapshot and recorder.snapshot:
            self._snapshot.pack_some()
            if self._snapshot.is_packed:
                recorder.snapshot = None

    def _is_snapshot_due(self, offset: int) -> bool:
        policy = self._surroundings.snapshots
        grown = self._bytes_written >= max(policy.size, 2 * sum(map(len, self._history.pieces)))
        return grown or self._wants_snapshot or offset - self._snapshot_at >= policy.records

    def _write(self, kind: Kind, payload: bytes, batch: Batch) -> None:
        self.position = self.position.next()
        self._surroundings.outbox.extend(encode_record(self._history.log, self.position, kind, payload))
        self._in_flight.append(Committed(self.position.term, self._now, batch, self._held))
        self._held, self._awaited = [], False
