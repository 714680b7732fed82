"""The order in which waiting work would be served, as each start makes its user and its class heavier."""

import heapq
from dataclasses import dataclass, field

from rmbus.cluster.resources import Resources
from rmbus.scheduler.order import LEAST_USAGE
from rmbus.scheduler.state import ClassAccount, Demand, Queue, State, UserAccount
from rmbus.scheduler.state.model import LONGEST_LENGTH, SHORTEST_LENGTH


@dataclass(slots=True, eq=False)
class Waiter:
    demand: Demand
    queue: Queue
    short: int  # Its processes that have no room yet.


@dataclass(slots=True, eq=False)
class _Own:
    """One user's waiting work in a class."""

    usage: float
    waiters: list[tuple[int, float, int, int, Waiter]] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class _Class:
    account: ClassAccount
    served: float = 0  # Seconds of the whole pool, divided by its weight.
    clock: float = 0  # The latest start so far, by which more of its work will be overdue.
    users: list[tuple[float, int, int, _Own]] = field(default_factory=list)


class Line:
    def __init__(self, state: State) -> None:
        self._rules = state.config.scheduler
        self._classes = {account: _Class(account) for account in state.accounts.values()}
        self.users: dict[UserAccount, _Own] = {}

    def add(self, waiter: Waiter) -> None:
        demand = waiter.demand
        if (own := self.users.get(demand.user)) is None:
            own = self.users[demand.user] = _Own(demand.user.usage)
        heapq.heappush(own.waiters, (demand.standing, demand.length, demand.age, id(waiter), waiter))

    def admit(self, user: UserAccount) -> None:
        """Call this once all of the user's work is added."""
        self._line_up(self._classes[user.account], self.users[user])

    def first(self) -> Waiter | None:
        waiting = (each for each in self._classes.values() if each.users)
        best = min(
            waiting, key=lambda each: (each.account.rules.priority, each.served, each.account.share), default=None
        )
        return best.users[0][-1].waiters[0][-1] if best else None

    def serve(self, waiter: Waiter, count: int, size: Resources, start: float) -> None:
        """So many processes of the first waiter, of this size in all, have been dealt with."""
        demand = waiter.demand
        line = self._classes[demand.user.account]
        own = heapq.heappop(line.users)[-1]
        part, seconds = demand.measure.fraction(size.counts()), min(demand.duration, LONGEST_LENGTH)
        own.usage += part * (1 - 0.5 ** (seconds / self._rules.usage_half_life))
        line.served += part * seconds * line.account.factor
        line.clock = max(line.clock, start)
        waiter.short -= count
        if waiter.short <= 0:
            heapq.heappop(own.waiters)
        if own.waiters:
            self._line_up(line, own)

    def _line_up(self, line: _Class, own: _Own) -> None:
        demand = own.waiters[0][-1].demand
        is_overdue = demand.work.since + self._rules.overdue_after <= line.clock
        length = SHORTEST_LENGTH if is_overdue or not demand.by_usage else demand.length
        heapq.heappush(line.users, ((own.usage + LEAST_USAGE) * length * demand.factor, demand.age, id(own), own))
