"""Where an app's next tasks can go: its own idle allocations, or free room inside its reservation."""

from collections.abc import Iterator
from typing import NamedTuple

from rmbus.cluster.apps import App
from rmbus.cluster.cluster import Cluster
from rmbus.cluster.facts import Devices
from rmbus.cluster.model import Allocation
from rmbus.cluster.resources import NOTHING, Resources, total
from rmbus.messages.orders import MAX_TASKS_ON_NODE


class Place(NamedTuple):
    allocation: str
    node: str
    size: Resources
    devices: Devices | None


def places_for(cluster: Cluster, app: App) -> Iterator[Place]:
    holder = cluster.apps.all[app.spec.reservation] if app.spec.reservation else app
    features = set(app.spec.program.features)
    for allocation in [cluster.allocations[each] for each in holder.idle]:
        grant, node = allocation.grant, allocation.node
        if allocation.eviction or node.lost or not node.spec.runner:
            continue
        if holder is app:
            yield Place(grant.id, grant.node, grant.size, grant.devices)
        elif node.status == "online" and features.issubset(node.spec.runner.features):
            yield from _places_inside(cluster, allocation, app.spec.work.ask.size)


def _places_inside(cluster: Cluster, allocation: Allocation, asked: Resources) -> Iterator[Place]:
    grant = allocation.grant
    size = grant.size if asked == NOTHING else asked
    tenants = [task.start for task in cluster.apps.in_allocation.get(grant.id, {}).values()]
    free = {
        name: [
            number for number in numbers if not any(number in (each.devices or {}).get(name, ()) for each in tenants)
        ]
        for name, numbers in (grant.devices or {}).items()
    }
    counts = {name: count for name, count in size.counts().items() if name in free}
    fitting = (grant.size - total(each.size for each in tenants)).times_over(size)
    # No quantum applies in here, and a heartbeat has to have room for every task of its node.
    most = max(MAX_TASKS_ON_NODE * grant.size.memory_mb // max(allocation.node.spec.capacity.memory_mb, 1), 1)
    for turn in range(min(fitting, most - len(tenants))):
        devices = {name: free[name][turn * count : (turn + 1) * count] for name, count in counts.items()}
        yield Place(grant.id, grant.node, size, devices or None)
