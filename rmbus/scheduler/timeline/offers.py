"""What can be promised to a reservation for later."""

import math
from typing import NamedTuple

from rmbus.cluster.facts import WorkSpec
from rmbus.cluster.model import Work
from rmbus.cluster.resources import NOTHING, Resources, total
from rmbus.scheduler.admission import Admission, Limit
from rmbus.scheduler.state import Queue, State
from rmbus.scheduler.timeline.search import StartSearch

_SEARCHES = 4  # The nodes and the caps each put the start off in turn, until both allow it.
_NO_ROOM = "Other work, a booking or a maintenance window has its nodes then."
_NO_END = "No start can be promised, as its nodes are out of use, or are needed by work that has no time limit."


class Offer(NamedTuple):
    """`obstacle` says why the start is later than was asked for. With no rooms, no start can be promised."""

    start: float
    rooms: dict[str, Resources]
    obstacle: str = ""


def make_offer(state: State, admission: Admission, spec: WorkSpec, start: float, replacing: str | None) -> Offer:
    """The earliest room for all of its processes, from `start` on. It displaces nothing, not even a planned start."""
    demand = state.new_demand(Work(("", ""), spec, 0), state.now)
    queue, obstacle = Queue.like(demand, spec.ask.processes), ""
    limits = [*admission.limits_of_user(demand.user), *admission.limits_of_class(queue.account)]
    for _ in range(_SEARCHES):
        found = StartSearch(state, queue, spec.duration, state.fixed.get(replacing or "")).earliest(start)
        if found is None:
            return Offer(math.inf, {}, obstacle or _NO_END)
        time, rooms = found
        obstacle = obstacle or (_NO_ROOM if time > start else "")
        size, start = total(rooms.values()), time
        for limit in limits:
            if (allowed := _first_time_within(state, limit, size, time, spec.duration, replacing)) > start:
                start, obstacle = allowed, obstacle or f"With what is held or booked then, it would go past {limit}."
        if start == time:
            return Offer(time, {node.source.name: room for node, room in rooms.items()}, obstacle)
        if start == math.inf:
            break
    return Offer(math.inf, {}, obstacle)


def _first_time_within(
    state: State, limit: Limit, size: Resources, start: float, duration: float, replacing: str | None
) -> float:
    own = state.fixed.get(replacing or "")
    ends = [
        (key[0], allocation.grant.size)
        for key, allocation in state.calendar.ends
        if (demand := state.demands.get(allocation.work)) and limit.counts(demand) and state.stays(allocation)
    ]
    ends += [(each.end, NOTHING) for each in state.fixed.values() if each.work]
    held, time = limit.held, start
    for end, freed in (*sorted(ends, key=lambda each: each[0]), (math.inf, NOTHING)):
        if end > time:
            if held.may_grow(size, limit.most):
                reserved = limit.reserved(state, time, time + duration, own)
                if all((held + each).may_grow(size, limit.most) for each in reserved):
                    return time
            time = end
        held -= freed
    return math.inf
