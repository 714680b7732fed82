"""A node as three things that fail apart: its agent, its supervisor and its tasks' processes.

This models what the real ones say to the master, and shares no code with them. A command is a word for how it
behaves and the seconds that it takes: `["flaky", "2.5"]`.
"""

import math
from dataclasses import dataclass
from itertools import count

from rmbus.messages.orders import FEATURES, RunnerReport, TaskReport
from rmbus.messages.reports import AgentIdentity, NodeMetrics
from tests.faults.attempts import Execution

CAPACITY = {"memory_mb": 4096, "cpu": 4}
HEARTBEAT_SECONDS = 1
_STUCK_AFTER = 2  # How long an agent waits for its supervisor before it calls the node unhealthy.
_CHANCE_OF_FAILURE = {"good": 0, "flaky": 0.4, "bad": 1}


@dataclass
class Process:
    execution: Execution
    home: str  # The state folder of the supervisor that started it.
    grace: float
    ends_at: float
    cause: str
    exit_code: int

    def stop(self, when, exit_code):
        if self.execution.ended is None and (when < self.ends_at or self.cause != "stopped"):
            self.ends_at, self.cause, self.exit_code = min(when, self.ends_at), "stopped", exit_code


class Supervisor:
    """Makes what runs match the latest order, and reports an ended task until an order leaves it out."""

    def __init__(self, machine):
        self.run = round(machine.world.now * 1000)
        self.frozen_until = 0
        self.inbox = []
        self.obeyed, self.reports = (0, 0), {}
        self._machine, self._world = machine, machine.world
        self._children = {}
        self.end_leftovers(process for process in machine.processes if process.home == machine.identity.home)

    def end_leftovers(self, processes):
        for process in processes:
            process.stop(self._world.now, 137)

    @property
    def is_frozen(self):
        return self._world.now < self.frozen_until

    def step(self):
        for task_id, process in list(self._children.items()):
            if process.execution.ended is not None:
                del self._children[task_id]
                if task_id in self.reports:
                    self.reports[task_id] = TaskReport(task_id, process.cause, process.exit_code, None, self._world.now)
        while self.inbox:
            order = self.inbox.pop(0)
            if order.run == self.run and (order.term, order.seq) > self.obeyed:
                self.obey(order)

    def obey(self, order):
        now, random = self._world.now, self._machine.random
        if self.obeyed == (0, 0):  # Only an order says which cluster's tasks, from other state folders, are its to end.
            self.end_leftovers(self._machine.processes)
        self.obeyed, listed = (order.term, order.seq), {entry.id: entry for entry in order.tasks}
        self.reports = {task_id: report for task_id, report in self.reports.items() if task_id in listed}
        for task_id, process in self._children.items():
            if task_id not in listed:
                process.stop(now, 137)
            elif listed[task_id].stop and process.cause != "stopped":
                process.stop(now + random.choice((0, 0.5, process.grace)), random.choice((0, 1, 143)))
        for entry in order.tasks:
            if entry.id not in self.reports and entry.stop:
                self.reports[entry.id] = TaskReport(entry.id, "stopped", ended=now)
            elif entry.id not in self.reports and entry.launch:
                self._start(entry, order.launches[entry.launch])

    def _start(self, entry, launch):
        machine, now = self._machine, self._world.now
        behaviour, seconds = launch.command[0], float(launch.command[1]) * machine.random.uniform(0.5, 1.5)
        if behaviour == "missing" or machine.defect == "unstartable":
            self.reports[entry.id] = TaskReport(entry.id, "unstartable", 127, "no such command", now)
            return
        cause, exit_code = "exited", int(machine.random.random() < _CHANCE_OF_FAILURE[behaviour])
        if machine.defect == "failing":
            seconds, exit_code = 0, 1
        elif seconds > (launch.time_limit or math.inf):
            seconds, cause, exit_code = launch.time_limit, "time_limit", 143
        app, task, attempt = (entry.variables[name] for name in ("RMBUS_APP", "RMBUS_TASK", "RMBUS_ATTEMPT"))
        execution = Execution(app, int(task), int(attempt), machine.name, now, machine.outages)
        self._children[entry.id] = Process(
            execution, machine.identity.home, launch.grace, now + seconds, cause, exit_code
        )
        self.reports[entry.id] = TaskReport(entry.id)
        machine.processes.append(self._children[entry.id])
        self._world.executions.append(execution)


class Agent:
    """Passes orders down, and reports what its supervisor last told it."""

    def __init__(self, machine):
        self.frozen_until = 0
        self.inbox = []
        self._machine, self._world = machine, machine.world
        self._supervisor = self._status = None
        self._answered_at = self._beat_at = 0

    @property
    def is_frozen(self):
        return self._world.now < self.frozen_until

    def step(self):
        machine, now = self._machine, self._world.now
        supervisor = machine.supervisor = machine.supervisor or Supervisor(machine)
        if supervisor is not self._supervisor:
            self._supervisor, self._status = supervisor, None
        is_picky = not machine.is_first_release
        supervisor.inbox += [each for each in self.inbox if not is_picky or each.agent in ("", machine.identity.key)]
        self.inbox.clear()
        before = self._status
        self._ask_supervisor()
        has_endings = self._status != before and any(each.cause for each in self._status[1])
        if self._status and (has_endings or now >= self._beat_at + HEARTBEAT_SECONDS):
            self._report(stopping=False)

    def say_goodbye(self):
        """Its last heartbeat must list every task that the supervisor was given, so it needs an answer."""
        if not self._machine.is_first_release and self._supervisor is self._machine.supervisor is not None:
            self._ask_supervisor()
            if not self._supervisor.is_frozen:
                self._report(stopping=True)

    def _ask_supervisor(self):
        if not self._supervisor.is_frozen:
            self._supervisor.step()
            self._status = self._supervisor.obeyed, list(self._supervisor.reports.values())
            self._answered_at = self._world.now

    def _report(self, stopping):
        machine, self._beat_at = self._machine, self._world.now
        runner = RunnerReport(self._supervisor.run, next(machine.report_seqs), "watchdog", False, *self._status)
        report = NodeMetrics(machine.name, CAPACITY, runner=runner, stopping=stopping)
        if not machine.is_first_release:
            report.agent, runner.features = machine.identity, list(FEATURES)
            if self._world.now - self._answered_at > _STUCK_AFTER:
                report.healthy, report.health_note = False, "its supervisor does not answer"
        self._world.network.send_heartbeat(machine, report)


class Machine:
    def __init__(self, world, name, random, *, is_first_release=False):
        self.world, self.name, self.random, self.is_first_release = world, name, random, is_first_release
        self.identity = AgentIdentity(f"host{len(world.machines)}:/state", f"key{len(world.machines)}")
        self.report_seqs = count(random.randrange(10**6))
        self.agent = self.supervisor = None
        self.defect = None  # `failing` or `unstartable`, which every task then is.
        self.has_changed_folder = False
        self.processes, self.outages = [], []
        self.agent_starts_at = self.cut_off_until = 0

    @property
    def is_cut_off(self):
        return self.world.now < self.cut_off_until

    def note_outage(self, seconds=0):
        self.outages.append((self.world.now, self.world.now + seconds))

    def end_agent(self, seconds):
        self.agent, self.agent_starts_at = None, max(self.agent_starts_at, self.world.now + seconds)

    def step(self):
        self._end_processes()
        if self.has_changed_folder and not (self.supervisor and self.supervisor.obeyed > (0, 0)):
            self.note_outage()  # The new agent is refused, and so gets no order, until the old one is lost.
        if self.agent is None and self.world.now >= self.agent_starts_at:
            self.agent = Agent(self)
        if self.agent and not self.agent.is_frozen:
            self.agent.step()
        elif self.supervisor and not self.supervisor.is_frozen:
            self.supervisor.step()
        self._end_processes()

    def _end_processes(self):
        for process in [each for each in self.processes if each.ends_at <= self.world.now]:
            self.processes.remove(process)
            process.execution.ended = process.ends_at
            process.execution.exit_code = process.exit_code if process.cause == "exited" else None
