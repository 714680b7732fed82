"""What can be told of a job's nodes only by looking at the cluster's."""

from bisect import bisect_left
from collections.abc import AsyncIterator
from typing import Any

from rmbus.client.client import Client
from rmbus.config.ranges import abbreviate, some_of
from rmbus.messages.fields import Amounts
from rmbus.messages.replies.load import NodeOccupancy
from rmbus.slurm.submission.room import BAD_GRES, NO_SUCH_NODES, Room
from rmbus.slurm.syntax.features import Constraint, label_for
from rmbus.slurm.syntax.flag_values import Rejected

_USABLE_MEMORY = 0.9  # The master rounds sizes up, and that must still fit.
_MOST_TRIES = 10


async def choose_nodes(client: Client, room: Room, constraint: Constraint | None) -> dict[str, Any]:
    """The fields of a submission that say which nodes it may use."""
    if not (room.named or room.excluded or room.models or constraint):
        return {}
    listed = abbreviate(room.named + room.excluded)
    nodes = await client.nodes(() if room.models or constraint else listed)
    known = {node.name for node in nodes}
    if unknown := [name for name in room.named + room.excluded if name not in known]:
        raise Rejected("Invalid node name specified", f"there is no node {some_of(unknown)}")
    features = [*room.models, *(constraint.features if constraint else ())]
    found = {each: {label for node in nodes if (label := label_for(each, node.labels))} for each in features}
    for feature, labels in found.items():
        if not labels:
            cause = BAD_GRES if feature in room.models else "Invalid feature specification"
            raise Rejected(cause, f"no node has a label with the value {feature}")
    fields: dict[str, Any] = {"nodes": abbreviate(room.named), "blacklist": abbreviate(room.excluded)}
    # Labels also reach the nodes that join later. They can say only that one label after another is needed.
    needed = dict(label for labels in found.values() for label in labels)
    if len(needed) == len(found) == sum(map(len, found.values())) and (not constraint or constraint.needs_all):
        return fields | {"labels": needed}
    suitable = [node.name for node in nodes if _suits(node, room, constraint)]
    if not suitable:
        raise Rejected(NO_SUCH_NODES, f"no node has the labels for {', '.join(features)}")
    return fields | {"nodes": abbreviate(suitable)}


def _suits(node: NodeOccupancy, room: Room, constraint: Constraint | None) -> bool:
    if (room.named and node.name not in room.named) or not all(label_for(each, node.labels) for each in room.models):
        return False
    return not constraint or constraint.is_met_by(each for each in constraint.features if label_for(each, node.labels))


async def shapes_to_try(client: Client, room: Room, counts: range) -> AsyncIterator[tuple[Room, int | None]]:
    """The job and a number of nodes, fewest first: many scripts run threads on the CPUs of all their tasks.

    Most jobs fit as they are. For the others, each size of node in the cluster gives a number. Memory that nobody asked
    for shrinks to fit there, so that it keeps no job from its CPUs. Last comes the job on any nodes (None), for a
    cluster whose nodes differ too much to take equal parts.
    """
    yield room, counts[0]
    fitted: set[tuple[int, int]] = set()
    least_memory = room.default_memory
    for items in {tuple(node.capacity.items()) for node in await client.nodes()}:
        capacity = dict(items)
        per_cpu = int(_USABLE_MEMORY * capacity.get("memory_mb", 0) / max(capacity.get("cpu", 1), 1))
        memory = min(room.default_memory, max(per_cpu, 1))
        least_memory = min(least_memory, memory)
        fitted.update((nodes, memory) for nodes in _fewest(room._replace(default_memory=memory), counts, capacity))
    for nodes, memory in sorted(fitted, key=lambda each: (each[0], -each[1]))[:_MOST_TRIES]:
        yield room._replace(default_memory=memory), nodes
    if room.is_loose and len(counts) > 1:
        yield room._replace(default_memory=least_memory), None


def _fewest(room: Room, counts: range, capacity: Amounts) -> range:
    """One count, or none."""

    def fits(count: int) -> bool:
        return all(amount <= capacity.get(name, 0) for name, amount in room.size_on_node(count).items())

    return counts[bisect_left(counts, True, key=fits) :][:1]
