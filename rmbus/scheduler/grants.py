"""Turning a cycle's promises and victims into facts."""

from collections.abc import Callable
from itertools import count, islice

from rmbus.cluster.cluster import Fact
from rmbus.cluster.facts import Devices, Evicted, Granted
from rmbus.cluster.model import Node
from rmbus.cluster.resources import NOTHING, Resources
from rmbus.scheduler.state import Demand, NodeRoom, State

# A larger count is a quantity, such as megabytes of scratch space, and its units have no numbers.
MAX_NAMED_DEVICES = 256


def publish(state: State, record: Callable[[Fact], None], new_id: Callable[[], str], now: float) -> None:
    deadline = now + state.config.timing.eviction_timeout
    for victim, cause in state.victims.items():
        record(Evicted(victim.grant.id, cause, now, deadline))
    state.close_cycle()
    for demand in list(state.promised):
        if demand.spec.ask.gang and not _all_clear(demand):
            continue
        work, whole_node = demand.work.key, demand.whole_nodes
        for promise in list(demand.promises):
            node, size = promise.node, promise.size
            if node.is_clear_for(size):
                devices = _free_devices(node.source, size) if size.gpu or size.other else None
                name, backfilled, lent_until = node.source.name, promise.backfilled, promise.lent_until
                record(Granted(new_id(), work, name, size, now, devices, whole_node, backfilled, lent_until))
                state.fulfil(promise, now)


def _all_clear(demand: Demand) -> bool:
    needs: dict[NodeRoom, Resources] = {}
    for promise in demand.promises:
        needs[promise.node] = needs.get(promise.node, NOTHING) + promise.size
    return all(node.is_clear_for(size) for node, size in needs.items())


def _free_devices(node: Node, size: Resources) -> Devices:
    """The lowest free numbers of each counted resource."""
    devices = {}
    for name, wanted in (("gpu", size.gpu), *size.other):
        if 0 < wanted <= MAX_NAMED_DEVICES:
            grants = (allocation.grant for allocation in node.allocations.values())
            used = {number for grant in grants if grant.devices for number in grant.devices.get(name, ())}
            devices[name] = list(islice((number for number in count() if number not in used), wanted))
    return devices
