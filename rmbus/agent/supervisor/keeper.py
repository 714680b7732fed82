"""Makes what runs match the latest order, and keeps each exit code until an order shows that the master has it."""

import os
import resource
import signal
import time
import zlib
from pathlib import Path

from rmbus.agent.supervisor.cgroups import TaskGroup, delegated_group
from rmbus.agent.supervisor.channel import Status, Terms
from rmbus.agent.supervisor.pipes import Pipes
from rmbus.agent.supervisor.processes import MARK, Process, ProcessTable, all_processes, mark_of, signal_all
from rmbus.agent.supervisor.spawning import Unstartable, spawn
from rmbus.agent.supervisor.task import RunningTask
from rmbus.messages.orders import Launch, Order, TaskOrder, TaskReport

_MESSAGE_LENGTH = 1000


class Keeper:
    def __init__(self, state_dir: Path, run: int, pipes: Pipes) -> None:
        self.running: dict[int, RunningTask] = {}  # By the pid of their commands.
        self.has_news = self.must_watch = False
        self._run = run
        self._pipes = pipes
        self._mark = f"{zlib.crc32(bytes(state_dir)):08x}:"
        self._cgroup = delegated_group()
        self._cluster = ""
        self._obeyed = 0, 0
        self._reports: dict[str, TaskReport] = {}  # Of every task in the latest order that it has heard of.
        self._foreign: set[str] = set()
        self._spent_groups: list[TaskGroup] = []
        self._has_endings = False

    @property
    def is_empty(self) -> bool:
        return not self.running and not self._reports

    def kill_leftovers(self) -> None:
        """The tasks of a supervisor that died will be run again, so they must not go on."""
        marked = (each.pid for each in all_processes() if mark_of(each.pid).startswith(self._mark))
        signal_all(marked, signal.SIGKILL)

    def take_status(self) -> Status:
        foreign = sum(task.id in self._foreign for task in self.running.values())
        status = Status(
            self._run,
            "cgroup" if self._cgroup else "watchdog",
            self._obeyed,
            list(self._reports.values()),
            foreign,
            self._has_endings,
        )
        self.has_news = self._has_endings = False
        return status

    def obey(self, order: Order, terms: Terms) -> None:
        if order.run != self._run or (order.term, order.seq) <= self._obeyed:
            return
        if order.cluster != self._cluster:
            # A head that has lost its data knows nothing of these tasks, which is no reason to end them.
            self._foreign |= {task.id for task in self.running.values()}
            self._cluster = order.cluster
        self._obeyed, self.has_news = (order.term, order.seq), True
        listed = {each.id: each for each in order.tasks}
        self._reports = {task_id: report for task_id, report in self._reports.items() if task_id in listed}
        self._reports |= {task_id: TaskReport(task_id) for task_id in self._foreign & listed.keys()}
        self._foreign -= listed.keys()
        self._stop_unwanted(listed)
        for task in self.running.values():
            if task.id in listed:
                task.resize(listed[task.id])
        for each in order.tasks:
            if each.id not in self._reports and each.stop:
                self._note_end(TaskReport(each.id, "stopped", ended=time.time()))
            elif each.id not in self._reports and each.launch:
                self._start(each, order.launches[each.launch], terms)

    def stop_all(self, grace: float) -> None:
        self._survey()
        for task in self.running.values():
            task.stop("stopped", grace=grace)

    def reap(self) -> None:
        own_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if task := self.running.get(pid):
                # A child inherits its parent's peak, so a figure that is no higher says nothing.
                task.note_exit(status, usage.ru_maxrss * 1024 if usage.ru_maxrss > own_peak else 0)
                # The rest of a task that is being stopped keep their grace period.
                if not task.is_stopping:
                    task.members = []
                    self._conclude(task)

    def watch(self) -> None:
        self._pipes.tick()
        strays = self._survey()
        for task in list(self.running.values()):
            if task.process.returncode is not None and not task.members:
                self._conclude(task)
            else:
                task.watch()
        signal_all((each.pid for each in strays), signal.SIGKILL)
        self._spent_groups = [group for group in self._spent_groups if not group.remove()]
        self.must_watch = bool(self.running or strays or self._spent_groups)

    def _stop_unwanted(self, listed: dict[str, TaskOrder]) -> None:
        own = [task for task in self.running.values() if task.id not in self._foreign]
        unwanted = [task for task in own if task.id not in listed or (listed[task.id].stop and not task.is_stopping)]
        if unwanted:
            self._survey()
        for task in unwanted:
            # The room of a task that is not listed may have been given away already.
            task.stop("stopped", grace=None if task.id in listed else 0)

    def _start(self, order: TaskOrder, launch: Launch, terms: Terms) -> None:
        devices = {"CUDA_VISIBLE_DEVICES": ",".join(map(str, order.gpus)), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        group, self.must_watch = None, True
        try:
            if self._cgroup:
                group = TaskGroup(self._cgroup / f"task-{order.id}", order.memory_mb, order.cpu)
            process = spawn(launch, order.variables | devices | {MARK: self._mark + order.id}, terms, group)
        except (Unstartable, OSError, ValueError) as error:
            code = error.exit_code if isinstance(error, Unstartable) else 126
            self._spent_groups += [group] if group else []
            self._note_end(TaskReport(order.id, "unstartable", code, str(error)[:_MESSAGE_LENGTH], time.time()))
            return
        task = self.running[process.pid] = RunningTask(order, launch, process, group)
        streams = {"stdout": process.stdout, "stderr": process.stderr}
        self._pipes.attach(order, launch, None, {name: os.dup(pipe.fileno()) for name, pipe in streams.items() if pipe})
        self._reports[task.id] = TaskReport(task.id)

    def _conclude(self, task: RunningTask) -> None:
        report = task.conclude()
        del self.running[task.process.pid]
        self._pipes.detach(task.id)
        self._spent_groups += [task.group] if task.group else []
        self._foreign.discard(task.id)
        self.has_news = True
        if task.id in self._reports:
            self._note_end(report)

    def _note_end(self, report: TaskReport) -> None:
        self._reports[report.id] = report
        self.has_news = self._has_endings = True

    def _survey(self) -> list[Process]:
        """Refresh each task's members. Returns the processes of tasks that have ended.

        Orphans become the supervisor's children, so every process of a task is somewhere below it.
        """
        table, strays = ProcessTable(), []
        by_mark = {self._mark + task.id: task for task in self.running.values()}
        by_pid = {each.pid: task for task in self.running.values() for each in task.members}
        for task in self.running.values():
            task.members = []
        for child in table.children.get(os.getpid(), ()):
            owner = self.running.get(child.session) or by_pid.get(child.pid)
            mark = "" if owner else mark_of(child.pid)
            if owner := owner or by_mark.get(mark):
                owner.members += table.tree(child)
            elif mark or not self.running:
                strays += table.tree(child)
        return strays
