"""Bounds on preemption that outlast a cycle: on exchanges that repeat, and on searches that keep failing."""

import math
from collections import Counter
from typing import NamedTuple
from weakref import WeakKeyDictionary

from rmbus.scheduler.state import Demand, Queue

_MAX_COMEBACKS = 6  # And one for each process, since wide work gives and takes many times on its way to settling.
# About ten times what looking at one holding takes, so that failing searches get a tenth of the head's time at most.
_BACKOFF_SECONDS = 0.00005
_SAVED_SECONDS = 2  # Of turns that nobody used, so that an occasional failure need not wait.


class Backoff(NamedTuple):
    """What follows a long search for victims that failed."""

    until: float
    version: int  # Of the state that was searched.
    protected_until: float  # When a victim that was passed over reaches its minimum run time.

    def end(self, version: int) -> float:
        """When searching again makes sense, if the state stays at this version."""
        return self.until if version != self.version else max(self.until, self.protected_until)


class Pacing:
    def __init__(self) -> None:
        self.backoffs: WeakKeyDictionary[Queue | Demand, Backoff] = WeakKeyDictionary()
        self._last_turn = -math.inf
        self.forget_exchanges()

    def forget_exchanges(self) -> None:
        self._gave: set[Demand] = set()
        self._comebacks: Counter[Demand] = Counter()

    def allows(self, taker: Demand) -> bool:
        """Ends any exchange that repeats: until something outside changes, a donor may turn taker only so often."""
        return self._comebacks.get(taker, 0) < _MAX_COMEBACKS + taker.count

    def note_exchange(self, taker: Demand, donors: list[Demand]) -> None:
        if taker in self._gave:
            self._gave.remove(taker)
            self._comebacks[taker] += 1
        self._gave.update(donors)

    def back_off(self, searcher: Queue | Demand, effort: int, version: int, protected_until: float, now: float) -> None:
        """The turns of all searches that have failed follow one another."""
        self._last_turn = max(self._last_turn, now - _SAVED_SECONDS) + effort * _BACKOFF_SECONDS
        self.backoffs[searcher] = Backoff(self._last_turn, version, protected_until)
