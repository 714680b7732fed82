"""Evicting preemptable work from booked room, early enough for it to have left by the booking's start."""

import math

from rmbus.cluster.model import Allocation
from rmbus.scheduler.state import Booking, NodeRoom, State


def recall_loans(state: State) -> float:
    """Returns when more may be due."""
    due_at = math.inf
    for booking in state.calendar.bookings:
        if not (booking.is_window or state.calendar.loans.keys):
            continue
        # Its nodes are looked at only once some work there could be due.
        booking.recall_at = max(booking.recall_at, booking.start - state.longest_notice)
        if booking.recall_at <= state.now:
            booking.recall_at = min((_recall_from(state, booking, node) for node in booking.rooms), default=math.inf)
        due_at = min(due_at, booking.recall_at)
    return due_at


def _recall_from(state: State, booking: Booking, node: NodeRoom) -> float:
    """A borrower stays if the booking leaves enough room for it."""
    due_at = math.inf
    spare = node.free + next(step.change for step in node.steps if step.booking is booking)
    for allocation in node.source.allocations.values():
        demand, size = state.demands.get(allocation.work), allocation.grant.size
        if not (demand and demand.preemptable and state.stays(allocation)) or allocation.expected_end <= booking.start:
            continue
        if not (booking.is_window or state.calendar.loans.key_of(allocation)):
            continue
        if spare.holds(size) and not booking.is_window:
            spare -= size
        elif (due := booking.start - demand.notice) > state.now:
            due_at = min(due_at, due)
        else:
            _evict(state, allocation, "window" if booking.is_window else "planned_start")
    return due_at


def _evict(state: State, allocation: Allocation, cause: str) -> None:
    work = allocation.work
    for each in filter(state.stays, work.allocations.values()) if work.spec.ask.gang else (allocation,):
        state.evict(each, cause)


def revoke_overtaken_promises(state: State) -> None:
    """A promise may have waited for its victims for so long that its work would now run into a window."""
    for demand in list(state.promised) if state.fixed else ():
        until = demand.needs_room_until(state.now)
        late = [each for each in demand.promises if each.node.is_booked_before(until, by_window=True)]
        for promise in list(demand.promises) if late and demand.spec.ask.gang else late:
            state.revoke(promise)
