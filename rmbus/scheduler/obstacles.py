"""Why an ask could not be met even by empty nodes."""

from collections.abc import Iterable

from msgspec.structs import replace

from rmbus.config.units import show_size
from rmbus.messages.events import Reason
from rmbus.scheduler.state import NodeRoom, Queue, Scope
from rmbus.scheduler.state.nodes import count_up_to


def obstacle_to(queue: Queue) -> Reason | None:
    if _room_for(queue, (node for node in queue.scope.nodes() if node.online)) >= queue.batch:
        return None
    if reason := _lack_of_features(queue):
        return reason
    nodes, pool = list(queue.scope.nodes()), queue.account.rules.pool
    ask = f"{queue.size}" if queue.batch == 1 else queue.batch_in_words
    if not nodes:
        meets = " that meets the work's constraints" if queue.scope.constraints else ""
        return Reason("no_matching_node", f"Pool {pool} has no node{meets}.")
    room = _room_for(queue, nodes)
    if room >= queue.batch:
        return Reason("nodes_unavailable", f"The nodes that could hold {ask} are offline, draining, unhealthy or lost.")
    if room:
        return Reason("too_large", f"It needs {ask}, and its nodes could hold only {room} if they were empty.")
    if sufficient := [node.spec.capacity for node in nodes if node.spec.capacity.holds(queue.size)]:
        rules = queue.account.rules
        spare = f"more than the {show_size(rules.reserve_overage or 0)} to spare that class {rules.name} allows"
        return Reason("no_matching_node", f"The smallest node that holds {ask} has {min(sufficient)}, {spare}.")
    wanted = queue.size.counts()

    def nearness(node: NodeRoom) -> list[float]:
        offered = node.spec.capacity.counts()
        return sorted(offered.get(name, 0) / count for name, count in wanted.items())

    largest = max(nodes, key=nearness).spec.capacity
    return Reason("too_large", f"No node could hold {queue.size}. The largest on offer is {largest}.")


def _lack_of_features(queue: Queue) -> Reason | None:
    constraints = queue.scope.constraints
    if not (constraints and constraints.features):
        return None
    old_too = Scope(queue.scope.pools, replace(constraints, features=()))
    if _room_for(queue, queue.scope.nodes()) >= queue.batch or _room_for(queue, old_too.nodes()) < queue.batch:
        return None
    needs = f"It needs nodes with the feature {', '.join(constraints.features)}"
    return Reason("needs_upgrade", f"{needs}. Those that could hold it have an older agent or supervisor.")


def _room_for(queue: Queue, nodes: Iterable[NodeRoom]) -> int:
    usable = (node.spec.capacity for node in nodes if queue.could_use(node))
    counts = (1 if queue.whole_nodes else queue.scope.fits_in(each, queue.size) for each in usable)
    return count_up_to(queue.batch, counts)
