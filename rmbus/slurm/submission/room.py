"""The room that a job's flags ask for: its tasks, nodes, CPUs, memory and GPUs.

Slurm gives sizes for a task, a CPU, a GPU, a node or the whole job. rmbus takes them for a rank or for a node, and all
nodes of a job are alike. So once the number of nodes is chosen, each gets what the fullest of them needs.
"""

import math
import re
from pathlib import Path
from typing import Any, NamedTuple

from rmbus.messages.reports import MAX_GANG
from rmbus.slurm.errors import Failure
from rmbus.slurm.syntax import hostlists
from rmbus.slurm.syntax.flag_values import BAD_VALUE, Rejected, count_of, unsupported, value_of
from rmbus.slurm.syntax.flags import Options
from rmbus.slurm.syntax.sizes import Gres, parse_gres, parse_memory, parse_node_count

DEFAULT_MEMORY_PER_CPU = 1024
MEMORY_FLAGS = ("mem", "mem-per-cpu", "mem-per-gpu")
NO_SUCH_NODES = "Requested node configuration is not available"
BAD_GRES = "Invalid generic resource (gres) specification"


class Room(NamedTuple):
    """What wasn't asked for is None, 0 or empty."""

    tasks: int | None  # From --ntasks.
    tasks_per_node: int | None
    tasks_per_gpu: int | None
    nodes: tuple[int, int] | None  # The least and the most, from --nodes or --nodelist.
    named: list[str]
    excluded: list[str]
    cpus_per_task: int | None
    cpus_per_gpu: int | None
    least_cpus: int | None
    overcommit: bool
    memory: tuple[str, int] | None  # One of MEMORY_FLAGS, and its MB.
    whole_nodes: bool
    gres: dict[str, int]  # On each node, with the GPUs of --gpus-per-node.
    gpus: int  # In all.
    gpus_per_task: int
    models: list[str]  # The types of GPU, and of other counted resources.
    default_memory: int = DEFAULT_MEMORY_PER_CPU

    @classmethod
    def read(cls, options: Options) -> "Room":
        """Raises Failure."""
        if options.get("exclusive", "").lower() not in ("", "exclusive", "user", "mcs", "topo"):
            raise Failure(f"Invalid --exclusive specification{options.place_of('exclusive')}", BAD_VALUE)
        per_node = [*_gres(options, "gres"), *_gres(options, "gpus-per-node")]
        in_all, per_task = _gres(options, "gpus"), _gres(options, "gpus-per-task")
        named = _node_list(options, options.last_of("nodelist", "nodefile") or "nodelist")
        memory = _memory(options)
        room = cls(
            tasks=count_of(options, "ntasks"),
            tasks_per_node=count_of(options, "ntasks-per-node"),
            tasks_per_gpu=count_of(options, "ntasks-per-gpu"),
            nodes=_node_count(options, named),
            named=named,
            excluded=_node_list(options, "exclude"),
            cpus_per_task=count_of(options, "cpus-per-task"),
            cpus_per_gpu=count_of(options, "cpus-per-gpu"),
            least_cpus=count_of(options, "mincpus"),
            overcommit="overcommit" in options,
            memory=memory,
            whole_nodes="exclusive" in options or bool(memory and not memory[1]),
            gres={each.name: each.amount for each in per_node if each.amount},
            gpus=sum(each.amount for each in in_all),
            gpus_per_task=sum(each.amount for each in per_task),
            models=list(dict.fromkeys(each.model for each in per_node + in_all + per_task if each.model)),
        )
        if room.cpus_per_task and room.cpus_per_gpu:
            raise Failure("--cpus-per-gpu is mutually exclusive with --cpus-per-task")
        if room.tasks_per_gpu and not (room.tasks or room.gpus or "gpu" in room.gres):
            raise Rejected(BAD_GRES, "--ntasks-per-gpu needs a number of GPUs or of tasks")
        return room

    @property
    def node_counts(self) -> range:
        """How many nodes it may have. There are never more than tasks."""
        tasks = self._tasks_on_any_nodes
        least, most = self.nodes or (1, tasks or self.gpus or 1)
        if self.gpus and "gpu" in self.gres:
            least = most = min(max(least, math.ceil(self.gpus / self.gres["gpu"])), most)
        if tasks:
            least, most = min(least, tasks), min(most, tasks)
        if tasks and self.tasks_per_node:
            least = max(least, math.ceil(tasks / self.tasks_per_node))
            most = min(most, least)
        return range(least, min(most, MAX_GANG) + 1)

    @property
    def is_loose(self) -> bool:
        """Whether its tasks may lie on nodes in any way, as it asks for nothing by the node."""
        by_node = self.nodes or self.tasks_per_node or self.gres or self.gpus or self.least_cpus or self.tasks_per_gpu
        is_shared = self.whole_nodes or self.overcommit or (self.memory and self.memory[0] == "mem")
        return (self.tasks or 1) > 1 and not (by_node or is_shared)

    @property
    def may_mix_ranks(self) -> bool:
        """Whether ranks could be numbered in more than one way, which takes several nodes and more tasks than those."""
        nodes = next((count for count in self.node_counts[:2] if count > 1), None)
        return nodes is not None and (self.task_count(nodes) or nodes) > nodes

    @property
    def _tasks_on_any_nodes(self) -> int | None:
        if self.tasks or not self.gpus:
            return self.tasks
        if self.gpus_per_task:
            return max(self.gpus // self.gpus_per_task, 1)
        return self.gpus * self.tasks_per_gpu if self.tasks_per_gpu else None

    def task_count(self, nodes: int) -> int | None:
        """None unless the flags give a number of tasks."""
        on_node = self.tasks_per_node or (self.tasks_per_gpu or 0) * self.gres.get("gpu", 0)
        return self._tasks_on_any_nodes or nodes * on_node or None

    def size_on_node(self, nodes: int) -> dict[str, int]:
        return self._size_for(math.ceil((self.task_count(nodes) or nodes) / nodes), math.ceil(self.gpus / nodes))

    def fields(self, nodes: int | None) -> dict[str, Any]:
        """Those of a submission, for so many nodes. None is for a loose job."""
        if nodes is None:
            return {"ranks": self.tasks, "resources": self._size_for(1, 0)}
        return {
            "node_count": nodes,
            "ranks": self.task_count(nodes) or nodes,
            "resources": self.size_on_node(nodes),
            "resources_per_node": True,
            "whole_nodes": self.whole_nodes,
        }

    def _size_for(self, tasks: int, least_gpus: int) -> dict[str, int]:
        for_tasks = math.ceil(tasks / self.tasks_per_gpu) if self.tasks_per_gpu else tasks * self.gpus_per_task
        gpus = max(least_gpus, for_tasks, self.gres.get("gpu", 0))
        cpus = (1 if self.overcommit else tasks) * (self.cpus_per_task or 1)
        cpus = max(cpus, gpus * (self.cpus_per_gpu or 0), self.least_cpus or 0)
        flag, each = self.memory or ("", 0)
        asked = each * {"mem-per-cpu": cpus, "mem-per-gpu": gpus}.get(flag, 1)
        memory = asked or (1 if self.whole_nodes else cpus) * self.default_memory
        return self.gres | {"cpu": cpus, "memory_mb": memory} | ({"gpu": gpus} if gpus else {})


def _gres(options: Options, name: str) -> list[Gres]:
    if not (text := options.get(name)):
        return []
    try:
        listed = parse_gres(text if name == "gres" else ",".join(f"gpu:{each}" for each in text.split(",")))
        if name != "gres" and not re.search(r"(^|:)[0-9]+$", text):
            raise ValueError(f"{text[:40]!r} is not [TYPE:]COUNT")
        if any(each.name in ("cpu", "memory_mb") for each in listed):
            raise ValueError("CPUs and memory have flags of their own")
    except ValueError as error:
        raise Rejected(BAD_GRES, f"--{name}: {error}{options.place_of(name)}") from None
    if len({each.name for each in listed}) < len(listed):
        raise unsupported(options, name, "a job has one type of each resource")
    return listed


def _memory(options: Options) -> tuple[str, int] | None:
    """The command line's flag beats a variable's or a directive's. Two from one source are an error."""
    given = [each for each in options.given if each.name in MEMORY_FLAGS]
    if not given:
        return None
    last = given[-1]
    if any(each.name != last.name and each.place[:1] == last.place[:1] for each in given):
        places = options.place_of(last.name)
        raise Failure(f"--mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive.{places}")
    return last.name, value_of(options, last.name, parse_memory) or 0


def _node_list(options: Options, name: str) -> list[str]:
    text = options.get(name, "")
    try:
        return list(dict.fromkeys(hostlists.expand_or_read(str(Path(text).absolute()) if name == "nodefile" else text)))
    except (OSError, ValueError) as error:
        cause = f"{text}: {error.strerror}" if isinstance(error, OSError) else error
        raise Rejected("Invalid node name specified", f"--{name}: {cause}{options.place_of(name)}") from None


def _node_count(options: Options, named: list[str]) -> tuple[int, int] | None:
    if "nodes" not in options:
        return (len(named), len(named)) if named else None
    try:
        least, most = parse_node_count(options["nodes"])
    except ValueError as error:
        raise Failure(f"{error}{options.place_of('nodes')}", BAD_VALUE) from None
    if least > len(named) > 0:
        raise unsupported(options, "nodes", "a job that names its nodes runs on no others, so name them all")
    return (min(most, len(named)),) * 2 if named else (least, most)
