"""All that a cluster has committed: the content of a snapshot, a checkpoint, a backup and a seed alike."""

from collections.abc import Iterator
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from rmbus.cluster.cluster import Cluster, Fact
from rmbus.journal.frames import JournalError, Position
from rmbus.journal.packing import decode_facts, unpack

_TERMS_REMEMBERED = 1000


class History(Struct, array_like=True):
    log: str
    lineage: list[Position]  # The last record of each recent term.
    changed: Position  # The last record that had facts.
    base: list[bytes] | bytes  # Packed facts. Format 1 has only one piece.
    tail: list[tuple[int, bytes]] = []  # The seq and facts of each later commit that had any.
    restored: int = 0  # The term of the last restore, which sets aside all that came before it.

    def __post_init__(self) -> None:
        if not self.lineage:
            raise ValueError("a history needs a position")

    @property
    def position(self) -> Position:
        return self.lineage[-1]

    @property
    def pieces(self) -> list[bytes]:
        return [self.base] if isinstance(self.base, bytes) else self.base

    def copy(self) -> "History":
        return replace(self, lineage=list(self.lineage), tail=list(self.tail))

    def advance(self, position: Position, facts: bytes = b"") -> None:
        if self.position.term == position.term:
            self.lineage[-1] = position
        else:
            self.lineage = [*self.lineage[-_TERMS_REMEMBERED:], position]
        if facts:
            self.tail.append((position.seq, facts))
            self.changed = position

    def passed_through(self, position: Position) -> bool:
        return any(
            (last.term, last.nonce) == (position.term, position.nonce) and last.seq >= position.seq
            for last in self.lineage
        )

    def covers(self, log: str, changed: Position) -> bool:
        """Whether another history, whose last facts were at `changed`, has nothing that this one lacks."""
        if changed.term < self.restored:
            return True
        return log == self.log and (changed.term < self.lineage[0].term or self.passed_through(changed))

    def compact(self, snapshot: "History") -> None:
        """Let a snapshot of this history stand in for the commits up to it."""
        seq = snapshot.position.seq
        if self.tail and self.tail[0][0] <= seq and self.passed_through(snapshot.position):
            self.base = snapshot.base
            del self.tail[: sum(1 for _ in takewhile(lambda commit: commit[0] <= seq, self.tail))]

    def facts(self) -> Iterator[Fact]:
        yield from unpack(self.pieces)
        for _, facts in self.tail:
            yield from decode_facts(facts)

    def commits_after(self, earlier: "History") -> list[bytes] | None:
        """The facts that lead from `earlier` to this. None if it is another history, or a snapshot has some of them."""
        if self.log != earlier.log or not self.passed_through(earlier.position):
            return None
        seq = earlier.position.seq
        if self.changed == earlier.changed or (self.tail and self.tail[0][0] <= seq + 1):
            return [facts for at, facts in self.tail if at > seq]
        return None

    def build(self) -> Cluster:
        cluster = Cluster()
        for fact in self.facts():
            cluster.apply(fact)
        return cluster


def newer_of(journal: History, own: History | None) -> History:
    """The one that has all the facts of both, and the journal's if either has."""
    if own is None or journal.covers(own.log, own.changed):
        return journal
    if own.covers(journal.log, journal.changed):
        return own
    raise JournalError(
        f"this head has changes that the journal lacks (cluster {own.log}, term {own.changed.term}, record "
        f"{own.changed.seq}), and the journal has gone on without them (cluster {journal.log}, term "
        f"{journal.changed.term}). To keep the journal's, delete this head's checkpoint. To keep this head's, "
        "stop all heads and run `rmbus restore` on its checkpoint"
    )
