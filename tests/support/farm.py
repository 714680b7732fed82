"""A desk with agents that exist only as messages."""

from collections import Counter

from rmbus.messages.codec import encode
from rmbus.messages.orders import Order
from rmbus.messages.reports import NodeMetrics
from rmbus.testing.nodes import VirtualNode
from tests.support.desk import Desk

TIMING = "[timing]\ninit_stability = 0\n"


class Farm(Desk):
    def __init__(self, config=TIMING, nodes=2, cpu=2, **capacity):
        self.nodes = {}
        super().__init__(config)
        for number in range(1, nodes + 1):
            self.add_agent(f"n{number}", {"memory_mb": 8192, "cpu": cpu, **capacity})

    def add_agent(self, name, capacity, features=(), **more):
        self.nodes[name] = VirtualNode(NodeMetrics(name, capacity, **more), features=features)
        return self.beat(self.nodes[name])

    @property
    def starts(self):
        return sum((node.starts for node in self.nodes.values()), Counter())

    def beat(self, node):
        return self.receive("rmbus.agents", encode(node.heartbeat()), "head", None, None)

    def deliver(self):
        """Nodes obey their orders and report, until there are no more."""
        while self.orders:
            order = self.orders.pop(0)
            node = self.nodes.get(order.node)
            if node and isinstance(order, Order) and not node.silent:
                node.obey(order)
                self.beat(node)

    def submit(self, user="alice", **fields):
        reply = self.ask("submit", sender=user, **{"command": ["true"]} | fields)
        assert reply.ok, reply.message
        self.deliver()
        return reply.id

    def reserve(self, user="alice", **fields):
        return self.submit(user, kind="reservation", command=[], **fields)

    def change(self, kind, /, sender="alice", **fields):
        reply = self.ask(kind, sender=sender, **fields)
        self.deliver()
        return reply

    def running(self, app=""):
        """The node of each task that runs, by `index.attempt` if an app is given."""
        live = {task: node for node in self.nodes.values() for task in node.running()}
        return {task.removeprefix(app + "."): node for task, node in live.items() if task.startswith(app)}

    def end(self, app, task, exit_code=0, cause="exited"):
        node = self.running(app)[task]
        node.end(f"{app}.{task}", exit_code, cause)
        self.beat(node)
        self.deliver()

    def finish_stopping(self):
        for node in self.nodes.values():
            node.finish_stopping()
            if not node.silent:
                self.beat(node)
        self.deliver()

    def live_through(self, seconds):
        for _ in range(seconds):
            self.wait(1)
            for node in self.nodes.values():
                if not node.silent:
                    self.beat(node)
            self.deliver()

    def app(self, app_id, sender="head"):
        return self.ask("query_app", sender=sender, id=app_id).app
