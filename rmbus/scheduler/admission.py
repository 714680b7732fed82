"""May this demand grow? Caps, allotments, the pace of a job's growth, and what no node could hold (`obstacles`)."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from rmbus.cluster.facts import WorkSpec
from rmbus.cluster.model import Work
from rmbus.cluster.resources import NOTHING, Resources, total
from rmbus.config.model import Config, WorkClass
from rmbus.config.units import show_amounts, show_duration
from rmbus.messages.events import Reason
from rmbus.messages.fields import Amounts
from rmbus.scheduler.obstacles import obstacle_to
from rmbus.scheduler.state import Account, Booking, ClassAccount, Demand, Queue, State, UserAccount


class Limit(NamedTuple):
    code: str  # Of the reason that it gives.
    name: str
    most: Amounts
    counted: list[Account]  # Those whose holdings count toward it.

    @property
    def held(self) -> Resources:
        return total(each.held for each in self.counted)

    def reserved(self, state: State, start: float, end: float, ignoring: Booking | None = None) -> list[Resources]:
        """What reservations for later will take of it, as each of those between these times begins."""
        bookings = [
            (each, total(each.rooms.values()))
            for each in state.fixed.values()
            if each is not ignoring and each.start < end and start < each.end
            if each.work and (demand := state.demands.get(each.work)) and self.counts(demand)
        ]
        return [total(size for each, size in bookings if each.start <= at.start < each.end) for at, _ in bookings]

    def counts(self, demand: Demand) -> bool:
        return demand.user in self.counted or demand.user.account in self.counted

    def __str__(self) -> str:
        return f"{self.name} of {show_amounts(self.most)}"


class Admission:
    def __init__(self, state: State) -> None:
        self._state = state
        config = state.config
        self._has_user_limits = bool(config.users or config.scheduler.allotment) or any(
            rules.user_cap is not None for rules in config.classes.values()
        )
        self._obstacles: WeakKeyDictionary[Queue, tuple[int, Reason | None]] = WeakKeyDictionary()

    def within_limits(self, demand: Demand, more: Resources, less: Resources = NOTHING) -> bool:
        is_capped = not self.within_class_cap(demand.user.account, more, less) or self.reserved_cap(demand, more, less)
        return not is_capped and not self.user_limit(demand.user, more, less)

    def reserved_cap(self, demand: Demand, more: Resources, less: Resources = NOTHING) -> Reason | None:
        """Set if the demand would use up the part of its class's cap that a reservation for later was promised."""
        state = self._state
        if not state.fixed or any(each.work is demand.work for each in state.fixed.values()):
            return None
        for limit in self.limits_of_class(demand.user.account):
            reserved = limit.reserved(state, state.now, state.now + demand.duration)
            if not all((limit.held - less + each).may_grow(more, limit.most) for each in reserved):
                return Reason(limit.code, f"A reservation for later needs the rest of {limit} before this would end.")
        return None

    def within_class_cap(self, account: ClassAccount, more: Resources, less: Resources = NOTHING) -> bool:
        return account.rules.cap is None or (account.held - less).may_grow(more, account.rules.cap)

    def leaves_enough_for(self, other: Demand, its_gain: Resources, demand: Demand, gain: Resources) -> bool:
        """Whether the other's limits would still let it grow, once the demand had."""
        limits = (*self.limits_of_user(other.user), *self.limits_of_class(other.user.account))
        shared = (each for each in limits if each.counts(demand))
        return all((each.held + gain).may_grow(its_gain, each.most) for each in shared)

    def user_limit(self, user: UserAccount, more: Resources, less: Resources = NOTHING) -> Reason | None:
        """The limit of the user's that `more` would break, once they have given up `less`."""
        return _first_broken(self.limits_of_user(user), more, less) if self._has_user_limits else None

    def class_limit(self, account: ClassAccount, more: Resources) -> Reason | None:
        return _first_broken(self.limits_of_class(account), more, NOTHING)

    def limits_of_class(self, account: ClassAccount) -> Iterator[Limit]:
        if account.rules.cap is not None:
            yield Limit("class_cap", f"class {account.rules.name}'s cap", account.rules.cap, [account])

    def limits_of_user(self, user: UserAccount) -> Iterator[Limit]:
        config, rules, name = self._state.config, user.account.rules, user.name
        if rules.user_cap is not None:
            yield Limit("user_cap", f"{name}'s cap in class {rules.name}", rules.user_cap, [user])
        if (cap := config.user_cap(name)) is not None:
            yield Limit("user_cap", f"{name}'s cap", cap, [*self._accounts_of(name)])
        if rules.policy != "fair_share" and (allotment := config.allotment(name)) is not None:
            fixed = (each for each in self._accounts_of(name) if not each.factor)
            yield Limit("allotment", f"{name}'s allotment", allotment, [*fixed])

    def review_limits(self, with_new_room: list[ClassAccount]) -> None:
        """Park or unpark, in each of their queues, the users who have come to hold or want something else."""
        state = self._state
        names, state.stale.limits = dict.fromkeys(user.name for user in state.stale.limits), {}
        if self._has_user_limits:
            places = [(queue, user) for name in names for user in self._accounts_of(name) for queue in user.queues]
            # A smaller node that has come free may be within a limit that the others were not.
            queues = (queue for waiting in state.lists(with_new_room) for queue in waiting.of_whole_nodes)
            places += [(queue, user) for queue in queues for user in queue.parked]
            for queue, user in places:
                state.set_limit(queue, user, self.user_limit(user, queue.gain))

    def park_if_at_limit(self, queue: Queue, user: UserAccount) -> bool:
        if limit := self.user_limit(user, queue.gain):
            self._state.set_limit(queue, user, limit)
        return limit is not None

    def park_if_nodes_too_large(self, queue: Queue, user: UserAccount) -> bool:
        """Park the user if a limit of theirs rules out some of the whole nodes that would do."""
        if not queue.whole_nodes or not self.user_limit(user, queue.account.measure.total * queue.batch):
            return False
        limits = (self.user_limit(user, size * queue.batch) for size in _whole_sizes(queue))
        if limit := next(filter(None, limits), None):
            self._state.set_limit(queue, user, limit)
        return limit is not None

    def obstacle(self, queue: Queue) -> Reason | None:
        """Why not even empty nodes would do. It is judged again only when nodes have changed."""
        known = self._obstacles.get(queue)
        if known is None or known[0] != self._state.nodes_version:
            known = self._obstacles[queue] = self._state.nodes_version, obstacle_to(queue)
        return known[1]

    def refusal(self, spec: WorkSpec, moved: Iterable[Work], now: float) -> Reason | None:
        """The one check for every way in: why such work could never start, or can't bring along what `moved` holds."""
        state = self._state
        demand = state.new_demand(Work(("", ""), spec, 0), now)
        user, queue = demand.user, Queue.like(demand, spec.ask.processes if spec.ask.gang else 1)
        limits = [*self.limits_of_user(user), *self.limits_of_class(user.account)]
        sizes = [size * queue.batch for size in _whole_sizes(queue)] if queue.whole_nodes and limits else []
        holders = [state.demands[work] for work in moved if work in state.demands]
        for limit in limits:
            if not any(NOTHING.may_grow(size, limit.most) for size in sizes or [queue.gain]):
                needs = f"It needs {min(sizes or [queue.gain])} at once"
                return Reason(limit.code, f"{needs}, which could never fit under {limit}.")
            more = total(each.held for each in holders if {each.user, each.user.account}.isdisjoint(limit.counted))
            if not limit.held.may_grow(more, limit.most):
                return Reason(limit.code, f"It holds {more}, which would go past {limit}.")
        return obstacle_to(queue)

    def _accounts_of(self, name: str) -> list[UserAccount]:
        return [account.users[name] for account in self._state.accounts.values() if name in account.users]


def bar_to_entry(spec: WorkSpec, config: Config) -> Reason | None:
    """Why this work can't compete at all."""
    if spec.refusal or spec.class_name in config.classes:
        return spec.refusal
    return Reason("unknown_class", f"There is no class {spec.class_name!r} now. The work keeps what it holds.")


def target_of(demand: Demand) -> tuple[int, Reason | None]:
    """How many processes it may grow to for now, and the reason if that is fewer than it asks for."""
    work, rules, user = demand.work, demand.user.account.rules, demand.user.name
    if not rules.permits(user):
        return 0, Reason("not_permitted", f"Class {rules.name} does not permit user {user}.")
    if work.orphaned_until is not None:
        return 0, Reason("unclaimed", "Its orchestrator restarted and has not listed it again.")
    target, reason = work.spec.ask.processes, None
    if (work.spec.progress or rules.initialization_cap or rules.expand_by_doubling) and not work.spec.ask.gang:
        for cap, code, message in _growth_caps(work, rules):
            if cap < target:
                target, reason = cap, Reason(code, message)
    return target, reason


def _growth_caps(work: Work, rules: WorkClass) -> Iterator[tuple[int, str, str]]:
    progress = work.spec.progress
    if progress and progress.items_left is not None:
        items, threads = progress.items_left, progress.threads
        needed = math.ceil(items / threads)
        yield needed, "work_items", f"{items} work items at {threads} a process need only {needed} processes."
        if rules.prediction and work.running and progress.mean_item_seconds:
            horizon = (progress.mean_init_seconds or 0) + rules.prediction_fudge
            left = max(0, math.ceil(items - horizon * work.held * threads / progress.mean_item_seconds))
            message = (
                f"Only about {left} work items would be left in the {show_duration(horizon)} that a new process needs."
            )
            yield math.ceil(left / threads), "prediction", message
    first = rules.initialization_cap
    if first and not work.running:
        yield first, "initialization_cap", f"Class {rules.name} allows {first} processes until one has initialized."
    if rules.expand_by_doubling:
        doubled = max(2 * work.running, first, 1)
        yield doubled, "doubling", f"Class {rules.name} grows by doubling: {work.running} running allow {doubled}."


def _first_broken(limits: Iterable[Limit], more: Resources, less: Resources) -> Reason | None:
    for limit in limits:
        if not (limit.held - less).may_grow(more, limit.most):
            return Reason(limit.code, f"Another {more} would go past {limit}.")
    return None


def _whole_sizes(queue: Queue) -> list[Resources]:
    return sorted({node.spec.capacity for node in queue.scope.nodes() if node.online and queue.could_use(node)})
