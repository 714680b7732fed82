"""Where a step's tasks go in their job, and what they hold there."""

import math
from collections.abc import Mapping
from typing import Any

from rmbus.config.ranges import abbreviate
from rmbus.messages.apps import RoomReply
from rmbus.messages.ranks import NodeRoom
from rmbus.slurm import notes
from rmbus.slurm.errors import Failure
from rmbus.slurm.submission.room import BAD_GRES, NO_SUCH_NODES, Room
from rmbus.slurm.syntax.flag_values import Rejected, unsupported, value_of
from rmbus.slurm.syntax.flags import Options
from rmbus.slurm.syntax.sizes import parse_node_count

TOO_MANY_CPUS = "More processors requested than permitted"
_NO_MEMORY = "Memory required by task is not available"
_CPU_AND_MEMORY = ("cpu", "memory_mb")
_DEVICE_FLAGS = ("gres", "gpus", "gpus-per-node", "gpus-per-task", "ntasks-per-gpu")


def all_of(job: RoomReply, asked: Room) -> dict[str, Any]:
    """The fields of the step of an srun that has made a job for itself."""
    own_gpus = {"resources": {"gpu": asked.gpus_per_task}} if asked.gpus_per_task else {}
    ranks = sum(each.ranks for each in job.nodes)
    shared = {name: amount for name, amount in asked.gres.items() if name != "gpu"} if own_gpus else None
    return {"ranks": ranks, "node_count": len(job.nodes), "step": {"whole": True, "shared": shared}} | own_gpus


class Layout:
    """A step in a job that runs. It raises Failure, or Rejected for what the job doesn't have."""

    def __init__(self, job: RoomReply, options: Options, environment: Mapping[str, str]) -> None:
        self.warnings: list[str] = []
        self._job, self._options = job, options
        # A job runs on no nodes but those that it names. A step may, so --nodes is read apart.
        self._asked = Room.read(Options(each for each in options.given if each.name != "nodes"))
        self._cpus = self._asked.cpus_per_task or 1
        if options.get("constraint", "") not in ("", job.app.notes.get(notes.FEATURES)):
            raise unsupported(options, "constraint", "a step chooses among its job's nodes by name")
        self._nodes = self._usable_nodes()
        knows_nodes = "SLURM_JOB_NUM_NODES" in environment or "SLURM_NNODES" in environment
        self._node_count = self._count_nodes(knows_nodes)
        self._tasks = self._count_tasks()
        if self._tasks < self._node_count:
            if knows_nodes or "nodes" in options:
                asked = f"{self._tasks} processes on {self._node_count} nodes"
                self.warnings.append(f"can't run {asked}, setting nnodes to {self._tasks}")
            self._node_count = self._tasks
        if self._node_count > len(self._nodes):
            raise Failure(f"Only allocated {len(self._nodes)} nodes asked for {self._node_count}")
        self._check_tasks_per_node()
        if self._asked.named:  # They come first, and others make up the number.
            in_turn = sorted(self._nodes, key=lambda each: each.node not in self._asked.named)
            self._nodes = in_turn[: max(self._node_count, len(self._asked.named))]
        self._on_node = math.ceil(self._tasks / self._node_count)

    def fields(self) -> dict[str, Any]:
        """Without --exact, or a flag that implies it, a step holds all CPUs and memory of its nodes."""
        is_exact = any(each in self._options for each in ("exact", "exclusive", "cpus-per-task", "cpus-per-gpu"))
        own_devices, shared_devices = self._devices(is_exact)
        cpus = max(self._cpus, (self._asked.cpus_per_gpu or 0) * own_devices.get("gpu", 0))
        own: dict[str, float] = {"cpu": max(cpus * 1000 // self._on_node, 1) / 1000 if self._asked.overcommit else cpus}
        own_memory, shared_memory = self._memory(own["cpu"], own_devices.get("gpu", 0), shared_devices.get("gpu", 0))
        own |= own_devices | {"memory_mb": own_memory if is_exact else 0}
        shared = shared_devices | ({"memory_mb": shared_memory} if is_exact else {})
        if is_exact and self._asked.cpus_per_gpu:
            shared["cpu"] = max(self._asked.cpus_per_gpu * shared.get("gpu", 0) - cpus * self._on_node, 0)
        takes_all = not is_exact and not any(each in self._options for each in _DEVICE_FLAGS)
        return {
            "ranks": self._tasks,
            "node_count": self._node_count,
            "nodes": abbreviate(each.node for each in self._nodes) if len(self._nodes) < len(self._job.nodes) else [],
            "resources": dict.fromkeys(self._job.nodes[0].resources, 0) | own,
            "step": {"whole": not is_exact, "shared": None if takes_all else shared},
        }

    def _usable_nodes(self) -> list[NodeRoom]:
        asked, nodes = self._asked, self._job.nodes
        if foreign := set(asked.named).difference(each.node for each in nodes):
            raise Rejected(NO_SUCH_NODES, f"the job has no room on {min(foreign)}")
        if set(asked.named) & set(asked.excluded):
            raise Failure("Are required nodes explicitly excluded?")
        first = value_of(self._options, "relative", lambda text: range(2**31).index(int(text))) or 0
        if first and (asked.named or asked.excluded):
            raise Failure("-r,--relative not allowed with -w,--nodelist or -x,--exclude.")
        return [each for each in nodes[first:] if each.node not in asked.excluded]

    def _count_nodes(self, knows_nodes: bool) -> int:
        """The job's variables count as --nodes. --nodelist names only the least that it must have."""
        asked = self._asked
        if counts := value_of(self._options, "nodes", parse_node_count):
            least, most = counts
            return max(least, min(most, len(self._nodes), asked.tasks or most))
        if knows_nodes and "relative" not in self._options:
            return len(self._job.nodes)
        return len(asked.named or self._nodes) or 1

    def _count_tasks(self) -> int:
        """With --cpus-per-task and no number, there are as many as fit."""
        asked = self._asked
        if tasks := asked.task_count(self._node_count):
            return tasks
        if asked.cpus_per_task:
            nodes = self._nodes[: self._node_count]
            return max(sum(int(each.resources.get("cpu", 0) // self._cpus) for each in nodes), 1)
        return self._node_count

    def _check_tasks_per_node(self) -> None:
        """The number of tasks wins, even if it is only the job's."""
        each, tasks, nodes = self._asked.tasks_per_node, self._tasks, self._node_count
        if each and tasks > nodes and each != tasks // nodes and each < tasks:
            self.warnings.append(
                f"can't honor --ntasks-per-node set to {each} which doesn't match the requested tasks {tasks} "
                f"with the number of requested nodes {nodes}. Ignoring --ntasks-per-node."
            )

    def _least(self, name: str) -> float:
        return min(each.resources.get(name, 0) for each in self._nodes)

    def _devices(self, is_exact: bool) -> tuple[dict[str, float], dict[str, float]]:
        """Each task's own, and those that a node's tasks share. A step that names none has all of the job's."""
        asked = self._asked
        if not any(each in self._options for each in _DEVICE_FLAGS):
            names = set(self._nodes[0].resources).difference(_CPU_AND_MEMORY) if is_exact else ()
            return {}, {name: self._least(name) for name in names}
        shared: dict[str, float] = dict(asked.gres)
        own: dict[str, float] = {"gpu": asked.gpus_per_task} if asked.gpus_per_task else {}
        if own:
            shared.pop("gpu", None)
        elif "gpu" not in shared and (asked.gpus or asked.tasks_per_gpu):
            in_all = asked.gpus or self._tasks / (asked.tasks_per_gpu or 1)
            shared["gpu"] = math.ceil(in_all / self._node_count)
        for name, amount in (shared | {name: each * self._on_node for name, each in own.items()}).items():
            if amount > (most := max(each.resources.get(name, 0) for each in self._nodes)):
                raise Rejected(BAD_GRES, f"it needs {amount:g} {name} on a node, and the job has {most:g}")
        return own, shared

    def _memory(self, cpus: float, own_gpus: float, shared_gpus: float) -> tuple[int, int]:
        """The MB of each task, and those that a node's tasks share. By default, memory goes with the CPUs."""
        flag, size = self._asked.memory or ("", 0)
        if flag == "mem" and size:
            own, shared = 0.0, float(size)
        elif flag == "mem-per-gpu" and size and (own_gpus or shared_gpus):
            own, shared = size * own_gpus, size * shared_gpus
        elif flag == "mem-per-cpu" and size:
            own, shared = size * cpus, 0
        else:
            each_cpu = min(each.resources["memory_mb"] / max(each.resources.get("cpu", 0), 1) for each in self._nodes)
            return max(int(each_cpu * cpus), 1), 0
        # Too many tasks are a matter of CPUs, which the master refuses.
        needed = shared + own * (1 if self._options.place_of(flag) else self._on_node)
        if needed > (most := max(each.resources["memory_mb"] for each in self._nodes)):
            if not self._options.place_of(flag):
                raise Rejected(_NO_MEMORY, f"it needs {needed:.0f} MB on a node, and the job has {most:.0f}")
            return (0, int(most)) if shared else (int(most), 0)
        return int(own), int(shared)
