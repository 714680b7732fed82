"""Where an app's next tasks can go: its own idle allocations, or free room inside its reservation."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from rmbus.cluster.apps import App, Task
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
    if app.is_held_back:
        return
    holder = cluster.apps.all[app.spec.reservation] if app.spec.reservation else app
    features = set(app.spec.program.features)
    for allocation in [cluster.allocations[each] for each in holder.idle]:
        node = allocation.node
        if allocation.eviction or node.lost or not node.spec.runner:
            continue
        if holder is app:
            yield place_of(allocation)
        elif node.status == "online" and features.issubset(node.spec.runner.features):
            yield from _places_in_reservation(cluster, allocation, app.spec.work.ask.size)


def place_of(allocation: Allocation) -> Place:
    grant = allocation.grant
    return Place(grant.id, grant.node, grant.size, grant.devices)


def places_inside(room: Place, tenants: list[Task], size: Resources) -> Iterator[Place]:
    """Places of this size in what the tenants leave of the room."""
    left = left_of(room, tenants)
    for number in range(left.size.times_over(size)):
        yield room._replace(size=size, devices=nth_devices(left.devices or {}, size, number))


def left_of(room: Place, tenants: list[Task]) -> Place:
    """A rank that pools its size with its peers on the node has that of them all, so it counts once."""
    sizes = {task.app if _is_pooled(task) else task.id: task.start.size for task in tenants}
    used = {(name, n) for task in tenants for name, numbers in (task.start.devices or {}).items() for n in numbers}
    free = {name: [n for n in numbers if (name, n) not in used] for name, numbers in (room.devices or {}).items()}
    return room._replace(size=room.size - total(sizes.values()), devices=free)


def _is_pooled(task: Task) -> bool:
    return task.app.spec.step is not None and task.app.spec.step.shared is not None


def nth_devices(devices: Devices, size: Resources, number: int) -> Devices | None:
    """Those that fall to one of several tasks of this size."""
    counts = {name: count for name, count in size.counts().items() if name in devices}
    return {name: devices[name][number * count : (number + 1) * count] for name, count in counts.items()} or None


def _places_in_reservation(cluster: Cluster, allocation: Allocation, asked: Resources) -> Iterator[Place]:
    room = place_of(allocation)
    inside = cluster.apps.in_allocation.get(room.allocation, {})
    # The steps of a job in here use that job's place.
    tenants = [task for task in inside.values() if not (task.app.spec.step and task.app.spec.step.host in inside)]
    # No quantum applies in here, and a heartbeat has to have room for every task of its node.
    most = max(MAX_TASKS_ON_NODE * room.size.memory_mb // max(allocation.node.spec.capacity.memory_mb, 1), 1)
    return islice(places_inside(room, tenants, room.size if asked == NOTHING else asked), max(most - len(inside), 0))
