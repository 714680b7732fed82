"""Telling nodes what to run, and hearing what became of it."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count

from rmbus.cluster.facts import Advanced, AgentId, Runner
from rmbus.manager.apps.endings import end_task, lose_tasks
from rmbus.manager.apps.fates import Elsewhere
from rmbus.manager.apps.signals import add_signals
from rmbus.manager.launches import Launches
from rmbus.manager.recorder import Recorder
from rmbus.messages.orders import Order, RunnerReport, TaskOrder

UNHEEDED_SECONDS = 10
_RESEND_AFTER = 0.5
_LAUNCH_BYTES_IN_ORDER = 2**20
_BYTES_IN_BATCH = 4 * 2**20  # The other nodes get their orders with the next batch.
_BYTES_OF_ENTRY = 1000  # More than it has, as an entry takes as long to make as that many bytes take to send.


@dataclass(slots=True)
class _Exchange:
    """What has passed between this master and one node."""

    report_seq: int = -1
    order_seq: int = 0
    ordered_at: float = 0
    obeyed: int = 0
    owed_since: float = 0  # When it was sent the first order after the last one that it obeyed.
    stalled_at: float | None = None  # The master's hearing when a later report first showed no progress.
    launched_in: dict[str, int] = field(default_factory=dict)  # The first order that could start each task.
    reported: set[str] = field(default_factory=set)
    owes_launches: bool = False


class Dispatch:
    def __init__(self, recorder: Recorder, term: int, elsewhere: Elsewhere) -> None:
        self._recorder = recorder
        self._cluster = recorder.cluster
        self._term = term
        self._elsewhere = elsewhere
        self._seqs = count(1)
        self._exchanges: defaultdict[str, _Exchange] = defaultdict(_Exchange)
        # The run and the agent of a refused supervisor that still has tasks, by its node's name.
        self._disowned: dict[str, tuple[int, AgentId | None]] = {}
        recorder.touched_nodes.update(dict.fromkeys(self._cluster.apps.on_node))

    def forget(self, node: str) -> None:
        self._exchanges.pop(node, None)

    def disown(self, node: str, report: RunnerReport | None, agent: AgentId | None) -> None:
        """Have a supervisor that has lost its name end its tasks, which have been requeued."""
        if report and report.tasks:
            self._disowned[node] = report.run, agent
            self._recorder.touched_nodes[node] = None

    def is_stale(self, node: str, report: RunnerReport) -> bool:
        return node in self._exchanges and report.seq <= self._exchanges[node].report_seq

    def is_unheeded(self, node: str, report: RunnerReport) -> bool:
        """Whether the node has gone on reporting for long, and obeyed none of the orders that were sent meanwhile."""
        exchange, hearing, obeyed = self._exchanges[node], self._recorder.readings.agents, self._obeyed(report)
        if obeyed != exchange.obeyed or obeyed >= exchange.order_seq:
            exchange.obeyed, exchange.owed_since, exchange.stalled_at = obeyed, exchange.ordered_at, None
        # A report that has waited in a backlog may be older than the order.
        elif exchange.stalled_at is None and (hearing.heard_up_to or 0) > exchange.owed_since:
            exchange.stalled_at = hearing.seconds
        return exchange.stalled_at is not None and hearing.seconds - exchange.stalled_at >= UNHEEDED_SECONDS

    def hear(self, node: str, report: RunnerReport, now: float, *, is_last: bool) -> None:
        """An agent's last report lists all that it has passed on, so no other task can start there."""
        recorder, exchange, obeyed = self._recorder, self._exchanges[node], self._obeyed(report)
        exchange.report_seq, exchange.reported = report.seq, {each.id for each in report.tasks}
        tasks = self._cluster.apps.on_node.get(node, {})
        for each in report.tasks:
            if (task := tasks.get(each.id)) and each.cause:
                if (each.cause, each.exit_code) == ("exited", 0):
                    recorder.readings.cleared_at[node] = now
                with recorder.containing_errors(task.app):
                    end_task(recorder, task, each, self._elsewhere, now)
            elif task and self._cluster.allocations[task.start.allocation].state != "running":
                recorder.record(Advanced(task.start.allocation, "running"))
        unreported = [task for task in tasks.values() if task.id not in exchange.reported]
        if is_last:
            lose_tasks(recorder, unreported, "agent_stopped", now)
        else:
            # A task that is missing is gone only if the node has obeyed the order that started it.
            missing = (task for task in unreported if exchange.launched_in.get(task.id, obeyed + 1) <= obeyed)
            lose_tasks(recorder, missing, "missing", now)
        if obeyed < exchange.order_seq:
            needs_order = now - exchange.ordered_at >= _RESEND_AFTER
        else:
            needs_order = exchange.owes_launches or exchange.reported != tasks.keys()
        if needs_order:
            recorder.touched_nodes[node] = None

    def orders(self, now: float) -> list[Order]:
        touched, launches = self._recorder.touched_nodes, Launches(self._recorder, now)
        orders = [self._new_order(node, run, agent) for node, (run, agent) in self._disowned.items()]
        self._disowned.clear()
        entries = 0
        for name in list(touched):
            if launches.size + entries * _BYTES_OF_ENTRY > _BYTES_IN_BATCH:
                break
            del touched[name]
            if (node := self._cluster.nodes.get(name)) and node.spec.runner:
                orders.append(self._order(name, node.spec.runner, launches, now))
                entries += len(orders[-1].tasks)
        return orders

    def _obeyed(self, report: RunnerReport) -> int:
        return report.obeyed[1] if report.obeyed[0] == self._term else 0

    def _new_order(self, node: str, run: int, agent: AgentId | None) -> Order:
        prefix = f"application_{last.epoch}_" if (last := self._cluster.apps.last_id) else ""
        return Order(
            node, run, self._term, next(self._seqs), [], {}, id_prefix=prefix, agent=agent.key if agent else ""
        )

    def _order(self, node: str, runner: Runner, launches: Launches, now: float) -> Order:
        exchange = self._exchanges[node]
        order = self._new_order(node, runner.run, self._cluster.nodes[node].spec.agent)
        if exchange.obeyed >= exchange.order_seq:
            exchange.owed_since = now
        exchange.order_seq, exchange.ordered_at, exchange.owes_launches = order.seq, now, False
        tasks, full_at = self._cluster.apps.on_node.get(node, {}), launches.size + _LAUNCH_BYTES_IN_ORDER
        exchange.launched_in = {task_id: seq for task_id, seq in exchange.launched_in.items() if task_id in tasks}
        for task in tasks.values():
            size = task.start.size
            entry = TaskOrder(task.id, bool(task.stopping), None, size.memory_mb, size.millicpu / 1000)
            add_signals(entry, task, self._cluster)
            order.tasks.append(entry)
            if task.id not in exchange.reported and launches.size >= full_at:
                exchange.owes_launches = True
                continue
            if task.id not in exchange.reported:
                with self._recorder.containing_errors(task.app):
                    launches.add(order, entry, task, runner)
            exchange.launched_in.setdefault(task.id, order.seq)
        return order
