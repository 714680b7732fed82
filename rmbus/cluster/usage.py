"""What each user has held in each class, averaged over the past with exponential decay.

It follows from the times in the facts, and reading it changes nothing, so every head has the same figures.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from rmbus.cluster.facts import UsageNoted, WorkSpec
from rmbus.cluster.resources import NOTHING, Resources

Averages = dict[str, float]  # By the names of `Resources.counts`.

_HALF_LIVES_KEPT = 20  # After which a millionth is left.
_MAX_IDLE = 20_000


@dataclass(slots=True)
class _Usage:
    time: float
    averages: Averages = field(default_factory=dict)  # As of `time`.
    held: Resources = NOTHING  # Since `time`.

    def at(self, now: float, half_life: float) -> Averages:
        kept, held = 0.5 ** (max(now - self.time, 0) / half_life), self.held.counts()
        return {n: self.averages.get(n, 0) * kept + held.get(n, 0) * (1 - kept) for n in self.averages | held}


class Usages:
    def __init__(self, half_life: float) -> None:
        self.half_life = half_life
        self._all: dict[tuple[str, str], _Usage] = {}
        self._idle: dict[tuple[str, str], None] = {}  # Those who hold nothing, longest first.

    def __iter__(self) -> Iterator[tuple[str, str]]:
        """Each user who has a usage, with its class."""
        return iter(self._all)

    def latest_idle(self) -> Iterator[tuple[str, str]]:
        """The users who now hold nothing in a class, starting with the last to have held something."""
        return reversed(self._idle)

    def of(self, user: str, class_name: str, now: float) -> Averages:
        usage = self._all.get((user, class_name))
        return usage.at(now, self.half_life) if usage else {}

    def add(self, spec: WorkSpec, change: Resources, time: float | None) -> None:
        """The work holds this much more from `time` on. Some facts of format 1 have no time."""
        key = spec.user, spec.class_name
        if (usage := self._all.get(key)) is None:
            usage = self._all[key] = _Usage(time or 0)
        elif time and time > usage.time:
            usage.averages, usage.time = usage.at(time, self.half_life), time
        usage.held += change
        self._idle.pop(key, None)
        if usage.held == NOTHING:
            self._idle[key] = None
            self._forget_before(usage.time - _HALF_LIVES_KEPT * self.half_life)

    def apply(self, fact: UsageNoted) -> None:
        key = fact.user, fact.class_name
        usage = self._all.setdefault(key, _Usage(fact.time))
        usage.time, usage.averages = fact.time, fact.averages
        if usage.held == NOTHING:
            self._idle.pop(key, None)
            self._idle[key] = None

    def as_facts(self) -> Iterator[UsageNoted]:
        """They come after the grants in a snapshot, which say what is held."""
        for key in (*sorted(self._all.keys() - self._idle.keys()), *self._idle):
            yield UsageNoted(*key, self._all[key].time, self._all[key].averages)

    def _forget_before(self, time: float) -> None:
        while len(self._idle) > _MAX_IDLE or self._all[next(iter(self._idle))].time < time:
            key = next(iter(self._idle))
            del self._idle[key], self._all[key]
