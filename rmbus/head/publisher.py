"""All that a head writes on its trusted connection: the journal, states, system events and probes."""

import asyncio

from rmbus.bus.link import Link, Properties
from rmbus.bus.outlet import Outlet
from rmbus.messages import names
from rmbus.messages.codec import JSON, encode
from rmbus.messages.events import State, SystemEvent
from rmbus.messages.orders import LogOrder, Order
from rmbus.messages.parts import cut_into_parts, encode_part
from rmbus.messages.reports import HEARTBEAT_LIFE_MS

PROBE = "rmbus.probe"
_PROBE_LIFE_MS = 600_000


class Publisher:
    def __init__(self, user: str, journal: Outlet, states: Outlet, events: Outlet) -> None:
        self._user = user
        self._journal, self._states, self._events = self.outlets = journal, states, events
        self._unsent_states: asyncio.Queue[State] = asyncio.Queue()

    @staticmethod
    async def open(link: Link) -> "Publisher":
        # Reading back confirms a record, and a lost state leaves a gap that heals. A lost event would go unnoticed.
        outlets = [Outlet(link, await link.channel(confirms=confirms)) for confirms in (False, False, True)]
        return Publisher(link.address.user, *outlets)

    def journal(self, body: bytes) -> None:
        self._journal.send("", names.JOURNAL, body, Properties(user_id=self._user, message_id="-"))

    def state(self, state: State) -> None:
        self._unsent_states.put_nowait(state)

    async def pump_states(self) -> None:
        """Run this as a task. It encodes a large state part by part, and lets other tasks run in between."""
        while True:
            state, parts = await self._unsent_states.get(), list[State]()
            for part in cut_into_parts(state):
                if parts:
                    await asyncio.sleep(0)
                parts.append(part)
            key = "state.full" if state.full else "state.delta"
            for number, part in enumerate(parts, 1):
                if number > 1:
                    await self._states.flush()  # Orders share this outlet, and so wait for one part at most.
                properties = self._json(f"{key} {state.term} {state.seq} {number}")
                self._states.send(names.EVENTS_EXCHANGE, key, encode_part(part, number, len(parts)), properties)
            self._unsent_states.task_done()

    def order(self, order: Order | LogOrder, cluster: str) -> None:
        if isinstance(order, Order):
            order.cluster = cluster
        properties = Properties(content_type=JSON, user_id=self._user, message_id="-")
        self._states.send(names.ORDERS_EXCHANGE, order.node, encode(order), properties)

    def event(self, event: SystemEvent) -> None:
        self._events.send(names.EVENTS_EXCHANGE, f"system.{event.event}", encode(event), self._json(None))

    def probe(self, queue: str, term: int, now: float) -> None:
        # A probe that outlasted the heartbeats around it would make their nodes seem silent.
        life = HEARTBEAT_LIFE_MS // 2 if queue == names.AGENTS else _PROBE_LIFE_MS
        properties = Properties(user_id=self._user, message_type=PROBE, expiration=str(life))
        self._states.send(names.INPUT_EXCHANGE, queue, f"{term} {now}".encode(), properties)

    async def flush(self) -> None:
        await self._unsent_states.join()
        await asyncio.gather(*(outlet.flush() for outlet in self.outlets))

    def _json(self, message_id: str | None) -> Properties:
        return Properties(content_type=JSON, delivery_mode=2, user_id=self._user, message_id=message_id)


def full_state_in(message_id: str | None) -> tuple[int, int] | None:
    """The term and seq of the full state that a message begins. Its id says so, which saves parsing it."""
    match (message_id or "").split():
        case ["state.full", term, seq, "1"] if term.isdecimal() and seq.isdecimal():
            return int(term), int(seq)
    return None


def probe_in(body: bytes) -> tuple[int, float] | None:
    try:
        term, sent = body.split()
        return int(term), float(sent)
    except ValueError:
        return None
