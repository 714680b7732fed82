"""Heads under load, and the verdict on them after each fault."""

import asyncio
import time
from collections import defaultdict
from itertools import cycle
from random import Random

import pika

from rmbus.client import Client
from rmbus.messages.replies import StateReply
from rmbus.messages.requests import QueryState
from tests.chaos.checker import Checker
from tests.chaos.history import check_history
from tests.chaos.load import NODES, Load, insist
from tests.chaos.submitted import SubmittedWork
from tests.support.processes import HeadProcess

_RECOVERY_SECONDS = 180
_LOST_AFTER, _LOST_GRACE = 30, 2


class Arena:
    def __init__(self, nodes, folder, seed, *, heads=3, lease=2, agents=3):
        self.nodes, self.lease, self.random = nodes, lease, Random(seed)
        self.next_node = cycle(nodes).__next__
        self.urls = [node.url("head") for node in nodes]
        config = f'[timing]\nlease = "{lease}s"\ninit_stability = 0\n'
        config += f'heartbeat = "1s"\nnode_stability = {_LOST_AFTER}\nlost_grace = "{_LOST_GRACE}s"\n'
        self.seconds_to_requeue = _LOST_AFTER + _LOST_GRACE
        self.heads = {f"h{n}": HeadProcess(self.urls, folder, f"h{n}", config) for n in range(1, heads + 1)}
        self.load = Load(self.urls, config, Random(seed))
        self.checker = Checker(self.load.may_end, NODES)
        self.submitted = SubmittedWork(self.urls, folder, agents)
        self.client = Client(self.urls)
        self.outages = defaultdict(list)

    async def endure(self, faults, report=print):
        """Raises if a promise is broken. Each fault returns the seconds until changes were acknowledged again."""
        try:
            async with self.client, asyncio.TaskGroup() as tasks:
                await insist(self.client.heads)
                loading = tasks.create_task(self.load.run())
                submitting = tasks.create_task(self.submitted.run())
                await self._settle()
                for number, fault in enumerate(faults, 1):
                    await asyncio.sleep(self.random.random() / 2)
                    async with asyncio.timeout(_RECOVERY_SECONDS):
                        self.outages[fault.__name__].append(seconds := await fault(self))
                        await self._settle()
                    report(f"{number:>3} {fault.__name__:<20} working after {seconds:4.1f} s")
                loading.cancel()
                await self.submitted.finish(submitting)
                await check_history(self.heads.values(), self.client, self.submitted.checker, self.submitted.releases)
        finally:
            await self.submitted.close()
            for head in self.heads.values():
                head.kill()

    async def master(self):
        return self.heads[(await insist(self.client.heads)).master]

    async def progress(self):
        """Wait for a change that was asked for after this call. Returns the seconds that it took."""
        started, before = time.monotonic(), self.load.acknowledged
        while self.load.acknowledged < before + 4:
            for head in self.heads.values():
                assert head.popen.poll() in (None, -9), f"{head.name} stopped:\n{head.log[-2000:]}"
            await asyncio.sleep(0.02)
        return time.monotonic() - started

    async def read_stream(self):
        full = await insist(lambda: self.client.request(QueryState(fresh=True), StateReply))
        while self.checker.position < (full.term, full.seq):
            try:
                await asyncio.to_thread(self.checker.read, self.random.choice(self.urls), (full.term, full.seq))
            except pika.exceptions.AMQPError:
                await asyncio.sleep(0.5)  # That node is still joining the others.

    async def _settle(self):
        await asyncio.gather(*(asyncio.to_thread(head.wait_until_ready, 120) for head in self.heads.values()))
        await self.progress()
        await self.submitted.journal.catch_up()
        load, checker = self.load, self.checker
        async with load.changing:
            await load.repeat_old_commands(self.client)
            await self.read_stream()
            assert set(load.marks) <= checker.work, f"acknowledged work was lost: {set(load.marks) - checker.work}"
            assert {name for name, node in checker.nodes.items() if node["status"] == "offline"} == load.offline
            assert (await insist(self.client.load)).classes[0].weight == load.weight
            load.retire_marks()
        for head in self.heads.values():
            assert head.metric("rmbus_errors_total") == 0, head.log[-4000:]
