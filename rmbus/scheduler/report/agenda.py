"""Planned starts, expected ends and bookings, for `query_timeline` and the metrics."""

import math
from collections import Counter
from itertools import islice

from rmbus.cluster.cluster import Cluster
from rmbus.cluster.facts import Booked
from rmbus.cluster.resources import NOTHING, Resources, total
from rmbus.messages.fields import moment, moment_by
from rmbus.messages.replies import BookedTime, ExpectedEnd, PlannedStart, TimelineReply
from rmbus.scheduler.state import Plan, State


def timeline(cluster: Cluster, state: State, most_ends: int) -> TimelineReply:
    plans = [_planned_start(plan, plan.owner.work in cluster.firm) for plan in state.plans.values() if plan.rooms]
    ends = [
        ExpectedEnd(
            each.grant.id,
            *each.work.key,
            each.work.spec.user,
            each.node.name,
            each.grant.size.amounts(),
            moment_by(end),
        )
        for (end, _), each in islice(state.calendar.ends, most_ends)
    ]
    return TimelineReply(
        ok=True,
        message=f"planned starts: {len(plans)}, expected ends: {len(ends)}",
        plans=sorted(plans, key=lambda each: each.start),
        ends=ends,
        later_ends=len(state.calendar.ends.keys) - len(ends),
        bookings=sorted((_booked_time(state, each) for each in cluster.bookings.values()), key=lambda each: each.start),
    )


def idle_for_plans(state: State) -> dict[str, Resources]:
    """By pool, the free room that only work which ends in time may use, since a planned start needs it."""
    idle = dict.fromkeys(state.pools, NOTHING)
    for node in {node for plan in state.plans.values() for node in plan.rooms}:
        idle[node.pool.name] += node.free.floored() - node.room_until(math.inf).floored()
    return idle


def _booked_time(state: State, fact: Booked) -> BookedTime:
    sizes = Counter(state.fixed[fact.id].rooms.values())
    room = total(size * count for size, count in sizes.items())
    times = moment(fact.start), moment_by(fact.end)
    return BookedTime(fact.id, *times, len(fact.rooms), room.amounts(), fact.work[1] if fact.work else None)


def _planned_start(plan: Plan, is_firm: bool) -> PlannedStart:
    work = plan.owner.work
    return PlannedStart(
        *work.key,
        user=work.spec.user,
        class_name=work.spec.class_name,
        start=moment_by(plan.start),
        end=moment_by(plan.end) if plan.end < math.inf else None,
        nodes=sorted(node.source.name for node in plan.rooms),
        resources=total(plan.rooms.values()).amounts(),
        firm=is_firm,
    )
