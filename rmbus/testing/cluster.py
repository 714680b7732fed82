"""A head and its nodes, on a virtual clock."""

from collections.abc import Callable

from rmbus.client.client import Expected, RequestFailed
from rmbus.client.picture import Picture
from rmbus.messages import apps, codec
from rmbus.messages.fields import Amounts, Message
from rmbus.messages.orders import Launch, Order
from rmbus.messages.replies import HeartbeatReply, Reply
from rmbus.messages.reports import NodeMetrics
from rmbus.testing.head import HEAD_USER, PROBE_SECONDS, VirtualHead
from rmbus.testing.nodes import VirtualNode


class VirtualCluster:
    """What a `Kit` is made of, and all that its masters and clients need of it."""

    def __init__(self, config: str = "") -> None:
        self.exit_code_of: Callable[[Launch], int | None] = lambda _: None
        self._head = VirtualHead(config)
        self._nodes: dict[str, VirtualNode] = {}
        self._beat_at = self._head.now
        while not self._head.cluster.open:
            self._head.wait(1)

    @property
    def now(self) -> float:
        return self._head.now

    @property
    def picture(self) -> Picture:
        """The cluster as the state stream shows it."""
        return self._head.picture

    def add_node(
        self,
        name: str,
        capacity: Amounts | None = None,
        *,
        rack: str | None = None,
        labels: dict[str, str] | None = None,
    ) -> None:
        self._nodes[name] = VirtualNode(
            NodeMetrics(name, capacity or {"memory_mb": 8192, "cpu": 8}, labels=labels or {}, rack=rack)
        )
        self.heartbeat(name)

    def heartbeat(self, name: str) -> None:
        """This also brings a lost node back."""
        self._nodes[name].silent = False
        self.request(self._nodes[name].heartbeat(), HeartbeatReply)

    def lose_node(self, name: str) -> None:
        """It falls silent, and time passes until its allocations have been given up. Live masters stay live."""
        self._nodes[name].silent = True
        node = self._head.cluster.nodes[name]
        while not node.lost or node.allocations:
            for app in self._head.cluster.apps.with_masters:
                self._head.manager.attempts.hear(app, self.now)
            self.advance(1)

    def end_task(self, app: str, task: int, exit_code: int = 0) -> None:
        """A managed master is task 0 of its app."""
        node, task_id = self._find_task(app, task)
        node.end(task_id, exit_code)
        self.heartbeat(node.name)

    def variables_of(self, app: str, task: int) -> dict[str, str]:
        """The environment that a running task was given."""
        node, task_id = self._find_task(app, task)
        return node.launches[task_id].environment | node.entries[task_id].variables

    def advance(self, seconds: float) -> None:
        for _ in range(round(seconds / PROBE_SECONDS)):
            self._head.wait(PROBE_SECONDS)
            if self.now - self._beat_at >= self._head.cluster.config.timing.heartbeat:
                self._beat_at = self.now
                for name in [name for name, node in self._nodes.items() if not node.silent]:
                    self.heartbeat(name)
            self._deliver_orders()

    def restart_head(self, *, from_snapshot: bool = False) -> None:
        """A new master takes over, knowing only what was journaled."""
        self._head.take_over(from_snapshot=from_snapshot)
        self._deliver_orders()

    def app(self, app_id: str) -> apps.AppInfo:
        return self.request(apps.QueryApp(app_id), apps.AppReply).app

    def request(self, message: Message, expected: type[Expected], user: str | None = HEAD_USER) -> Expected:
        """Send any message, and let time pass until it is answered. Raises RequestFailed."""
        ticket = object()
        reply = self.send(message, user, ticket)
        while reply is None:
            self.advance(PROBE_SECONDS)
            reply = self._head.late_replies.pop(ticket, None)
        if not (reply.ok and isinstance(reply, expected)):
            raise RequestFailed(reply)
        return reply

    def send(self, message: Message, user: str | None, ticket: object) -> Reply | None:
        reply = self._head.receive(codec.QUEUE_OF[type(message)], codec.encode(message), user, None, ticket)
        self._deliver_orders()
        return reply or self._head.late_replies.pop(ticket, None)

    def _find_task(self, app: str, task: int) -> tuple[VirtualNode, str]:
        for node in self._nodes.values():
            for task_id in node.running():
                if task_id.startswith(f"{app}.{task}.") and not node.silent:
                    return node, task_id
        raise AssertionError(f"task {task} of {app} is not running")

    def _deliver_orders(self) -> None:
        while self._head.orders:
            order = self._head.orders.pop(0)
            node = self._nodes.get(order.node)
            if node and isinstance(order, Order) and not node.silent:
                node.obey(order)
                node.finish_stopping()
                for task in node.running():
                    is_master = "RMBUS_MASTER_TOKEN" in node.entries[task].variables
                    if not is_master and (code := self.exit_code_of(node.launches[task])) is not None:
                        node.end(task, code)
                self._head.receive(codec.QUEUE_OF[NodeMetrics], codec.encode(node.heartbeat()), HEAD_USER, None, None)
