"""Makes what runs match the latest order, and keeps each exit code until an order shows that the master has it."""

import selectors
import time
from pathlib import Path

from rmbus.agent.supervisor.channel import Status, Terms
from rmbus.agent.supervisor.child import MESSAGE_BYTES
from rmbus.agent.supervisor.recipe import Unstartable
from rmbus.agent.supervisor.running import RunningTasks
from rmbus.messages.orders import FEATURES, Launch, Order, TaskOrder, TaskReport

PULSE_SECONDS = 1.0
_PARTING_GRACE = 3
_STARTING_SECONDS = 0.1  # An order may start thousands of tasks, and the others must be watched meanwhile.


class Keeper:
    def __init__(self, state_dir: Path, run: int, selector: selectors.BaseSelector) -> None:
        self.running = RunningTasks(state_dir, selector, self._note_end)
        self.unstarted: dict[str, tuple[TaskOrder, Launch]] = {}
        self.has_news = False
        self.is_parting = False
        self._run = run
        self._cluster = ""
        self._obeyed = 0, 0
        self._reports: dict[str, TaskReport] = {}  # Of every task in the latest order that it has heard of.
        self._foreign: set[str] = set()
        self._has_endings = False

    @property
    def is_empty(self) -> bool:
        return not self.running.by_id and not self._reports

    def take_status(self) -> Status:
        status = Status(
            run=self._run,
            limits="cgroup" if self.running.cgroup else "watchdog",
            obeyed=self._obeyed,
            tasks=list(self._reports.values()),
            foreign=len(self._foreign),
            urgent=self._has_endings,
            features=list(FEATURES),
            pulse=PULSE_SECONDS,
            parting=self.is_parting,
        )
        self.has_news = self._has_endings = False
        return status

    def obey(self, order: Order) -> None:
        if self.is_parting or order.run != self._run or (order.term, order.seq) <= self._obeyed:
            return
        if order.cluster != self._cluster:
            # A head that has lost its data knows nothing of these tasks, which is no reason to end them.
            self._foreign |= self.running.by_id.keys()
            self._cluster = order.cluster
        self.running.serve_as(order.node, order.id_prefix)
        self._obeyed, self.has_news = (order.term, order.seq), True
        listed = {each.id: each for each in order.tasks}
        self._reports = {task_id: report for task_id, report in self._reports.items() if task_id in listed}
        self._reports |= {task_id: TaskReport(task_id) for task_id in self._foreign & listed.keys()}
        self._foreign -= listed.keys()
        self.unstarted = {task_id: start for task_id, start in self.unstarted.items() if task_id in listed}
        for each in order.tasks:
            if task := self.running.by_id.get(each.id):
                task.follow(each)
                self._reports.setdefault(each.id, TaskReport(each.id))
            elif each.stop and (each.id not in self._reports or each.id in self.unstarted):
                self._drop(each.id)
            elif each.launch and each.id not in self._reports:
                self._reports[each.id] = TaskReport(each.id)
                self.unstarted[each.id] = each, order.launches[each.launch]
            elif start := self.unstarted.get(each.id):
                start[0].time_limit, start[0].signals, start[0].warning = each.time_limit, each.signals, each.warning
        self._stop_unwanted(listed)

    def start_some(self, terms: Terms) -> None:
        deadline = time.monotonic() + _STARTING_SECONDS
        while self.unstarted and time.monotonic() < deadline:
            order, launch = self.unstarted.pop(next(iter(self.unstarted)))
            try:
                self.running.start(order, launch, terms)
            except Unstartable as error:
                message = str(error)[:MESSAGE_BYTES]
                self._note_end(TaskReport(order.id, "unstartable", error.exit_code, message, time.time()))

    def part(self) -> None:
        """Stop all tasks, and take no more."""
        self.is_parting = True
        for task_id in list(self.unstarted):
            self._drop(task_id)
        table = self.running.survey()
        for task in self.running.by_id.values():
            task.stop(table, "stopped", grace=_PARTING_GRACE)

    def _stop_unwanted(self, listed: dict[str, TaskOrder]) -> None:
        own = [task for task in self.running.by_id.values() if task.id not in self._foreign]
        unwanted = [task for task in own if task.id not in listed or task.has_yet_to_obey(listed[task.id])]
        if unwanted:
            table = self.running.survey()
            for task in unwanted:
                # The room of a task that is not listed may have been given away already.
                order = listed.get(task.id)
                task.stop(table, "stopped", grace=None if order else 0, warn=bool(order and order.warn))

    def _drop(self, task_id: str) -> None:
        """It was stopped before it had started."""
        self.unstarted.pop(task_id, None)
        self._reports[task_id] = TaskReport(task_id, "stopped", ended=time.time())
        self.has_news = self._has_endings = True

    def _note_end(self, report: TaskReport) -> None:
        self._foreign.discard(report.id)
        self.has_news = True
        if report.id in self._reports:
            self._reports[report.id] = report
            self._has_endings = True
