"""Room over time, and the search for the next time at which it holds a batch."""

import heapq
import math
from bisect import bisect_right
from collections.abc import Generator, Iterable
from operator import itemgetter
from typing import TypeVar

from rmbus.cluster.resources import Resources

_Result = TypeVar("_Result")
Steps = Generator[int, None, _Result]  # Work that can be paused. It yields its effort, in about microseconds.
End = tuple[float, Resources]  # At that time so much room comes back.


class Profile:
    """The free room of a node, or under a cap. `rooms[i]` lasts from `times[i]` to the next time."""

    __slots__ = ("rooms", "times")

    def __init__(self, now: float, free: Resources, ends: Iterable[End]) -> None:
        self.times, self.rooms = [now], [free]
        for time, size in sorted(ends, key=itemgetter(0)):
            if time <= self.times[-1]:
                self.rooms[-1] += size
            elif time < math.inf:
                self.times.append(time)
                self.rooms.append(self.rooms[-1] + size)

    def fits(self, size: Resources, start: float, end: float) -> tuple[int, int]:
        """How many of that size it holds for the whole time, and the effort of finding out."""
        first = place = bisect_right(self.times, start) - 1
        fewest = self.rooms[place].times_over(size)
        while fewest and (place := place + 1) < len(self.times) and self.times[place] < end:
            fewest = min(fewest, self.rooms[place].times_over(size))
        return fewest, 5 + place - first

    def next_change(self, after: float) -> float:
        place = bisect_right(self.times, after)
        return self.times[place] if place < len(self.times) else math.inf

    def take(self, size: Resources, start: float, end: float) -> int:
        """Returns the effort."""
        first, last = self._split_at(start), self._split_at(end)
        self.rooms[first:last] = [room - size for room in self.rooms[first:last]]
        return 5 + last - first

    def _split_at(self, time: float) -> int:
        if time == math.inf:
            return len(self.times)
        place = bisect_right(self.times, time)
        if place == 0 or self.times[place - 1] == time:
            return max(place - 1, 0)
        self.times.insert(place, time)
        self.rooms.insert(place, self.rooms[place - 1])
        return place


class Search:
    """Serves all batches of one size and duration. Room is only ever taken, so each goes on where the last stopped.

    `nodes` has each node's room, and the size that a process takes there.
    """

    def __init__(
        self, nodes: list[tuple[Profile, Resources]], now: float, duration: float, *, one_per_node: bool
    ) -> None:
        self.time = now
        self._nodes, self._duration, self._one_per_node = nodes, duration, one_per_node
        self._changes = [(now, node) for node in range(len(nodes))]
        self._due = [now] * len(nodes)  # Each node's latest entry in `_changes`.
        self._fits: dict[int, int] = {}  # As last counted, which may be too many by now.
        self._count = 0

    def find(self, batch: int, not_before: float) -> Steps[list[tuple[Profile, Resources, int]]]:
        """Moves `time` on to where the batch fits, or to infinity. Returns the nodes, with how many each holds."""
        self.time = max(self.time, not_before)
        while self.time < math.inf:
            if self._count >= batch:
                found, needed = [], batch
                while needed > 0 and self._count >= batch:
                    node = next(iter(self._fits))
                    yield self._recount(node)
                    if fits := self._fits.get(node, 0):
                        found.append((*self._nodes[node], fits))
                        needed -= fits
                if needed <= 0:
                    return found
            if not self._changes:
                self.time = math.inf
                break
            time, node = heapq.heappop(self._changes)
            if time == self._due[node]:
                self.time = max(self.time, time)
                yield self._recount(node)
        return []

    def _recount(self, node: int) -> int:
        """This puts the node last among those with room. Returns the effort."""
        profile, size = self._nodes[node]
        fits, effort = profile.fits(size, self.time, self.time + self._duration)
        fits = min(fits, 1) if self._one_per_node else fits
        self._count += fits - self._fits.pop(node, 0)
        if fits:
            self._fits[node] = fits
        if (due := profile.next_change(self.time)) != self._due[node]:
            self._due[node] = due
            if due < math.inf:
                heapq.heappush(self._changes, (due, node))
        return effort
