"""Sharing a master's time among its input queues, and among the senders of each."""

import heapq
import math
from collections import deque
from collections.abc import Collection, Hashable, Iterable
from itertools import count
from typing import Generic, TypeVar

_T = TypeVar("_T")
_BURST_SECONDS = 0.1
_tickets = count()

Path = tuple[Hashable, ...]


class Lane(Generic[_T]):
    """Items in their order, or else further lanes, of which the one that has had the least time goes next.

    Each `take` must be followed by its `charge`.
    """

    def __init__(self) -> None:
        self.count = self.size = 0  # Of all that waits here and in the lanes below.
        self.lanes: dict[Hashable, Lane[_T]] = {}
        self._items: deque[tuple[_T, int]] = deque()
        self._by_time: list[tuple[float, int, Hashable]] = []
        self._last: tuple[float, Hashable] = 0.0, None  # The time that the lane last served had had, and its key.

    def add(self, path: Path, item: _T, size: int) -> None:
        self.count += 1
        self.size += size
        if not path:
            self._items.append((item, size))
            return
        if path[0] not in self.lanes:
            # A newcomer starts level with the others, as a sender who was idle has saved nothing up.
            self.lanes[path[0]] = Lane()
            heapq.heappush(self._by_time, (self._last[0], next(_tickets), path[0]))
        self.lanes[path[0]].add(path[1:], item, size)

    def take(self) -> tuple[_T, int]:
        item, size = self._next_lane().take() if self.lanes else self._items.popleft()
        self.count -= 1
        self.size -= size
        return item, size

    def charge(self, seconds: float) -> None:
        if self.lanes:
            spent, key = self._last
            self.lanes[key].charge(seconds)
            heapq.heappush(self._by_time, (spent + seconds, next(_tickets), key))
        if not self.count:
            self.lanes.clear()
            self._by_time.clear()

    def _next_lane(self) -> "Lane[_T]":
        """An empty lane stays until the others have caught up with it, so a pause doesn't cancel what it has spent."""
        while True:
            spent, _, key = heapq.heappop(self._by_time)
            if self.lanes[key].count:
                self._last = spent, key
                return self.lanes[key]
            del self.lanes[key]


class FairQueue(Generic[_T]):
    """The queue that has had the least time goes next, so costly messages on one don't slow cheap ones on another.

    The others may seem empty only because the head has had no time to read its socket. So a `rationed` queue rests
    after each message: alone it gets at most half of the time, and two get a third each.
    """

    def __init__(self, queues: Iterable[str], rationed: Collection[str]) -> None:
        self.queues: dict[str, Lane[_T]] = {queue: Lane() for queue in queues}
        self._spent = dict.fromkeys(self.queues, 0.0)
        self._spent_by_last = 0.0
        self._rationed = rationed
        self._rests_until = dict.fromkeys(self.queues, -math.inf)

    def __bool__(self) -> bool:
        return any(lane.count for lane in self.queues.values())

    def add(self, queue: str, item: _T, sender: Path = (), size: int = 0) -> None:
        # A queue that was idle has saved nothing up.
        self._spent[queue] = max(self._spent[queue], self._spent_by_last)
        self.queues[queue].add(sender, item, size)

    def take(self, now: float) -> _T | None:
        ready = [queue for queue, lane in self.queues.items() if lane.count and now >= self._rests_until[queue]]
        if not ready:
            return None
        queue = min(ready, key=self._spent.__getitem__)
        self._spent_by_last = self._spent[queue]
        return self.queues[queue].take()[0]

    def charge(self, queue: str, started: float, ended: float) -> None:
        seconds = ended - started
        self._spent[queue] += seconds
        self.queues[queue].charge(seconds)
        if queue in self._rationed:
            rivals = sum(self.queues[other].count > 0 for other in self._rationed if other != queue)
            self._rests_until[queue] = max(self._rests_until[queue], started - _BURST_SECONDS) + (2 + rivals) * seconds
