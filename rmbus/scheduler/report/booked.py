"""Why work waits although there is free room: it would not have ended before a window or a reservation for later."""

from itertools import islice

from rmbus.config.times import show_time
from rmbus.messages.events import Reason
from rmbus.scheduler.state import Demand, Queue, State

_NODES_LOOKED_AT = 16


def kept_out(state: State, queue: Queue, demand: Demand) -> Reason | None:
    if not state.fixed or not queue.fits(state.now):
        return None
    until = demand.needs_room_until(state.now)
    fits_beside_others = queue.batch == 1 and not queue.whole_nodes
    for node in islice(queue.scope.fitting(queue.size, state.now), _NODES_LOOKED_AT):
        for step in node.steps:
            booking = step.booking
            leaves_enough = fits_beside_others and (node.free + step.change).holds(queue.size)
            if step.start < until and (booking.is_window or (booking.work and not leaves_enough)):
                code, what = ("window", "a maintenance window") if booking.is_window else ("reserved", "a reservation")
                cause = (
                    "Its time limit and grace would run"
                    if demand.spec.time_limit
                    else "With no time limit, it could run"
                )
                return Reason(code, f"{cause} into {what} on {node.source.name} at {show_time(step.start)}.")
    return None
