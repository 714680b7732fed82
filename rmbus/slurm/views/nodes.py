"""Nodes and partitions as Slurm sees them. A partition is a class, with the nodes of the pools that it may use."""

import asyncio
import math
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from rmbus.client.client import Client
from rmbus.config.ranges import abbreviate
from rmbus.messages.fields import Amounts
from rmbus.messages.replies import ClassLoad, NodeOccupancy
from rmbus.slurm.syntax.features import features_of
from rmbus.slurm.syntax.hostlists import compress, natural_order
from rmbus.slurm.views.values import show_size

SHORT_STATES = {"allocated": "alloc", "mixed": "mix", "draining": "drng", "drained": "drain"}

_STATE_NAMED = {
    **{name: name for name in ("idle", "mixed", "allocated", "down", "drained", "draining", "drain", "maint")},
    **{"alloc": "allocated", "mix": "mixed", "drng": "draining", "no_respond": "not_responding"},
}
_NEVER = "comp completing cloud fail future perfctrs planned power_down powered_down powering_down powering_up reboot"
_NEVER_IN = {*_NEVER.split(), "reboot^", "reserved", "resv", "unk", "unknown"}


class Node:
    def __init__(self, source: NodeOccupancy) -> None:
        self.source, self.name = source, source.name
        self.address = source.address or source.name
        self.total = _whole(source.capacity)
        self.held = _whole({name: each - source.free.get(name, 0) for name, each in source.capacity.items()})
        self.cpus, self.memory = self.total.get("cpu", 0), self.total.get("memory_mb", 0)
        self.held_cpus, self.held_memory = self.held.get("cpu", 0), self.held.get("memory_mb", 0)

    @cached_property
    def states(self) -> list[str]:
        """Slurm's base state, and then its flags."""
        node = self.source
        base = "idle" if not node.allocations else "allocated" if self.held_cpus >= self.cpus else "mixed"
        if node.status == "lost":
            return ["down", "not_responding"]
        if node.varied_off and node.varied_off.window:
            return [base, "maint"]
        if node.status == "offline" and base == "idle":
            return ["down"]
        return [base] if node.status == "online" else [base, "drain"]

    @cached_property
    def state(self) -> str:
        """In the one word of sinfo."""
        match self.states:
            case [_, "not_responding"]:
                return "down*"
            case [base, "drain"]:
                return "drained" if base == "idle" else "draining"
        return self.states[-1]

    def is_in(self, state: str) -> bool:
        """`state` is from `parse_node_state`. A node that is partly in use counts as allocated too."""
        if state == "mixed":
            return self.state == state
        return state in (self.state, *self.states) or (state, self.states[0]) == ("allocated", "mixed")

    @property
    def is_open(self) -> bool:
        return self.source.status == "online"

    @property
    def reason(self) -> str | None:
        """Why it takes no work."""
        node = self.source
        if self.is_open:
            return None
        if node.varied_off:
            return node.varied_off.reason or ("Maintenance" if node.varied_off.window else "Varied off")
        return "Not responding" if node.status == "lost" else node.health_note

    @property
    def features(self) -> str:
        return ",".join(features_of(self.source.labels)) or "(null)"

    @property
    def gres(self) -> str:
        return ",".join(f"{name}:{count}" for name, count in _counted(self.total).items()) or "(null)"

    @property
    def gres_used(self) -> str:
        return ",".join(f"{name}:{self.held[name]}" for name in _counted(self.total)) or "(null)"

    @property
    def load(self) -> float | None:
        return self.source.used.get("cpu")

    @property
    def free_memory(self) -> int | None:
        used = self.source.used.get("memory_mb")
        return None if used is None else max(self.memory - int(used), 0)


class Partition(NamedTuple):
    rules: ClassLoad
    position: int  # In the configuration.
    tier: int  # Higher is served first.
    nodes: list[Node]

    @property
    def name(self) -> str:
        return self.rules.name

    @property
    def is_default(self) -> bool:
        return "job" in self.rules.default_for

    @property
    def preempt_mode(self) -> str:
        return "REQUEUE" if self.rules.preempts_submitted else "OFF"

    @property
    def oversubscribe(self) -> str:
        return "EXCLUSIVE" if self.rules.policy == "reserve" else "NO"


async def read_cluster(client: Client, named: Iterable[str] = ()) -> tuple[list[Partition], list[Node]]:
    """With all nodes, or with those that are named."""
    load, found = await asyncio.gather(client.load(), client.nodes(abbreviate(named)))
    nodes = sorted(map(Node, found), key=lambda node: natural_order(node.name))
    return partitions_of(load.classes, nodes), nodes


def partitions_of(classes: list[ClassLoad], nodes: list[Node]) -> list[Partition]:
    priorities = sorted({each.priority for each in classes}, reverse=True)
    partitions = []
    for position, rules in enumerate(classes):
        own = [node for node in nodes if node.source.pool in rules.pools]
        partitions.append(Partition(rules, position, priorities.index(rules.priority) + 1, own))
    return partitions


def parse_node_state(text: str) -> str:
    """It knows Slurm's states that no node of rmbus's is ever in, too. Raises ValueError."""
    name = text.strip().lower()
    if name not in _STATE_NAMED and name not in _NEVER_IN:
        raise ValueError(f'Bad state string: "{text[:40]}"')
    return _STATE_NAMED.get(name, name)


def names_of(nodes: Iterable[Node]) -> str:
    return compress(node.name for node in nodes)


def show_amounts(amounts: Amounts, **more: int) -> str:
    """As Slurm's TRES, such as `cpu=4,mem=8000M,gres/gpu=2`."""
    whole = _whole(amounts)
    named = {"cpu": whole.get("cpu"), "mem": whole.get("memory_mb") and show_size(whole["memory_mb"]), **more}
    named |= {f"gres/{name}": count for name, count in _counted(whole).items()}
    return ",".join(f"{name}={amount}" for name, amount in named.items() if amount)


def _whole(amounts: Amounts) -> dict[str, int]:
    """Slurm has no parts of a CPU."""
    return {name: math.ceil(round(amount, 3)) for name, amount in amounts.items()}


def _counted(amounts: dict[str, int]) -> dict[str, int]:
    return {name: count for name, count in amounts.items() if count and name not in ("cpu", "memory_mb")}
