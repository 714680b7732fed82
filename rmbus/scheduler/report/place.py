"""Where a job stands in the order, and what would let it start now."""

import heapq
import math

from rmbus.messages.fields import moment_by
from rmbus.messages.replies import ExplainReply, OrderKey
from rmbus.scheduler.admission import Admission
from rmbus.scheduler.forecast.room import Steps
from rmbus.scheduler.order import LEAST_USAGE, turn_of
from rmbus.scheduler.state import Demand, Queue, State
from rmbus.scheduler.state.model import LONGEST_LENGTH

_LISTED = 10
_TIME_TO_RESUBMIT = 60


def add_place(reply: ExplainReply, state: State, admission: Admission, queue: Queue, demand: Demand) -> Steps[None]:
    """Count the waiting work that would be offered room in its pools first."""
    pools, own, count = set(queue.scope.pools), turn_of(state, demand), 0
    first: list[tuple[tuple[object, ...], Demand]] = []
    for other in list(state.demands.values()):
        theirs = other.queue
        is_rival = theirs and other.user not in theirs.parked and not pools.isdisjoint(theirs.scope.pools)
        if theirs and is_rival and (turn := turn_of(state, other)) < own and not admission.obstacle(theirs):
            count += 1
            if len(first) < _LISTED or turn < first[-1][0]:
                first = heapq.nsmallest(_LISTED, [*first, (turn, other)], key=lambda each: each[0])
        yield 7
    reply.position, reply.ahead = count + 1, [other.work.name for _, other in first]
    reply.keys_ahead = [order_key(state, other) for _, other in first if other.by_usage]


def order_key(state: State, demand: Demand) -> OrderKey:
    work, user, order = demand.work, demand.user, state.list_of(demand).order
    key = order.among_users(user, order.among_own(demand))[0] / LONGEST_LENGTH
    return OrderKey(
        work=work.name if work.key[0] else work.key[1],
        user=user.name,
        usage=user.usage,
        duration=demand.duration if demand.duration < math.inf else None,
        overdue=moment_by(work.since + state.config.scheduler.overdue_after),
        factor=key / (user.usage + LEAST_USAGE),
        key=key,
    )


def limit_to_start_now(state: State, admission: Admission, queue: Queue, demand: Demand) -> int | None:
    """The longest time limit with which it would end before the idle room is needed, if that is all it lacks."""
    if not admission.within_limits(demand, queue.gain):
        return None
    latest = state.now + demand.duration
    for plan in state.plans.values():
        if plan.owner is not demand and not admission.leaves_enough_for(
            plan.owner, plan.queue.gain, demand, queue.gain
        ):
            latest = min(latest, plan.start)
    starts = {each.start for each in state.calendar.bookings if each.start < state.now + demand.duration}
    until = next((each for each in sorted(starts, reverse=True) if each <= latest and queue.fits(each)), state.now)
    seconds = until - state.now - demand.spec.grace
    limit = math.floor(seconds - min(_TIME_TO_RESUBMIT, seconds / 4))
    return limit - limit % 60 if limit >= 600 else limit if limit > 0 else None
