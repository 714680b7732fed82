"""Amounts of memory, CPU, GPUs and anything else that is counted."""

import math
from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct

from rmbus.config.units import show_amounts
from rmbus.messages.fields import Amounts

Counted = tuple[tuple[str, int], ...]


class Resources(Struct, frozen=True, order=True, array_like=True, cache_hash=True, gc=False):
    """A vector of integers, so that all arithmetic is exact. The scarcest come first, and so sort first."""

    other: Counted = ()
    gpu: int = 0
    memory_mb: int = 0
    millicpu: int = 0

    @staticmethod
    def of(amounts: Amounts) -> "Resources":
        return Resources.from_counts({name: _count(name, amount) for name, amount in amounts.items()})

    @staticmethod
    def from_counts(counts: dict[str, int]) -> "Resources":
        other = tuple(sorted((name, n) for name, n in counts.items() if n and name not in ("gpu", "memory_mb", "cpu")))
        return Resources(other, counts.get("gpu", 0), counts.get("memory_mb", 0), counts.get("cpu", 0))

    def counts(self) -> dict[str, int]:
        """Each resource that isn't zero, with CPU in thousandths."""
        named = (("memory_mb", self.memory_mb), ("cpu", self.millicpu), ("gpu", self.gpu), *self.other)
        return {name: n for name, n in named if n}

    def amounts(self) -> Amounts:
        """The wire's form, which always has `memory_mb`."""
        amounts: Amounts = {"memory_mb": 0, **self.counts()}
        if self.millicpu:
            amounts["cpu"] = self.millicpu / 1000 if self.millicpu % 1000 else self.millicpu // 1000
        return amounts

    def __str__(self) -> str:
        return show_amounts(self.amounts())

    def __add__(self, more: "Resources") -> "Resources":
        other = _merged(self.other, more.other, 1) if more.other else self.other
        return Resources(other, self.gpu + more.gpu, self.memory_mb + more.memory_mb, self.millicpu + more.millicpu)

    def __sub__(self, less: "Resources") -> "Resources":
        other = _merged(self.other, less.other, -1) if less.other else self.other
        return Resources(other, self.gpu - less.gpu, self.memory_mb - less.memory_mb, self.millicpu - less.millicpu)

    def __mul__(self, times: int) -> "Resources":
        other = _merged((), self.other, times) if self.other else ()
        return Resources(other, self.gpu * times, self.memory_mb * times, self.millicpu * times)

    def holds(self, size: "Resources") -> bool:
        """Whether `size` fits. A debt in a resource that `size` doesn't use is no obstacle."""
        return (
            (size.memory_mb <= self.memory_mb or not size.memory_mb)
            and (size.millicpu <= self.millicpu or not size.millicpu)
            and (size.gpu <= self.gpu or not size.gpu)
            and (not size.other or all(n <= dict(self.other).get(name, 0) for name, n in size.other))
        )

    def times_over(self, size: "Resources") -> int:
        """How many of `size` fit."""
        return _times_over(self, size)

    def floored(self) -> "Resources":
        """The same with debts raised to zero."""
        if self.memory_mb >= 0 and self.millicpu >= 0 and self.gpu >= 0 and not self.other:
            return self
        other = tuple(entry for entry in self.other if entry[1] > 0)
        return Resources(other, max(self.gpu, 0), max(self.memory_mb, 0), max(self.millicpu, 0))

    def may_grow(self, more: "Resources", limit: Amounts) -> bool:
        """Whether `more` takes no resource past the limit. One that it doesn't use is no obstacle."""
        own, added = self.counts(), more.counts()
        return all(own.get(name, 0) + added[name] <= _count(name, limit[name]) for name in limit.keys() & added.keys())

    def within(self, most: "Resources") -> "Resources":
        """The smaller of each resource."""
        if self.other or most.other:
            return self - (self - most).floored()
        gpu, memory_mb = min(self.gpu, most.gpu), min(self.memory_mb, most.memory_mb)
        return Resources((), gpu, memory_mb, min(self.millicpu, most.millicpu))

    def rounded_up(self, quantum_mb: int) -> "Resources":
        spare = -self.memory_mb % quantum_mb
        return Resources(self.other, self.gpu, self.memory_mb + spare, self.millicpu) if spare else self


NOTHING = Resources()


def total(parts: Iterable[Resources]) -> Resources:
    return sum(parts, NOTHING)


@lru_cache(maxsize=4096)  # A cluster has few sizes of process and of free room, and asks about them all the time.
def _times_over(room: Resources, size: Resources) -> int:
    own = room.counts()
    return max(0, min(own.get(name, 0) // n for name, n in size.counts().items()))


def _count(name: str, amount: float) -> int:
    # Rounding first keeps 1.1 cores from becoming 1,101 thousandths.
    return math.ceil(round(amount * 1000, 6)) if name == "cpu" else int(amount)


def _merged(base: Counted, change: Counted, times: int) -> Counted:
    counts = dict(base)
    for name, n in change:
        counts[name] = counts.get(name, 0) + n * times
    return tuple(sorted(entry for entry in counts.items() if entry[1]))
