"""Telling nodes what to run, and hearing what became of it."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count

from rmbus.cluster.apps import App, Task
from rmbus.cluster.facts import Advanced
from rmbus.manager.apps.files import files_of
from rmbus.manager.apps.outcomes import end_task, lose_tasks
from rmbus.manager.masters.tokens import token_for
from rmbus.manager.recorder import Recorder
from rmbus.messages.orders import Launch, Order, RunnerReport, TaskOrder

_RESEND_AFTER = 0.5
_LAUNCH_BYTES_IN_ORDER = 2**20
_LONGEST_PEER_LIST = 100_000  # Linux takes 128 KB in one variable.


@dataclass(slots=True)
class _Line:
    """What has passed between this master and one node."""

    report_seq: int = -1
    order_seq: int = 0
    ordered_at: float = 0
    launched_in: dict[str, int] = field(default_factory=dict)  # The first order that could start each task.
    reported: set[str] = field(default_factory=set)
    owes_launches: bool = False


class Dispatch:
    def __init__(self, recorder: Recorder, term: int) -> None:
        self._recorder = recorder
        self._cluster = recorder.cluster
        self._term = term
        self._seqs = count(1)
        self._lines: defaultdict[str, _Line] = defaultdict(_Line)
        recorder.touched_nodes.update(dict.fromkeys(self._cluster.apps.on_node))

    def forget(self, node: str) -> None:
        self._lines.pop(node, None)

    def is_stale(self, node: str, report: RunnerReport) -> bool:
        return node in self._lines and report.seq <= self._lines[node].report_seq

    def hear(self, node: str, report: RunnerReport, now: float) -> None:
        line = self._lines[node]
        line.report_seq, line.reported = report.seq, {each.id for each in report.tasks}
        tasks = self._cluster.apps.on_node.get(node, {})
        for each in report.tasks:
            if (task := tasks.get(each.id)) and each.cause:
                end_task(self._recorder, task, each, now)
            elif task and self._cluster.allocations[task.start.allocation].state != "running":
                self._recorder.record(Advanced(task.start.allocation, "running"))
        obeyed = report.obeyed[1] if report.obeyed[0] == self._term else 0
        # A task that is missing is gone only if the node has obeyed the order that started it.
        missing = (task for task in tasks.values() if task.id not in line.reported)
        lose_tasks(
            self._recorder,
            (task for task in missing if line.launched_in.get(task.id, obeyed + 1) <= obeyed),
            "missing",
            now,
        )
        if obeyed < line.order_seq:
            needs_order = now - line.ordered_at >= _RESEND_AFTER
        else:
            needs_order = line.owes_launches or line.reported != tasks.keys()
        if needs_order:
            self._recorder.touched_nodes[node] = None

    def orders(self, now: float) -> list[Order]:
        nodes = [self._cluster.nodes[name] for name in self._recorder.touched_nodes]
        self._recorder.touched_nodes.clear()
        peers: dict[App, str] = {}
        return [self._order(node.name, node.spec.runner.run, peers, now) for node in nodes if node.spec.runner]

    def _order(self, node: str, run: int, peers: dict[App, str], now: float) -> Order:
        line = self._lines[node]
        line.order_seq, line.ordered_at, line.owes_launches = next(self._seqs), now, False
        order = Order(node, run, self._term, line.order_seq, [], {})
        order.id_prefix = f"application_{last.epoch}_" if (last := self._cluster.apps.last_id) else ""
        tasks, room = self._cluster.apps.on_node.get(node, {}), _LAUNCH_BYTES_IN_ORDER
        line.launched_in = {task_id: seq for task_id, seq in line.launched_in.items() if task_id in tasks}
        for task in tasks.values():
            app, entry = (
                task.app,
                TaskOrder(
                    task.id, bool(task.stopping), None, task.start.size.memory_mb, task.start.size.millicpu / 1000
                ),
            )
            order.tasks.append(entry)
            if task.id in line.reported:
                line.launched_in.setdefault(task.id, order.seq)
            elif room > 0:
                entry.launch = task.id if task.start.program else app.id
                if entry.launch not in order.launches:
                    launch = order.launches[entry.launch] = _launch_of(task)
                    room -= sum(map(len, (*launch.command, *launch.environment, *launch.environment.values())))
                room -= _complete(entry, task, peers)
                if app.master and task.start.index == 0:
                    entry.variables["RMBUS_MASTER_TOKEN"] = token_for(
                        self._cluster, app.id, task.start.turn.attempt, now
                    )
                    entry.variables["RMBUS_HTTP"] = ",".join(self._recorder.readings.head_urls)
                line.launched_in.setdefault(task.id, order.seq)
            else:
                line.owes_launches = True
        return order


def _launch_of(task: Task) -> Launch:
    spec, program = task.app.spec, task.start.program or task.app.spec.program
    return Launch(
        user=spec.work.user,
        command=program.command,
        folder=program.folder,
        environment=program.environment,
        grace=spec.grace,
        time_limit=spec.time_limit,
        umask=program.umask,
        limits=program.limits,
        attended=program.attended,
    )


def _complete(entry: TaskOrder, task: Task, peers: dict[App, str]) -> int:
    """Add what it takes to start the task. Returns about how many bytes that is."""
    app, start = task.app, task.start
    entry.gpus = (start.devices or {}).get("gpu", [])
    entry.output, entry.error, entry.emptied = files_of(app, start.index, start.turn.attempt, start.node)
    entry.variables = {
        "RMBUS_APP": app.id,
        "RMBUS_TASK": str(start.index),
        "RMBUS_TASKS": str(app.size),
        "RMBUS_ATTEMPT": str(start.turn.attempt),
        "RMBUS_NODE": start.node,
    }
    if app.spec.work.ask.gang:
        if app not in peers:
            nodes = {each.index: each.node for each in app.results if each.attempt == start.turn.attempt}
            nodes |= {index: each.start.node for index, each in app.running.items()}
            peers[app] = ",".join(nodes.get(index, "") for index in range(app.size))[:_LONGEST_PEER_LIST]
        entry.variables |= {"RMBUS_RANK": str(start.index), "RMBUS_PEERS": peers[app]}
    return sum(map(len, entry.variables.values())) + 200
