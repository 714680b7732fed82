"""Agents, an orchestrator and an admin that never stop, and that note all that was acknowledged to them."""

import asyncio
import uuid
from collections import deque
from itertools import count

from rmbus.client import Client, Orchestrator, Work
from rmbus.failover import Unavailable
from rmbus.messages.replies import HeartbeatReply, ReconfigureReply, ReportReply, VaryReply
from rmbus.messages.reports import NodeMetrics, OrchestratorState
from rmbus.messages.requests import Reconfigure, VaryOff, VaryOn

NODES = [f"n{number}" for number in range(16)]
_LIVE_JOBS = 12


async def insist(call):
    while True:
        try:
            return await call()
        except Unavailable:
            await asyncio.sleep(0.1)


class Load:
    def __init__(self, urls, config, random):
        self.acknowledged = 0
        self.offline, self.weight = set(), 100
        self.marks = deque()  # Work that asks for nothing. It is reported once only, so a loss never heals.
        self.heard_grants = set()
        self.changing = asyncio.Lock()
        self._commands = deque(maxlen=20)
        self._given_up, self._retired_marks = set(), []
        self._urls, self._config, self._random = urls, config, random

    async def run(self):
        async with asyncio.TaskGroup() as tasks:
            for part in (self._beat, self._orchestrate, self._administer):
                # Each starts on another broker node, if it wins the race.
                tasks.create_task(self._with_client(part, self._random.sample(self._urls, len(self._urls))))

    def may_end(self, work, allocation):
        return work in self._given_up or allocation in self._given_up

    def retire_marks(self, keep=200):
        while len(self.marks) > keep:
            self._retired_marks.append(self.marks.popleft())

    async def repeat_old_commands(self, client):
        """Newest first, so that they would leave another state behind if they took effect again."""
        for command, request_id, reply in reversed(self._commands):
            assert await self._send(client, command, type(reply), request_id) == reply

    async def _with_client(self, part, urls):
        async with Client(urls) as client:
            await part(client)

    async def _send(self, client, message, expected, request_id=None):
        return await insist(lambda: client.request(message, expected, request_id))

    async def _beat(self, client):
        while True:
            beats = (NodeMetrics(name, {"memory_mb": 65536}) for name in NODES)
            await asyncio.gather(*(self._send(client, beat, HeartbeatReply) for beat in beats))
            await asyncio.sleep(1)

    async def _orchestrate(self, client):
        orchestrator = Orchestrator(client, "main")
        await insist(orchestrator.report)
        await asyncio.gather(self._churn(orchestrator), insist(lambda: self._obey(orchestrator)))

    async def _churn(self, orchestrator):
        random, live = self._random, deque()
        for number in count():
            live.append(f"job{number}")
            size = {"memory_mb": random.choice((4096, 8192, 16384))}
            orchestrator.want(Work(live[-1], f"user{random.randrange(4)}", size, random.randint(1, 20), nodes=NODES))
            if len(live) > _LIVE_JOBS:
                self._given_up.add(live[0])
                orchestrator.finish(live.popleft())
            await insist(orchestrator.report)
            await asyncio.sleep(0.2)

    async def _obey(self, orchestrator):
        async for work in orchestrator.updates():
            for grant in work.granted:
                assert grant.id not in self.heard_grants, f"the orchestrator heard of {grant} twice"
                self.heard_grants.add(grant.id)
            for eviction in work.evicting:
                self._given_up.add(eviction.id)
                orchestrator.mark(work.id, eviction.id, "ended")

    async def _administer(self, client):
        await self._send(client, OrchestratorState("marks", 0, work=[]), ReportReply)
        for seq in count(1):
            async with self.changing:
                await self._mark(client, seq)
                await self._command(client)
                self.acknowledged += 2
            await asyncio.sleep(0.05)

    async def _mark(self, client, seq):
        mark = Work(f"mark{seq}", "marker", {"memory_mb": 1}, processes=0)
        retired, self._retired_marks = self._retired_marks, []
        report = OrchestratorState("marks", seq, full=False, work=[mark], finished=retired)
        assert not (await self._send(client, report, ReportReply)).need_full, f"the report before {seq} was lost"
        self.marks.append(mark.id)

    async def _command(self, client):
        node, request_id = self._random.choice(NODES[:4]), uuid.uuid4().hex
        if self._random.random() < 0.1:
            self.weight += 1
            command, expected = Reconfigure(f"{self._config}[classes.normal]\nweight = {self.weight}"), ReconfigureReply
        else:
            command, expected = (VaryOn if node in self.offline else VaryOff)([node]), VaryReply
        reply = await self._send(client, command, expected, request_id)
        if expected is VaryReply and reply.ok:
            self.offline ^= {node}
        self._commands.append((command, request_id, reply))
