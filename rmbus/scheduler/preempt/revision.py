"""Second thoughts: promises cost nothing to move, so they move when that saves an eviction or a wait."""

from itertools import islice

from rmbus.cluster.model import Allocation
from rmbus.scheduler.admission import Admission
from rmbus.scheduler.state import Demand, NodeRoom, Promise, State

_TRADES_TRIED = 16


def spare_needless_victims(state: State, admission: Admission) -> bool:
    """Returns whether any victim was spared."""
    before = len(state.victims)
    for victim in list(state.victims):
        demand, node, size = state.demands[victim.work], state.node_of(victim), victim.grant.size
        if demand.spec.ask.gang:
            continue
        wanted = demand.count < demand.spec.ask.processes
        if wanted and node.room_until(victim.expected_end).holds(size) and admission.within_limits(demand, size):
            state.spare(victim)
        elif size == demand.size:
            for promise in _one_for_each_node(demand, node):
                if _trade(state, victim, promise):
                    break
    return len(state.victims) < before


def _one_for_each_node(demand: Demand, first: NodeRoom) -> list[Promise]:
    promises = {promise.node: promise for promise in demand.promises}
    return [promises[first]] if first in promises else list(islice(promises.values(), _TRADES_TRIED))


def _trade(state: State, victim: Allocation, promise: Promise) -> bool:
    """Let the victim stay in place of a promise to its own work, and give that room to those who wanted its own."""
    here, there = state.node_of(victim), promise.node
    room_here, room_there = here.free, there.free + promise.size
    movers = []
    if here.steps or there.steps:
        return False
    if here is not there:
        for other in sorted(state.promises_on[here], key=lambda each: each.size, reverse=True):
            if room_here.holds(promise.size):
                break
            if room_there.holds(other.size) and _is_mobile(other.demand) and other.demand.scope.admits(there):
                movers.append(other)
                room_here, room_there = room_here + other.size, room_there - other.size
        if not room_here.holds(promise.size):
            return False
    state.revoke(promise)
    state.spare(victim)
    for mover in movers:
        state.move(mover, there)
    return True


def _is_mobile(demand: Demand) -> bool:
    """Whole nodes, and those of work that is spread out, were chosen for more than their room."""
    return not (demand.whole_nodes or demand.spec.service or demand.scope.one_per_node)


def hasten_promises(state: State, held: set[NodeRoom]) -> None:
    """Move promises that wait for victims into room that is free now, and not held for starving work."""
    hopeless = set()
    for demand in list(state.promised):
        shape = demand.size, demand.scope
        if shape in hopeless or not _is_mobile(demand):
            continue
        for promise in [each for each in demand.promises if not each.node.is_clear_for(each.size)]:
            ready = (node for node in demand.scope.fitting(promise.size, ready_only=True) if node not in held)
            if (node := next(ready, None)) is None:
                hopeless.add(shape)
                break
            state.move(promise, node)
