"""From the ranks and nodes that work asks for to the allocations that hold them, and back.

| Work | Its allocations |
|---|---|
| A gang, or one command with `ranks` | One for each rank, on any nodes |
| The same with `nodes` | One on each node, large enough for the node with the most ranks |
| An array with `ranks` | One for each task, which holds all of its ranks |
"""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate

from msgspec.structs import replace

from rmbus.cluster.app_facts import Share
from rmbus.cluster.app_specs import StepSpec
from rmbus.cluster.facts import Ask, Constraints, Devices, WorkSpec
from rmbus.cluster.resources import Resources, total
from rmbus.config.model import Config
from rmbus.manager.apps.places import Place, nth_devices
from rmbus.messages.apps import Submit


def ask_of(request: Submit, size: Resources, constraints: Constraints) -> Ask:
    tasks, nodes, ranks = request.tasks, request.node_count or 0, request.ranks or 0
    if nodes and not ranks and tasks == 1:
        tasks = nodes
    if request.kind == "reservation" and request.is_gang and (nodes or ranks):
        ranks = ranks or tasks
        tasks = nodes or ranks  # Its places.
    return Ask(size, tasks, request.is_gang, constraints, request.whole_nodes, nodes, ranks, request.resources_per_node)


def for_scheduler(work: WorkSpec, config: Config) -> WorkSpec:
    """The same work as plain processes of one size."""
    ask = work.ask
    if not (ask.nodes or ask.ranks):
        return work
    size, processes, constraints = ask.size, ask.ranks if ask.gang else ask.processes, ask.constraints
    if ask.nodes and ask.gang:
        processes, constraints = ask.nodes, replace(constraints or Constraints(), one_per_node=True)
    if not ask.ranks and (rules := config.classes.get(work.class_name)):
        size = size.rounded_up(config.pools[rules.pool].quantum_mb)  # Each task gets what it would get alone.
    if not ask.size_is_per_node and (ask.nodes or not ask.gang):
        size *= math.ceil(ranks_of(ask) / (ask.nodes or 1))
    return replace(work, ask=Ask(size, processes, ask.gang, constraints, ask.whole_nodes))


def ranks_of(ask: Ask) -> int:
    return ask.ranks or ask.processes


def allocations_of(ask: Ask) -> int:
    """How many a gang or a reservation has once it is whole."""
    return ask.nodes or ranks_of(ask)


def shares_of(ask: Ask, places: Iterable[Place]) -> list[Share]:
    """What a gang or a reservation has on each node. If ranks don't divide evenly, the first nodes have one more."""
    by_node: dict[str, list[Place]] = {}
    for place in places:
        by_node.setdefault(place.node, []).append(place)
    each, extra = divmod(ranks_of(ask), len(by_node))
    return [
        Share(
            node=node,
            ranks=each + (number < extra) if ask.nodes else len(own),
            size=total(place.size for place in own),
            devices=joined(place.devices for place in own),
            allocations=tuple(place.allocation for place in own),
        )
        for number, (node, own) in enumerate(sorted(by_node.items()))
    ]


def ranks_on_nodes(shares: Sequence[Share], step: StepSpec | None) -> Sequence[Sequence[int]]:
    """The numbers of the ranks in each share. In a round robin, a node that is full misses its turns."""
    if not (step and step.round_robin):
        ends = accumulate(share.ranks for share in shares)
        return [range(end - share.ranks, end) for share, end in zip(shares, ends, strict=True)]
    turns = sorted((turn, node) for node, share in enumerate(shares) for turn in range(share.ranks))
    ranks: list[list[int]] = [[] for _ in shares]
    for rank, (_, node) in enumerate(turns):
        ranks[node].append(rank)
    return ranks


def places_of_ranks(share: Share, own: list[Place]) -> list[Place]:
    """A place for each of a gang's ranks on this node: an allocation of its own, or its part of the node's one."""
    if len(own) == share.ranks:
        return own
    size = part_of(share)
    devices = (nth_devices(share.devices or {}, size, number) for number in range(share.ranks))
    return [own[0]._replace(size=size, devices=each) for each in devices]


def part_of(share: Share) -> Resources:
    """One rank's part."""
    part = Resources.from_counts({name: count // share.ranks for name, count in share.size.counts().items()})
    return replace(part, memory_mb=max(part.memory_mb, 1))


def joined(parts: Iterable[Devices | None]) -> Devices | None:
    devices: Devices = {}
    for part in parts:
        for name, numbers in (part or {}).items():
            devices.setdefault(name, []).extend(numbers)
    return {name: list(dict.fromkeys(numbers)) for name, numbers in devices.items()} or None
