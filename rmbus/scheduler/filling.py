"""Giving out free room: to the work that is next, and then to work that can pass it without delaying it."""

import math
from collections.abc import Callable

from rmbus.cluster.cluster import Cluster
from rmbus.scheduler.admission import Admission
from rmbus.scheduler.order import Turns
from rmbus.scheduler.placement import Placement
from rmbus.scheduler.state import ClassAccount, Demand, NodeRoom, Queue, State, WaitingList
from rmbus.scheduler.timeline.backfill import backfill
from rmbus.scheduler.timeline.holds import Holds
from rmbus.scheduler.timeline.plans import Plans

_SLICE = 2500
_LOOKS_IN_A_PLACEMENT = 8
_QUEUES_ALWAYS_VISITED = 32  # The first in each tier. They may be owed a plan or a hold, even if no room has come free.
_QUEUES_BACKFILLED = 256
_FEW_NODES = 8  # If more have gained room, searching the index of free room costs less than looking at each.

Take = Callable[[Queue, Demand], bool]


class Budget:
    """A cycle stops after about so many placements, so that the head never goes long without answering."""

    def __init__(self) -> None:
        self._left = _SLICE

    def __bool__(self) -> bool:
        return self._left > 0

    def spend(self, placements: int, looks: int) -> None:
        self._left -= placements + looks // _LOOKS_IN_A_PLACEMENT


class Filling:
    """Lives for one cycle."""

    _take: Take

    def __init__(
        self, cluster: Cluster, state: State, admission: Admission, placement: Placement, holds: Holds, plans: Plans
    ) -> None:
        self._cluster, self._state, self._admission, self._placement = cluster, state, admission, placement
        self.holds, self.plans, self.budget = holds, plans, Budget()
        self.gained: dict[NodeRoom, None] = {}
        self.gained_late: dict[NodeRoom, None] = {}  # Since the round began, so some queues have yet to see them.
        self.hold_due_at = math.inf

    def fill(self, tier: list[ClassAccount], take: Take) -> None:
        """`take` is for work that wants whole nodes, and is kept from the empty ones by a limit."""
        state, self._take = self._state, take
        state.move_up_poorer_users()
        self._collect_gains()
        self._admission.review_limits(tier if self.gained else [])
        # a. Work that was promised a time goes first.
        self._start_reservations(tier)
        for demand in self.plans.open_tier(tier):
            if demand.queue and demand.user not in demand.queue.parked:
                self._serve(demand.queue, demand, may_plan=True)
        # b. The rest goes in order. The first that doesn't fit gets a plan, and the work behind it is put off.
        turns, passed = Turns(state, tier, lambda _: None), list[Queue]()
        while len(passed) < _QUEUES_ALWAYS_VISITED and (queue := self._serve_until_one_fails(turns, may_plan=True)):
            passed.append(queue)
        if self.budget:
            self.plans.close_tier(tier)
        self._collect_gains()
        # c. Backfill.
        if state.calendar.bookings:
            self._backfill(turns, passed)
        # d. Further queues are visited while the nodes that have gained room could hold any, and then only the untried.
        with_room, lists = list(self.gained), [each for each in state.lists(tier) if each.queues]
        while len(passed) >= _QUEUES_ALWAYS_VISITED and with_room:
            if not any(with_room[-1].room_until(self._horizon(each)).holds(each.smallest) for each in lists):
                with_room.pop()
            elif queue := self._serve_until_one_fails(turns, may_plan=False):
                passed.append(queue)
            else:
                return
        turns = Turns(state, tier, lambda waiting: waiting.untried.keys() - passed)
        while self._serve_until_one_fails(turns, may_plan=False):
            pass

    def _horizon(self, waiting: WaitingList) -> float:
        """Booked room is of use here only to preemptable work, as the rest has had its chance in backfill."""
        return math.inf if waiting is not self._state.waiting[waiting.account][0] else -math.inf

    def _collect_gains(self) -> None:
        if nodes := self._state.stale.nodes:
            self.gained |= nodes
            self.gained_late |= nodes
            nodes.clear()

    def start_round(self) -> None:
        self._collect_gains()
        self.gained_late.clear()

    def _start_reservations(self, tier: list[ClassAccount]) -> None:
        """A reservation for later asks for nothing until its time has come, and then takes the room that it booked."""
        state = self._state
        for fact in self._cluster.bookings.values():
            work = self._cluster.work.get(fact.work) if fact.work else None
            demand = state.demands.get(work) if work else None
            if demand and demand.queue and demand.user.account in tier:
                booking = state.fixed[fact.id]
                rooms = booking.rooms
                state.calendar.cancel(booking)
                with self.plans.lifted_for(demand):
                    while demand.queue and self._start(demand.queue, demand):
                        pass
                if not demand.count:
                    state.calendar.book(booking, booking.start, booking.end, rooms)

    def _serve_until_one_fails(self, turns: Turns, *, may_plan: bool) -> Queue | None:
        while self.budget and (turn := turns.take()):
            queue, demand = turn
            is_put_off = may_plan and not queue.preemptable and self.plans.is_behind(queue)
            if is_put_off or not self._serve(queue, demand, may_plan=may_plan):
                turns.drop()
                return queue
        return None

    def _serve(self, queue: Queue, demand: Demand, *, may_plan: bool) -> bool:
        """Returns whether the queue has a new first demand, or the same one has grown."""
        state, plans, waiting = self._state, self.plans, self._state.list_of(queue)
        if self._admission.park_if_at_limit(queue, demand.user):
            waiting.note_try(queue, fits_nowhere=False)
            return True
        if not self._admission.within_limits(demand, queue.gain) or demand in state.holds:
            waiting.note_try(queue, fits_nowhere=False)
            return False
        if self._may_fit(queue) or (may_plan and state.calendar.bookings):
            start = plans.start_time_of(demand)
            if self._start(queue, demand, start):
                return True
            if may_plan and plans.make_way(queue, demand) and self._start(queue, demand, start):
                return True
            if queue.whole_nodes and queue.fits():
                waiting.note_try(queue, fits_nowhere=False)
                return self._take(queue, demand)
            waiting.note_try(queue, fits_nowhere=not plans.would_delay(queue, demand))
        if self._admission.obstacle(queue) or (may_plan and plans.consider(queue, demand)):
            return False
        if queue.preemptable or not plans.is_behind(queue):
            self.hold_due_at = min(self.hold_due_at, self.holds.consider(queue, demand, state.now))
        return False

    def _may_fit(self, queue: Queue) -> bool:
        self._collect_gains()
        if queue in self._state.list_of(queue).untried or len(self.gained) > _FEW_NODES:
            return True
        return any(node.free.holds(queue.size) for node in self.gained)

    def _backfill(self, turns: Turns, passed: list[Queue]) -> None:
        state = self._state
        while len(passed) < _QUEUES_BACKFILLED and (turn := turns.take()):
            if not turn[0].preemptable or not self._serve(*turn, may_plan=False):
                passed.append(turn[0])
                turns.drop()
        queues = [queue for queue in passed if not queue.preemptable]
        for queue in queues:
            state.list_of(queue).note_try(queue, fits_nowhere=True)
        backfill(state, queues, self._start_behind)

    def _start_behind(self, queue: Queue, demand: Demand) -> bool:
        if self.budget and (self._admission.park_if_at_limit(queue, demand.user) or self._start(queue, demand)):
            return True
        self._state.list_of(queue).note_try(queue, fits_nowhere=False)
        return False

    def _start(self, queue: Queue, demand: Demand, start: float | None = None) -> bool:
        state, plans, effort = self._state, self.plans, self._state.effort
        if not self._admission.within_limits(demand, queue.gain) or (state.plans and plans.would_delay(queue, demand)):
            return False
        is_passing = bool(state.plans) and demand not in state.plans and plans.is_behind(queue)
        if not self._placement.place(queue, demand, state.now if start is None else start, backfilled=is_passing):
            return False
        self.budget.spend(queue.batch, state.effort - effort)
        plans.note_start(demand)
        return True
