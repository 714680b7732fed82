"""Holding a job's script and its steps, together, to the room that the job has on this node.

Each has limits of its own. But the script takes no place and steps may overlap, so those add up to more.
"""

from dataclasses import dataclass, field

from rmbus.agent.supervisor.cgroups import take_cores
from rmbus.agent.supervisor.memory import MemoryGauge
from rmbus.agent.supervisor.processes import ProcessTable
from rmbus.agent.supervisor.task import RunningTask
from rmbus.config.units import show_size
from rmbus.messages.orders import RoomOrder

_MB = 2**20


@dataclass(slots=True)
class Room:
    memory_mb: int
    cores: list[int]  # Its steps run on these, if cores are pinned.
    free_cores: set[int]  # Those that no rank has to itself.
    owns_cores: bool  # On the first node they are the script's.
    steps: set[str] = field(default_factory=set)  # The ids of their tasks.
    gauge: MemoryGauge = field(default_factory=MemoryGauge)


class Rooms:
    def __init__(self, tasks: dict[str, RunningTask], free_cores: set[int]) -> None:
        self._tasks, self._free_cores = tasks, free_cores
        self._by_host: dict[str, Room] = {}
        self._host_of: dict[str, str] = {}

    def enter(self, task_id: str, order: RoomOrder) -> Room:
        if order.host not in self._by_host:
            script = self._tasks.get(order.host)
            cores = list(script.group.cores) if script and script.group else take_cores(self._free_cores, order.cpu)
            self._by_host[order.host] = Room(order.memory_mb, cores, set(cores), not (script and script.group))
        room, self._host_of[task_id] = self._by_host[order.host], order.host
        room.steps.add(task_id)
        return room

    def leave(self, task_id: str) -> None:
        if (host := self._host_of.pop(task_id, None)) is None:
            return
        room = self._by_host[host]
        room.steps.remove(task_id)
        if not room.steps:
            del self._by_host[host]
            self._free_cores.update(room.cores if room.owns_cores else ())

    def watch(self, table: ProcessTable) -> None:
        """Where they have too much memory between them, the largest is killed."""
        for host, room in self._by_host.items():
            tasks = [self._tasks[each] for each in (host, *room.steps) if each in self._tasks]
            if len(tasks) < 2:
                continue
            trees = {task: table.trees(task.roots) for task in tasks}
            used = room.gauge.measure([each for tree in trees.values() for each in tree], room.memory_mb * _MB)
            if used > room.memory_mb * _MB:
                _, largest = max((sum(each.pages[1] for each in trees[task]), task.id) for task in tasks)
                cause = f"its job used {show_size(used // _MB + 1)} on this node, and has {show_size(room.memory_mb)}"
                self._tasks[largest].stop(table, "memory", f"it was killed for memory: {cause}", grace=0)
