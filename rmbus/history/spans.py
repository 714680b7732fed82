"""Which records an index has taken in. Those that it has since dropped for their age still count."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rmbus.cluster.ledger import Series
from rmbus.messages.fields import moment
from rmbus.messages.history import Gap

_GAPS_LISTED = 100


class Span(NamedTuple):
    term: int
    first: int
    last: int

    @property
    def size(self) -> int:
        return self.last - self.first + 1


class Spans:
    """One thread may change it while others read it, as each change replaces a whole list."""

    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self._of_term: dict[int, list[Span]] = {}
        for span in spans:
            self.add(span)

    def __iter__(self) -> Iterator[Span]:
        return (span for own in list(self._of_term.values()) for span in own)

    def add(self, span: Span) -> None:
        self._of_term[span.term] = self.joined_with(span)

    def joined_with(self, new: Span) -> list[Span]:
        """The spans of its term, as they would be with this one."""
        apart = []
        for span in self._of_term.get(new.term, ()):
            if span.last + 1 < new.first or new.last + 1 < span.first:
                apart.append(span)
            else:
                new = Span(new.term, min(span.first, new.first), max(span.last, new.last))
        return sorted([*apart, new])

    def held(self, wanted: Span) -> list[Span]:
        own = self._of_term.get(wanted.term, ())
        overlaps = (Span(each.term, max(each.first, wanted.first), min(each.last, wanted.last)) for each in own)
        return [each for each in overlaps if each.size > 0]

    def lacking(self, wanted: Span) -> list[Span]:
        holes, first = [], wanted.first
        for span in self.held(wanted):
            holes.append(Span(wanted.term, first, span.first - 1))
            first = span.last + 1
        return [each for each in (*holes, wanted._replace(first=first)) if each.size > 0]

    def holes_in(self, expected: Iterable[Series]) -> list[Span]:
        return [hole for each in expected for hole in self.lacking(Span(each.term, 1, each.count))]

    def gaps_in(self, expected: Iterable[Series]) -> list[Gap]:
        """The same for people: one for each term, and only the latest."""
        counts = ((sum(hole.size for hole in self.holes_in([each])), each) for each in expected)
        return [Gap(count, moment(each.since), moment(each.until)) for count, each in counts if count][-_GAPS_LISTED:]
