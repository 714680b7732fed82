"""Sharing a master's time among its input queues."""

import math
from collections import deque
from collections.abc import Iterable
from typing import Generic, TypeVar

_T = TypeVar("_T")
_BURST_SECONDS = 0.1


class FairQueue(Generic[_T]):
    """The queue that has had the least time goes next, so costly messages on one don't slow cheap ones on another.

    The others may seem empty only because the head has had no time to read its socket. So the `rationed` queue gets
    at most half of the time, even when it is alone.
    """

    def __init__(self, queues: Iterable[str], rationed: str) -> None:
        self._waiting: dict[str, deque[_T]] = {queue: deque() for queue in queues}
        self._spent = dict.fromkeys(self._waiting, 0.0)
        self._spent_by_last = 0.0
        self._rationed = rationed
        self._rests_until = -math.inf

    def __bool__(self) -> bool:
        return any(self._waiting.values())

    def add(self, queue: str, item: _T) -> None:
        # A queue that was idle has saved nothing up.
        self._spent[queue] = max(self._spent[queue], self._spent_by_last)
        self._waiting[queue].append(item)

    def take(self, now: float) -> _T | None:
        resting = self._rationed if now < self._rests_until else None
        ready = [queue for queue, items in self._waiting.items() if items and queue != resting]
        if not ready:
            return None
        queue = min(ready, key=self._spent.__getitem__)
        self._spent_by_last = self._spent[queue]
        return self._waiting[queue].popleft()

    def charge(self, queue: str, started: float, ended: float) -> None:
        self._spent[queue] += ended - started
        if queue == self._rationed:
            self._rests_until = max(self._rests_until, started - _BURST_SECONDS) + 2 * (ended - started)
