"""The broker between nodes, users and the master."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

from rmbus.messages import names
from rmbus.messages.codec import Decoded
from rmbus.messages.fields import Message
from rmbus.messages.orders import Order
from tests.faults.head import USER

_PROBE_SECONDS = 0.5


@dataclass(eq=False)
class Input:
    message: Message
    sender: str = USER
    request_id: str | None = None
    on_reply: Callable | None = None
    taken_by: object = None


class Network:
    """Input stays queued until a master has committed its effects, so the next master may be given it again.

    Heartbeats and orders can also be lost, repeated and late. An order goes to every agent that has its node's name.
    """

    def __init__(self, world, random):
        self.loss = self.repetition = self.delay = 0
        self.queue = []
        self._world, self._random = world, random
        self._travelling = []
        self._numbers = count()
        self._probed_at = 0

    def request(self, message, sender=USER, on_reply=None):
        self.queue.append(Input(message, sender, f"r{next(self._numbers)}", on_reply))

    def send_heartbeat(self, machine, report):
        self._send(machine, lambda: self.queue.append(Input(report)))

    def deliver(self):
        due = [each for each in self._travelling if each[0] <= self._world.now]
        self._travelling = [each for each in self._travelling if each[0] > self._world.now]
        for _, arrive in due:
            arrive()

    def visit(self, head):
        master, now = head.master, head.now
        manager = master.manager
        for each in self.queue:
            if each.taken_by is not master:
                each.taken_by = master
                reply = manager.handle(Decoded(each.message), each.sender, each.request_id, now)
                master.hold((each, reply), awaited=each.on_reply is not None)
        if self._world.now >= self._probed_at + _PROBE_SECONDS:
            self._probed_at = self._world.now
            manager.hear_probe(names.AGENTS, now)
            manager.hear_probe(names.ADMIN, now)
        if manager.is_due(now):
            manager.plan(now)
        for _, error in manager.recorder.errors:
            raise error  # The master would only fail the app, and the traceback says more.

    def hear(self, committed):
        for each, reply in committed.held:
            if each in self.queue:
                self.queue.remove(each)
                if each.on_reply:
                    each.on_reply(reply)
        for order in committed.batch.orders:
            for machine in self._world.machines:
                if isinstance(order, Order) and machine.name == order.node:
                    self._send(machine, lambda to=machine, order=order: to.agent and to.agent.inbox.append(order))

    def _send(self, machine, arrive):
        chance = self._random.random
        if machine.is_cut_off:
            return
        if self.loss and chance() < self.loss:
            machine.note_outage()
        elif self.delay and chance() < self.delay:
            machine.note_outage(self._send_late(arrive))
        else:
            arrive()
        if self.repetition and chance() < self.repetition:
            self._send_late(arrive)

    def _send_late(self, arrive):
        seconds = 8 * self._random.random() ** 3
        self._travelling.append((self._world.now + seconds, arrive))
        return seconds
