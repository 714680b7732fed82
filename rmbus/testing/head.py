"""A head with a list for its journal."""

import msgspec

from rmbus.client.picture import Picture
from rmbus.cluster.cluster import Cluster, Fact
from rmbus.cluster.facts import Configured
from rmbus.journal.packing import decode_facts, encode_facts
from rmbus.manager.manager import Batch, Manager
from rmbus.manager.recorder import Notice
from rmbus.messages import codec, names
from rmbus.messages.events import State
from rmbus.messages.orders import LogOrder, Order
from rmbus.messages.parts import encode_parts
from rmbus.messages.replies import Refused, Reply
from rmbus.sim.driver import NoHost

HEAD_USER = "head"
PROBE_SECONDS = 0.5


class VirtualHead:
    """Messages and states pass through their encodings, as they would on the wire."""

    cluster: Cluster
    manager: Manager

    def __init__(self, config: str) -> None:
        self.now, self.term = 1_800_000_000.0, 0
        self.journal: list[Fact] = [Configured(config)]
        self.notices: list[Notice] = []
        self.states: list[State] = []
        self.orders: list[Order | LogOrder] = []
        self.late_replies: dict[object, Reply] = {}
        self.picture = Picture()
        self.take_over()

    def take_over(self, *, from_snapshot: bool = False) -> None:
        """Start a new master on nothing but what was journaled."""
        if from_snapshot:
            self.journal = list(self.cluster.as_facts())
        self.cluster = Cluster()
        for fact in decode_facts(encode_facts(self.journal)):
            self.cluster.apply(fact)
        self.term += 1
        self.manager = Manager(self.cluster, self.term, HEAD_USER, NoHost())
        self.commit(full=True)

    def receive(
        self, queue: str, body: bytes, sender: str | None, request_id: str | None, ticket: object
    ) -> Reply | None:
        """None means that the reply will turn up in `late_replies`, under the ticket."""
        try:
            reply = self.manager.receive(codec.decode(queue, body), sender, request_id, self.now, ticket)
        except Refused as refusal:
            return refusal.reply()
        self.commit()
        return reply or self.late_replies.pop(ticket, None)

    def commit(self, *, full: bool = False, idle_delta: bool = False) -> Batch:
        while self.manager.is_due(self.now):
            self.manager.plan(self.now)
        batch = self.manager.take_batch(self.now, always_delta=idle_delta, full=full)
        while self.manager.recorder.feed.is_building_full_state:
            batch.states.extend(self.manager.take_batch(self.now).states)
        self.journal += batch.facts
        self.notices += batch.notices
        self.states += batch.states
        self.orders += batch.orders
        self.late_replies.update(batch.late_replies)
        for body in (body for state in batch.states for body in encode_parts(state)):
            self.picture.apply(msgspec.json.decode(body, type=State))
        return batch

    def wait(self, seconds: float) -> None:
        """Time passes, and probes come back."""
        for _ in range(round(seconds / PROBE_SECONDS)):
            self.now += PROBE_SECONDS
            for queue in names.INPUT_QUEUES:
                self.manager.hear_probe(queue, self.now)
            self.commit()
