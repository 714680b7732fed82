"""The tasks that run on this node: starting them, and knowing whose each process is.

The supervisor is a child subreaper, so a process whose parent dies becomes the supervisor's child, however it has
detached itself. Each child is given to a task when it is first seen, and is then one of that task's *roots*. Every
process of a task is at or below a root, so a task with no roots has left nothing, and ends at once.
"""

import os
import selectors
import signal
from collections.abc import Callable
from pathlib import Path

from rmbus.agent.supervisor import marks
from rmbus.agent.supervisor.cgroups import TaskGroup, delegated_group
from rmbus.agent.supervisor.channel import Terms
from rmbus.agent.supervisor.doors import Doors, Visitor
from rmbus.agent.supervisor.notices import Notices
from rmbus.agent.supervisor.pipes import Pipes
from rmbus.agent.supervisor.processes import ProcessTable, own_ancestor, own_children, signal_all
from rmbus.agent.supervisor.recipe import Unstartable, recipe_for
from rmbus.agent.supervisor.rooms import Rooms
from rmbus.agent.supervisor.scratch import Scratch
from rmbus.agent.supervisor.sessions.entering import Entrances
from rmbus.agent.supervisor.spawning import Spawner
from rmbus.agent.supervisor.task import RunningTask
from rmbus.messages.orders import Launch, TaskOrder, TaskReport


class RunningTasks:
    def __init__(self, state_dir: Path, selector: selectors.BaseSelector, on_end: Callable[[TaskReport], None]) -> None:
        self.by_id: dict[str, RunningTask] = {}
        self.cgroup = delegated_group()
        self._pipes = Pipes(state_dir, selector)
        self._on_end = on_end
        self._folder_code = marks.folder_code(state_dir)
        self._node_code = 0
        self._doors = Doors(state_dir, selector, self._is_of_task)
        self._by_root: dict[int, RunningTask] = {}
        self._unclaimed: set[int] = set()  # Children that bear no sign of any running task.
        self._free_cores = os.sched_getaffinity(0)
        self._rooms = Rooms(self.by_id, self._free_cores)
        self._spent_groups: list[TaskGroup] = []
        self._spawner = Spawner()
        self._entrances = Entrances(state_dir, selector, self._spawner, self._pipes, self._by_root)
        self._scratch = Scratch(self._folder_code)
        marks.kill_tasks_of_folder(state_dir)
        self._scratch.remove_all()

    @property
    def must_watch(self) -> bool:
        return bool(self.by_id or self._unclaimed or self._spent_groups or self._scratch.has_spares)

    def serve_as(self, node: str, id_prefix: str) -> None:
        """The master has requeued what any earlier supervisor ran for this node, so none of that may go on."""
        code = marks.node_code(node, id_prefix)
        if code != self._node_code and id_prefix:
            marks.kill_tasks_of_node(node, id_prefix)
        self._node_code = code

    def start(self, order: TaskOrder, launch: Launch, terms: Terms) -> None:
        """Raises Unstartable. Most causes are found later, in the child, and come with the task's report."""
        group = None
        scratch: list[str] = []
        step = "make its socket"
        try:
            tag, step = self._doors.reserve(order.id, self._node_code), "look up its account"
            recipe = recipe_for(order, launch, terms, f"{self._folder_code}:{order.id}", tag)
            room = self._rooms.enter(order.id, order.room) if order.room else None
            if self.cgroup:
                step = "make its cgroup"
                cores = (room.free_cores, room.cores) if room else (self._free_cores, [])
                group = recipe.group = TaskGroup(self.cgroup / f"task-{order.id}", *cores)
                group.limit(order.memory_mb, order.cpu)
            if not recipe.environment.get("TMPDIR"):
                step = "make its temporary folder"
                recipe.environment["TMPDIR"] = self._scratch.make(recipe.owner)
                scratch.append(recipe.environment["TMPDIR"])
            if recipe.script:  # Not in TMPDIR, which the task may empty, and which may be the submitter's.
                step = "make a folder for its script"
                recipe.script_folder = self._scratch.make(recipe.owner)
                scratch.append(recipe.script_folder)
            step = "start a process"
            spawned = self._spawner.spawn(recipe)
        except Unstartable:
            self._release(order.id, group, scratch)
            raise
        except (OSError, ValueError) as error:
            self._release(order.id, group, scratch)
            raise Unstartable(f"the node can't {step}: {error}") from None
        notices = Notices(order, recipe.folder or recipe.home, recipe.owner)
        task = RunningTask(order, launch, spawned, tag, group, scratch, notices)
        self.by_id[order.id] = self._by_root[spawned.pid] = task
        self._doors.open(Visitor(order.id, launch.user), recipe.owner.pw_uid if recipe.owner else os.geteuid())
        self._pipes.attach(order, launch, recipe.owner, spawned.pipes)
        self._entrances.add(task, recipe, spawned)

    def survey(self) -> ProcessTable:
        table = ProcessTable()
        self._adopt_orphans()
        return table

    def reap(self) -> None:
        bereaved = set()
        while pid := _exited_child():
            self._adopt(pid)  # Its signs can be read until it is reaped.
            _, status, usage = os.wait4(pid, 0)
            self._unclaimed.discard(pid)
            if task := self._by_root.pop(pid, None):
                task.note_exit(pid, status, usage)
                self._entrances.note_exit(task, pid, status)
                bereaved.add(task)
        if bereaved:
            self._adopt_orphans()
        for task in bereaved:
            if task.is_over:
                self._conclude(task)

    def watch(self) -> None:
        self._pipes.tick()
        self._entrances.sessions.tick()
        self._scratch.remove_spares()
        self._spent_groups = [group for group in self._spent_groups if not group.remove()]
        # A survey reads about every process of the machine, which is wasted on tasks that are over in a moment.
        if self._unclaimed or not all(task.is_new for task in self.by_id.values()):
            self._watch_processes(self.survey())

    def _watch_processes(self, table: ProcessTable) -> None:
        for task in list(self.by_id.values()):
            if task.is_over:
                self._conclude(task)
            else:
                task.watch(table, is_held_back=self._pipes.is_held_back(task.id))
        self._rooms.watch(table)
        if not self.by_id:  # Until now they might have been a running task's.
            signal_all((each.pid for each in table.trees(self._unclaimed)), signal.SIGKILL)

    def _adopt_orphans(self) -> None:
        for pid in own_children():
            self._adopt(pid)

    def _adopt(self, pid: int) -> None:
        # A child in the supervisor's own session works for the supervisor. No task can get into that session.
        if pid in self._by_root or pid in self._unclaimed or os.getsid(pid) == os.getsid(0):
            return
        if task := self._task_of(pid):
            self._by_root[pid] = task
            task.roots.add(pid)
        else:
            self._unclaimed.add(pid)

    def _is_of_task(self, pid: int, task_id: str) -> bool:
        if root := own_ancestor(pid):
            self._adopt(root)
        return root in self._by_root and self._by_root[root].id == task_id

    def _task_of(self, pid: int) -> RunningTask | None:
        tag, session = marks.tag_of(pid), os.getsid(pid)
        for task in self.by_id.values():
            if task.tag == tag or task.pid == session or pid in task.seen:
                return task
        folder_code, _, task_id = marks.variables_of(pid).get(marks.MARK, "").partition(":")
        return self.by_id.get(task_id) if folder_code == self._folder_code else None

    def _conclude(self, task: RunningTask) -> None:
        report = task.conclude()
        del self.by_id[task.id]
        for pid in task.roots:
            del self._by_root[pid]
            self._unclaimed.add(pid)
        self._pipes.detach(task.id)
        self._entrances.remove(task.id, report.exit_code or 0)
        self._release(task.id, task.group, task.scratch)
        self._on_end(report)

    def _release(self, task_id: str, group: TaskGroup | None, scratch: list[str]) -> None:
        self._rooms.leave(task_id)
        self._doors.close(task_id)
        if group:
            group.kill()
            group.release_cores()
            self._spent_groups.append(group)
        for folder in scratch:
            self._scratch.give_back(folder)


def _exited_child() -> int | None:
    try:
        found = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return None
    return found.si_pid if found else None
