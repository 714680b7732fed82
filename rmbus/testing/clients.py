"""The Python API on a kit, so that real programs run on it unchanged. Waiting lets virtual time pass."""

import asyncio
from collections.abc import AsyncGenerator

from rmbus.client.client import Client, Expected, RequestFailed
from rmbus.client.follower import Follower
from rmbus.messages.events import State
from rmbus.messages.fields import Message
from rmbus.testing.cluster import VirtualCluster
from rmbus.testing.head import PROBE_SECONDS, VirtualHead

PATIENCE = 1800  # Virtual seconds in which nothing changes.
_TURNS = 20  # Of the event loop, for the program to act in before time moves.


async def _idle(kit: VirtualCluster, head: VirtualHead) -> None:
    before = len(head.journal)
    for _ in range(_TURNS):
        await asyncio.sleep(0)
    if len(head.journal) == before:
        kit.advance(PROBE_SECONDS)
    last_change = next(
        (state.time.timestamp() for state in reversed(head.states) if state.work and not state.full), kit.now
    )
    if kit.now - last_change > PATIENCE:
        reasons = [f"{work.id}: {work.reason.message}" for work in kit.picture.work.values() if work.reason]
        raise AssertionError(f"nothing has changed for {PATIENCE} s. {' '.join(reasons) or 'No work is waiting.'}")


class KitClient(Client):
    def __init__(self, kit: VirtualCluster, head: VirtualHead, user: str) -> None:
        super().__init__("amqp://kit.invalid/")  # It never connects.
        self._kit, self._head, self._user = kit, head, user

    async def request(self, message: Message, expected: type[Expected], request_id: str | None = None) -> Expected:
        await asyncio.sleep(0)
        reply, term, ticket = None, None, object()
        while reply is None:
            if term != self._head.term:  # As a real client does, it asks a new master again.
                term, reply = self._head.term, self._kit.send(message, self._user, ticket)
            elif (reply := self._head.late_replies.pop(ticket, None)) is None:
                await _idle(self._kit, self._head)
        if not isinstance(reply, expected):
            raise RequestFailed(reply)
        return reply


class KitFollower(Follower):
    def __init__(self, client: Client, kit: VirtualCluster, head: VirtualHead) -> None:
        super().__init__(client)
        self._kit, self._head = kit, head

    async def __aiter__(self) -> AsyncGenerator[State, None]:
        head = self._head
        place = len(head.states) + len(head.commit(full=True).states) - 1
        while True:
            if place == len(head.states):
                await _idle(self._kit, head)
                head.commit(idle_delta=True)
            place += 1
            if state := self.picture.apply(head.states[place - 1]):
                yield state
