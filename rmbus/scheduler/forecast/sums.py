"""A rougher and much quicker forecast: each resource of a pool is one sum, and work starts strictly in turn."""

import heapq
import math
from collections import defaultdict
from dataclasses import dataclass, field

from rmbus.cluster.resources import Resources
from rmbus.scheduler.forecast.room import Steps


@dataclass(slots=True)
class _Sum:
    time: float = -math.inf
    free: int = 0
    in_the_end: int = 0  # What is free once all that has an end has ended.
    ends: list[tuple[float, int]] = field(default_factory=list)


class Sums:
    def __init__(self) -> None:
        self._sums: defaultdict[str, _Sum] = defaultdict(_Sum)

    def add(self, size: Resources, time: float) -> None:
        """So much is free from that time on."""
        for name, amount in size.counts().items() if time < math.inf else ():
            self._sums[name].in_the_end += amount
            heapq.heappush(self._sums[name].ends, (time, amount))

    def take(self, size: Resources, until: float) -> None:
        for name, amount in size.counts().items():
            self._sums[name].free -= amount
            self._sums[name].in_the_end -= amount
        self.add(size, until)

    def ends(self) -> list[list[tuple[float, int]]]:
        return [each.ends for each in self._sums.values()]

    def wait_for(self, size: Resources) -> Steps[float]:
        """Returns when so much is free, which may be never."""
        needs = [(self._sums[name], amount) for name, amount in size.counts().items()]
        if any(each.in_the_end < amount for each, amount in needs):
            return math.inf
        for each, amount in needs:
            while each.free < amount:
                time, returned = heapq.heappop(each.ends)
                each.time, each.free = max(each.time, time), each.free + returned
                yield 2
        return max(each.time for each, _ in needs)
