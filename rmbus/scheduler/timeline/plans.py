"""Planned starts: the first work that doesn't fit books the room that it will need, and others keep out of its way.

There is one plan for each set of nodes that work competes for. Plans stand from one cycle to the next, and each cycle
*confirms* those whose owners are still first. Until then, work that comes earlier in the order may displace them.
"""

import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from rmbus.cluster.cluster import Cluster, Fact
from rmbus.cluster.facts import PlanFirmed
from rmbus.cluster.resources import total
from rmbus.scheduler.admission import Admission
from rmbus.scheduler.state import ClassAccount, Demand, Plan, Queue, State
from rmbus.scheduler.state.calendar import LATE
from rmbus.scheduler.timeline.search import StartSearch

FIRM_AFTER = 3600  # Once its work has waited so long, a plan gives way only to better priority.
MAX_PLANS = 16
# About ten times what one step of a search takes, so that searches get a tenth of the head's time at most.
_PAUSE_SECONDS = 0.00003
_SHORT_SEARCH = 300


class Plans:
    def __init__(self, cluster: Cluster, state: State, admission: Admission) -> None:
        self._cluster, self._state, self._admission = cluster, state, admission
        self._firm: dict[Demand, None] = {}
        self._confirmed: dict[Demand, Hashable] = {}
        self._contests: WeakKeyDictionary[Queue, tuple[int, Hashable]] = WeakKeyDictionary()
        self._failed: WeakKeyDictionary[Demand, tuple[int, float]] = WeakKeyDictionary()
        self.review_at = math.inf

    def open_cycle(self) -> None:
        state = self._state
        self._confirmed, self.review_at = {}, math.inf
        self._drop_needless()
        self._firm = {state.demands[work]: None for work in self._cluster.firm if work in state.demands}
        for owner in self._firm:
            if owner not in state.plans and owner.queue:
                self._restore(Plan(owner=owner, queue=owner.queue), self._cluster.firm[owner.work])
        self._firm |= {owner: None for owner in state.plans if self._has_waited_long(owner)}

    def open_tier(self, tier: list[ClassAccount]) -> list[Demand]:
        """Returns the tier's work whose plans are firm. It comes before all the rest."""
        self._drop_needless()
        for owner in [each for each in self._confirmed if each.user.account.top == tier[0].top]:
            if _priority(owner) >= tier[0].rules.priority:
                del self._confirmed[owner]
        return [owner for owner in self._firm if owner.user.account in tier]

    def close_tier(self, tier: list[ClassAccount]) -> None:
        for owner in [each for each in self._state.plans if each.user.account in tier and each not in self._confirmed]:
            self.lift(owner)

    def publish(self, record: Callable[[Fact], None]) -> None:
        """Journal the plans that are firm, so that a new master keeps to them."""
        self._drop_needless()
        firm = {owner.work: plan for owner, plan in self._state.plans.items() if self._has_waited_long(owner)}
        for work in [each for each in self._cluster.firm if each not in firm]:
            record(PlanFirmed(work.key))
        for work, plan in firm.items():
            if plan.rooms is not plan.journaled:
                plan.journaled = plan.rooms
                fact = PlanFirmed(work.key, plan.start, {node.source.name: size for node, size in plan.rooms.items()})
                if fact != self._cluster.firm.get(work):
                    record(fact)

    def is_behind(self, queue: Queue) -> bool:
        """Whether work that is ahead of this queue has a planned start on the nodes that it wants."""
        return bool(self._confirmed) and self._contest_of(queue) in self._confirmed.values()

    def would_delay(self, queue: Queue, demand: Demand) -> bool:
        """Whether the demand would use up a cap that a planned start needs."""
        plans, until = self._state.plans, self._state.now + demand.duration
        ahead = (plans[each] for each in self._confirmed if each is not demand and each in plans)
        leaves_enough = self._admission.leaves_enough_for
        return any(p.start < until and not leaves_enough(p.owner, p.queue.gain, demand, queue.gain) for p in ahead)

    def make_way(self, queue: Queue, demand: Demand) -> bool:
        """Lift the plans that the demand may displace, its own too, if it could then start. Returns whether it did."""
        state = self._state
        if not (movable := [plan for plan in state.plans.values() if self._gives_way(plan, demand)]):
            return False
        until = min(demand.needs_room_until(state.now), *(plan.start for plan in movable))
        if not queue.fits(until):
            return False
        for plan in movable:
            self.lift(plan.owner)
        return True

    def start_time_of(self, demand: Demand) -> float:
        """The time from which the demand's room has to last. That is now, unless it is just too late for its plan.

        Work starts a moment after its planned time, and the plan that follows must not bar it for ending a moment late.
        """
        plan, now = self._state.plans.get(demand), self._state.now
        if plan is None or not plan.start < now <= plan.start + LATE:
            return now
        windows = (each for each in self._state.fixed.values() if each.is_window)
        return now if any(plan.end <= each.start < now + demand.duration for each in windows) else plan.start

    @contextmanager
    def lifted_for(self, demand: Demand) -> Iterator[None]:
        """Set aside the plans that the demand may displace. One whose room it takes is worked out again later."""
        state, calendar = self._state, self._state.calendar
        plans = [(plan, plan.rooms) for plan in state.plans.values() if self._gives_way(plan, demand)]
        for plan, _ in plans:
            calendar.cancel(plan)
        version = state.version
        yield
        for plan, rooms in plans:
            calendar.book(plan, plan.start, plan.end, rooms)
        calendar.version += version != state.version

    def note_start(self, demand: Demand) -> None:
        self.lift(demand)
        self._firm.pop(demand, None)

    def lift(self, demand: Demand) -> bool:
        """Returns whether it had a plan."""
        self._confirmed.pop(demand, None)
        if plan := self._state.plans.get(demand):
            self._state.set_plan(plan, plan.start, {})
        return plan is not None

    def consider(self, queue: Queue, demand: Demand) -> bool:
        """Plan the start of a demand that fits nowhere, if it is first on its nodes. Returns whether it has a plan."""
        state = self._state
        if queue.preemptable or not (state.calendar.ends.keys or state.calendar.bookings or state.promised):
            return False
        if demand not in self._firm and (self.is_behind(queue) or len(self._confirmed) >= MAX_PLANS):
            return False
        if demand not in state.plans and not self._may_search_again(demand):
            return False
        contest = self._contest_of(queue)
        for other in list(state.plans.values()) if demand not in state.plans else ():
            is_rival = self._contest_of(other.queue) == contest or _priority(other.owner) > _priority(demand)
            if is_rival and self._gives_way(other, demand):
                self.lift(other.owner)
        if has_plan := self._review(state.plans.get(demand) or Plan(owner=demand, queue=queue)):
            self._confirmed[demand] = contest
        return has_plan

    def _restore(self, plan: Plan, fact: PlanFirmed) -> None:
        nodes = ((self._state.nodes.get(name), size) for name, size in fact.rooms.items())
        if rooms := {node: size for node, size in nodes if node and plan.queue.scope.admits(node)}:
            self._state.set_plan(plan, fact.start, rooms)

    def _review(self, plan: Plan) -> bool:
        """Work the plan out again if anything that it rests on has changed. While it holds, it never gets later."""
        state, version = self._state, self._state.calendar.version
        if plan.version == version:
            return True
        if plan.review_at > state.now and self._holds(plan):
            self.review_at = min(self.review_at, plan.review_at)
            return True
        search = StartSearch(state, plan.queue, plan.owner.duration, plan)
        start, rooms = search.earliest() or (math.inf, {})
        if start <= plan.start or not self._holds(plan):
            state.set_plan(plan, start, rooms)
        plan.version, plan.review_at = version, state.now + search.effort * _PAUSE_SECONDS
        if search.effort < _SHORT_SEARCH:
            plan.review_at = -math.inf
        if not plan.rooms:
            self._failed[plan.owner] = version, plan.review_at
        return bool(plan.rooms)

    def _holds(self, plan: Plan) -> bool:
        """Whether all of its nodes are still there, and will have the room."""
        if not plan.rooms or not total(plan.rooms.values()).holds(plan.queue.gain):
            return False
        steps = ((node, step) for node in plan.rooms for step in node.steps if plan.start <= step.start < plan.end)
        return all((room := node.free + step.change) == room.floored() for node, step in steps)

    def _may_search_again(self, demand: Demand) -> bool:
        version, again_at = self._failed.get(demand, (-1, -math.inf))
        if version != self._state.calendar.version and again_at > self._state.now:
            self.review_at = min(self.review_at, again_at)
        return version != self._state.calendar.version and again_at <= self._state.now

    def _gives_way(self, plan: Plan, demand: Demand) -> bool:
        if (owner := plan.owner) is demand:
            return True
        if owner.user.account.top != demand.user.account.top:
            return False
        return owner not in self._confirmed and (owner not in self._firm or _priority(owner) > _priority(demand))

    def _drop_needless(self) -> None:
        for owner, plan in list(self._state.plans.items()):
            if owner.queue is not plan.queue or owner.user in plan.queue.parked:
                self.lift(owner)

    def _has_waited_long(self, demand: Demand) -> bool:
        return demand.work.since + FIRM_AFTER <= self._state.now

    def _contest_of(self, queue: Queue) -> Hashable:
        """Queues compete if they may use the same nodes, and are alike in wanting GPUs or other counted resources."""
        state, known = self._state, self._contests.get(queue)
        if known is None or known[0] != state.nodes_version:
            size, scope = queue.size, queue.scope
            large_enough = sum(count for capacity, count in state.capacities.items() if capacity.holds(size))
            scarce = bool(size.gpu), *(name for name, _ in size.other)
            wanted = scope.constraints and replace(scope.constraints, one_per_node=False)
            known = self._contests[queue] = state.nodes_version, (*scope.pools, wanted, large_enough, scarce)
        return known[1]


def _priority(demand: Demand) -> int:
    return demand.user.account.rules.priority
