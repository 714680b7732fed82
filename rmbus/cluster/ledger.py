"""The history's records, from when their facts are applied until a master knows that they have been sent.

Each term numbers its own records, so a restore or a lost journal can't make a number come again.
"""

from bisect import bisect_right
from collections.abc import Iterator

from rmbus.cluster.facts import Stored
from rmbus.messages.history import Record

MAX_UNSENT = 200_000
MAX_SERIES = 10_000
_RECORDS_IN_A_FACT = 200

Mark = tuple[int, int]  # A record's term and seq.
START: Mark = (0, 0)


class Series(Stored, frozen=True):
    """How many records a term has made, and between which times they ended."""

    term: int
    count: int
    since: float
    until: float


class HistoryBegun(Stored, frozen=True, tag="history_begun"):
    """Whatever ends from here on gets a record of this term."""

    term: int


class HistorySent(Stored, frozen=True, tag="history_sent"):
    """The stream has every record up to this one."""

    term: int
    seq: int


class HistoryKept(Stored, frozen=True, tag="history_kept"):
    """A part of the ledger, as a snapshot holds it."""

    series: list[Series]
    unsent: list[Record]


LedgerFact = HistoryBegun | HistorySent | HistoryKept


def mark_of(record: Record) -> Mark:
    return record.term, record.seq


class Ledger:
    def __init__(self) -> None:
        self.term: int | None = None  # No records are made until it is set.
        self.series: dict[int, Series] = {}
        self.unsent: list[Record] = []

    @property
    def latest(self) -> Mark:
        return mark_of(self.unsent[-1]) if self.unsent else START

    def apply(self, fact: LedgerFact) -> None:
        match fact:
            case HistoryBegun():
                self.term = fact.term
            case HistorySent():
                del self.unsent[: self._count_through((fact.term, fact.seq))]
            case HistoryKept():
                self.series.update((each.term, each) for each in fact.series)
                self.unsent += fact.unsent

    def add(self, record: Record) -> None:
        assert self.term is not None
        term, time = self.term, record.ended.timestamp()
        old = self.series.get(term) or Series(term, 0, time, time)
        self.series[term] = Series(term, old.count + 1, min(old.since, time), max(old.until, time))
        record.term, record.seq = term, old.count + 1
        self.unsent.append(record)
        if len(self.series) > MAX_SERIES:
            del self.series[next(iter(self.series))]
        if len(self.unsent) > MAX_UNSENT:
            del self.unsent[: MAX_UNSENT // 10]

    def between(self, after: Mark, through: Mark, most: int) -> list[Record]:
        """The next unsent records, all of one term."""
        start = self._count_through(after)
        found = self.unsent[start : min(self._count_through(through), start + most)]
        return [each for each in found if each.term == found[0].term]

    def sent(self) -> list[Series]:
        """What every index should have by now."""
        if not self.unsent:
            return list(self.series.values())
        term, seq = mark_of(self.unsent[0])
        whole = [each for each in self.series.values() if each.term < term]
        part = self.series.get(term)
        return [*whole, Series(term, seq - 1, part.since, part.until)] if part else whole

    def as_facts(self) -> Iterator[LedgerFact]:
        """They come last in a snapshot, so that the endings in it make no records."""
        if self.term is not None:
            yield HistoryKept(list(self.series.values()), [])
            for start in range(0, len(self.unsent), _RECORDS_IN_A_FACT):
                yield HistoryKept([], self.unsent[start : start + _RECORDS_IN_A_FACT])
            yield HistoryBegun(self.term)

    def _count_through(self, mark: Mark) -> int:
        return bisect_right(self.unsent, mark, key=mark_of)
