"""One head's copy of the cluster: it follows the journal, claims it when the master is silent, and seeds it."""

import math
from collections import deque
from collections.abc import Callable
from itertools import count
from typing import Generic

from msgspec.msgpack import encode

from rmbus.cluster.cluster import Cluster
from rmbus.config.parse import parse_config
from rmbus.journal import claims
from rmbus.journal.election import Election, is_better
from rmbus.journal.fold import Fold
from rmbus.journal.frames import Frame, Position, decode_frame, encode_record
from rmbus.journal.history import History, newer_of
from rmbus.journal.loader import LONGEST_SKIP, SEQUENCED, Loader
from rmbus.journal.master import Committed, Held, Master, SnapshotPolicy, Surroundings
from rmbus.journal.packing import decode_facts
from rmbus.journal.payloads import Handover, Identity, Presence, Snapshot, decode_payload
from rmbus.journal.peers import PRESENCE_INTERVAL, Peers
from rmbus.journal.snapshots import SnapshotReader


class FellBehind(Exception):
    """Records were missed, so the journal must be loaded again."""


class Replica(Generic[Held]):
    """Its owner publishes `outbox` to the journal in order, and acts on `committed`.

    `history` starts as the checkpoint. `config_text` is used only if this head founds a new cluster.
    """

    _election: Election  # Set with `_fold`.

    def __init__(
        self,
        me: Identity,
        history: History | None,
        config_text: str,
        read_config_file: Callable[[], str],
        snapshots: SnapshotPolicy,
    ) -> None:
        self.me = me
        self.history = history
        self.cluster: Cluster | None = None  # Set while `history` is the journal's.
        self.master: Master[Held] | None = None
        self.loader: Loader | None = None
        self.peers = Peers(me)
        self.outbox: list[bytes] = []
        self.committed: deque[Committed[Held]] = deque()
        self.warning: str | None = None
        self.problems: list[str] = []
        self.follows_a_master = self._resigned = False
        self._config_text = config_text
        self._first_lease = parse_config(config_text).timing.lease
        self._surroundings = Surroundings(me, self.peers, self.outbox, snapshots, read_config_file)
        self._new_nonce = map(f"{me.instance}-{{}}".format, count()).__next__
        self._fold: Fold | None = None
        self._kept_cluster: Cluster | None = None  # What `history` builds, from before the connection was lost.
        self._snapshots = SnapshotReader()
        self._known_term = history.position.term if history else 0
        self._offset = -1  # The last that was read while loaded.
        self._snapshot_at = 0
        self._spoke_at = -math.inf
        self._patience = self._patient_until = 0.0

    @property
    def is_loaded(self) -> bool:
        return self._fold is not None

    @property
    def lease(self) -> float:
        return self.cluster.config.timing.lease if self.cluster else self._first_lease

    def disconnect(self) -> None:
        """Nothing that is in flight can be relied on, so a master steps down."""
        if self.cluster and not self.master:
            self._kept_cluster = self.cluster
        self.master = self.cluster = self.loader = self._fold = None
        self.follows_a_master = False
        self.outbox.clear()
        self._snapshots = SnapshotReader()
        self._spoke_at = -math.inf

    def connect(self) -> Loader:
        self.disconnect()
        self.loader = Loader(self._new_nonce())
        self.outbox.append(self.loader.marker)
        return self.loader

    def read(self, offset: int, body: bytes | None, now: float) -> None:
        """Take in the stream's next message. `body` is None if no head wrote it."""
        frame = decode_frame(body) if body else None
        if self.loader:
            self._load(self.loader, offset, frame, now)
            return
        assert self._fold
        if not 0 < offset - self._offset <= LONGEST_SKIP:
            raise FellBehind(f"the journal went from offset {self._offset} to {offset}")
        self._offset = offset
        if frame is None:
            return
        if frame.kind in SEQUENCED:
            self._read_record(self._fold, frame, now)
        elif frame.kind == "presence" and (presence := decode_payload(frame.payload, Presence)):
            self._read_presence(presence, now)
        elif frame.kind == "snapshot" and (snapshot := self._snapshots.add(frame)):
            self._read_snapshot(self._fold, snapshot)

    def tick(self, now: float) -> None:
        """Write whatever is due: a commit, a claim, or word that this head lives."""
        if self.loader:
            self.outbox.extend(self.loader.reminders(now))
        if self._fold is None:
            return
        if self.master and self.master.has_handed_over and now - self._election.last_record_at >= self.lease:
            self.step_down()  # No record follows a handover, so nothing else would show that it was lost.
        patience = max(self.lease, self._patience if now < self._patient_until else 0)
        if self.master:
            self.master.seal(now, self._offset)
        elif not self._resigned and self._election.is_due(self._fold, self.history, patience, now):
            self._claim(self._fold, now)
        if now - self._spoke_at >= PRESENCE_INTERVAL:
            self._speak(self._fold, now)

    def note_long_step(self, seconds: float, now: float) -> None:
        """A successor gets the same input. Unless it gets more time, the heads would depose each other for ever."""
        if 2 * seconds > self.lease:
            self._patience, self._patient_until = 2 * seconds, now + 10 * seconds

    def resign(self) -> None:
        """Let another head claim at once, and never claim again."""
        self._resigned = True
        if self.master and not self.master.leaving:
            self.master.leaving = Handover(None)

    def step_down(self) -> None:
        """Drop all that is not committed. If no other head has claimed, this one does so again at once."""
        if self.master and self.history:
            self.master, self.cluster = None, self.history.build()

    def _load(self, loader: Loader, offset: int, frame: Frame | None, now: float) -> None:
        if loader.has_missed_some(offset):
            raise FellBehind(f"retention overtook this head at offset {offset}, as it was loading the journal")
        fold = loader.read(offset, frame)
        if fold is None:
            return
        self.loader, self._fold = None, fold
        lost_records = self.history and not (fold.history and fold.history.passed_through(self.history.position))
        missing = self.peers.last_names() if lost_records or offset <= self._offset else set()
        self._adopt_journal(fold)
        self.peers.listening_from = offset
        self._election = Election(self.me.name, self.peers, now, missing, reconnected=self._offset >= 0)
        self._offset, self._snapshot_at = offset, offset - loader.records_since_snapshot

    def _read_presence(self, presence: Presence, now: float) -> None:
        self._known_term = max(self._known_term, presence.term)
        self.peers.hear(presence, self._offset, now)
        self._election.note_presence(presence)
        if self.master and is_better(presence, self.history):
            self.step_down()  # One more fact, and the two histories could not be reconciled.
        elif self.master and presence.needs_snapshot:
            self.master.request_snapshot()

    def _read_snapshot(self, fold: Fold, snapshot: Snapshot) -> None:
        if fold.is_blind:
            raise FellBehind("the journal has a snapshot to start from again")
        if fold.history and fold.history.passed_through(snapshot.history.position):
            self._snapshot_at = self._offset
            fold.history.compact(snapshot.history)

    def _read_record(self, fold: Fold, frame: Frame, now: float) -> None:
        payload, position, election = fold.accept(frame), frame.position, self._election
        starts_term = frame.kind in ("claim", "seed")
        author = self.master if not starts_term and position.nonce == election.won else None
        if payload is None:
            if fold.is_blind:
                election.last_record_at = now  # It may count for those who can tell.
            elif author and fold.history and position.seq > fold.history.position.seq + 1:
                self.step_down()  # One of its records was lost, so none of the later ones can count.
            return
        election.note_record(now)
        self._known_term = max(self._known_term, position.term)
        if author:
            self.committed.append(author.read_back(self._offset))
            if frame.kind == "handover":
                self.master = author.manager.cluster.changes = None
        elif self.master or self.cluster is None or frame.kind == "seed":
            self._adopt_journal(fold)
        elif frame.kind == "commit" and payload:
            cluster, self.cluster = self.cluster, None  # If a fact fails, a half-changed cluster must not be kept.
            self.cluster = _with_commits(cluster, [payload])
        if starts_term and election.settle(position.nonce):
            self._take_over(seeded=frame.kind == "seed")
        self.follows_a_master = self.cluster is not None and position.nonce != election.won

    def _adopt_journal(self, fold: Fold) -> None:
        """Follow the journal, unless this head has facts that it lacks."""
        self.master = self.cluster = None
        if fold.history:
            self._known_term = max(self._known_term, fold.history.position.term)
            if newer_of(fold.history, self.history) is fold.history:
                self.history, self.cluster = fold.history, self._cluster_of(fold.history)

    def _cluster_of(self, history: History) -> Cluster:
        """Building a large cluster takes so long that the broker hangs up, so the next try must not start afresh."""
        kept, self._kept_cluster = self._kept_cluster, None
        if kept and self.history and (commits := history.commits_after(self.history)) is not None:
            return _with_commits(kept, commits)
        return history.build()

    def _take_over(self, *, seeded: bool) -> None:
        if self.cluster and self.history:
            self.master = Master(self.cluster, self.history, self._surroundings, self._snapshot_at)
            if seeded:
                # A seed can be judged only by those who read all before it, so others need a later place to start.
                self.master.request_snapshot()
            if self._resigned:
                self.resign()

    def _claim(self, fold: Fold, now: float) -> None:
        nonce, term = self._new_nonce(), claims.seed_term(self._known_term, now)
        self._election.note_claim(nonce, now)
        if self.cluster and self.history:
            self.outbox.extend(claims.claim(self.history, term, nonce))
        else:
            history = self.history or claims.new_history(self._config_text, term, nonce)
            self.outbox.extend(claims.seed(fold.history, history, term, nonce, blind=fold.is_blind))

    def _speak(self, fold: Fold, now: float) -> None:
        self._spoke_at = now
        log, changed = (self.history.log, self.history.changed) if self.history else ("", None)
        presence = Presence(
            self.me,
            self._offset,
            log,
            changed,
            self._known_term,
            self.warning,
            fold.is_blind,
            self.problems,
            self.peers.namesakes(),
        )
        self.outbox.extend(encode_record(log, Position(0, self.me.instance, 0), "presence", encode(presence)))


def _with_commits(cluster: Cluster, commits: list[bytes]) -> Cluster:
    for facts in commits:
        for fact in decode_facts(facts):
            cluster.apply(fact)
    return cluster
