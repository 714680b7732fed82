"""Lists of tasks, such as `1-99:2,200`. A range costs the same however long it is."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, pairwise
from typing import Annotated

from msgspec import Meta

MAX_INDEX = 2**31 - 1
MAX_RANGES = 10_000
MAX_INTERLEAVED = 50_000  # Tasks of a list whose ranges overlap, as those have to be written out.
MAX_CHOSEN = 10_000  # Tasks of one array that are cancelled by themselves, or wait to be rerun.

IndexList = Annotated[
    str, Meta(min_length=1, max_length=100_000, description="Numbers and ranges, each with any step: 1-99:2,200.")
]
_RANGE = re.compile(r"\s*(\d{1,10})\s*(?:-\s*(\d{1,10})\s*(?::\s*(\d{1,10})\s*)?)?", re.ASCII)


class Indexes:
    """Task numbers in rising order, each once."""

    __slots__ = ("_before", "_starts", "ranges")

    def __init__(self, ranges: Iterable[range]) -> None:
        """The ranges must be in order, each past the end of the one before."""
        self.ranges = [each for each in ranges if each]
        self._starts = [each.start for each in self.ranges]
        self._before = list(accumulate(map(len, self.ranges), initial=0))

    @classmethod
    def of(cls, numbers: Iterable[int]) -> "Indexes":
        ranges: list[range] = []
        for number in sorted(set(numbers)):
            if ranges and ranges[-1].stop == number:
                ranges[-1] = range(ranges[-1].start, number + 1)
            else:
                ranges.append(range(number, number + 1))
        return cls(ranges)

    @classmethod
    def parse(cls, text: str, field: str = "indexes") -> "Indexes":
        """Raises ValueError, which names `field`."""
        parts = [part for part in text.split(",") if part.strip()] or [text]
        if len(parts) > MAX_RANGES:
            raise ValueError(f"`{field}` has {len(parts)} parts, and the most is {MAX_RANGES}")
        ranges = sorted((_range_of(part, field) for part in parts), key=lambda each: each.start)
        if all(first[-1] < second[0] for first, second in pairwise(ranges)):
            return cls(ranges)
        if sum(map(len, ranges)) > MAX_INTERLEAVED:
            raise ValueError(f"`{field}` has ranges that overlap, and then may name {MAX_INTERLEAVED} tasks at most")
        merged = cls.of(chain.from_iterable(ranges))
        if (count := len(merged.ranges)) > MAX_RANGES:
            raise ValueError(f"`{field}` has ranges that overlap and so make {count} parts; the most is {MAX_RANGES}")
        return merged

    @classmethod
    def from_reply(cls, text: str | None) -> "Indexes":
        """A master's list of waiting or cancelled tasks, whose gaps can give it more parts than a user may write."""
        return cls(_range_of(part, "tasks") for part in (text.split(",") if text else ()))

    def __len__(self) -> int:
        return self._before[-1]

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(self.ranges)

    def __contains__(self, number: int) -> bool:
        return self.first_from(number) == number

    def __str__(self) -> str:
        return ",".join(map(_show_range, self.ranges))

    def first_from(self, number: int) -> int | None:
        position = self.position(number)
        return self.at(position) if position < len(self) else None

    def position(self, number: int) -> int:
        """How many are smaller."""
        which = bisect_right(self._starts, number) - 1
        return 0 if which < 0 else self._before[which] + _count_below(self.ranges[which], number)

    def at(self, position: int) -> int:
        which = bisect_right(self._before, position) - 1
        return self.ranges[which][position - self._before[which]]

    def from_on(self, number: int, without: Iterable[int] = ()) -> "Indexes":
        """Those that are at least `number`, less some of them."""
        holes, ranges = sorted((each for each in without if each >= number), reverse=True), []
        for each in self.ranges:
            rest = each[_count_below(each, number) :]
            while holes and rest and holes[-1] <= rest[-1]:
                hole = holes.pop()
                ranges.append(rest[: _count_below(rest, hole)])
                rest = rest[_count_below(rest, hole + 1) :]
            ranges.append(rest)
        return Indexes(ranges)


def _count_below(numbers: range, limit: int) -> int:
    return len(range(numbers.start, min(limit, numbers.stop), numbers.step))


def _range_of(part: str, field: str) -> range:
    found, shown = _RANGE.fullmatch(part), repr(part.strip()[:40])
    if not found:
        hint = "; `parallel` limits how many run at once" if "%" in part else ""
        raise ValueError(f"`{field}` has {shown}, which is not a number or a range such as 1-99 or 1-99:2{hint}")
    first, last, step = int(found[1]), int(found[2] or found[1]), int(found[3] or 1)
    if last < first:
        raise ValueError(f"`{field}` has {shown}, which ends before it starts")
    if not step:
        raise ValueError(f"`{field}` has {shown}, whose step is 0")
    if last > MAX_INDEX:
        raise ValueError(f"`{field}` has {shown}, and the largest index is {MAX_INDEX}")
    return range(first, last + 1, step)


def _show_range(numbers: range) -> str:
    if len(numbers) == 1:
        return str(numbers[0])
    return f"{numbers[0]}-{numbers[-1]}" + (f":{numbers.step}" if numbers.step > 1 else "")
