"""An agent that exists only as messages."""

from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from rmbus.messages.orders import EndCause, Launch, Order, RunnerReport, TaskOrder, TaskReport
from rmbus.messages.reports import NodeMetrics


@dataclass(eq=False)
class VirtualNode:
    metrics: NodeMetrics
    silent: bool = False
    single_user: bool = False
    features: tuple[str, ...] = ()
    run: int = 1
    seq: int = 0
    obeyed: tuple[int, int] = (0, 0)
    reports: dict[str, TaskReport] = field(default_factory=dict)
    entries: dict[str, TaskOrder] = field(default_factory=dict)  # As each task was started.
    launches: dict[str, Launch] = field(default_factory=dict)
    starts: Counter[str] = field(default_factory=Counter)

    @property
    def name(self) -> str:
        return self.metrics.node

    def running(self) -> list[str]:
        return [task for task, report in self.reports.items() if not report.cause]

    def heartbeat(self) -> NodeMetrics:
        self.seq += 1
        tasks = list(self.reports.values())
        runner = RunnerReport(self.run, self.seq, "watchdog", self.single_user, self.obeyed, tasks, list(self.features))
        return replace(self.metrics, runner=runner)

    def obey(self, order: Order) -> None:
        agent = self.metrics.agent
        if order.run != self.run or (agent and order.agent not in ("", agent.key)):
            return
        self.obeyed, listed = (order.term, order.seq), {entry.id: entry for entry in order.tasks}
        self.reports = {task: report for task, report in self.reports.items() if task in listed}
        for task, entry in listed.items():
            if task not in self.reports and entry.launch:
                self.starts[task] += 1
                self.reports[task], self.entries[task] = TaskReport(task), entry
                self.launches[task] = order.launches[entry.launch]
            if task in self.reports:
                changing = ("stop", "memory_mb", "time_limit", "signals", "warning", "warn")
                self.entries[task] = replace(self.entries[task], **{name: getattr(entry, name) for name in changing})

    def end(self, task: str, exit_code: int, cause: EndCause = "exited") -> None:
        self.reports[task] = TaskReport(task, cause, exit_code)

    def finish_stopping(self) -> None:
        for task in self.running():
            if self.entries[task].stop:
                self.end(task, 143, "stopped")

    def restart(self) -> None:
        self.run, self.obeyed, self.reports = self.run + 1, (0, 0), {}
