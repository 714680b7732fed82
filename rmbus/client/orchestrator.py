"""Reporting an orchestrator's work, with the sequence numbers taken care of."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from msgspec.structs import replace

from rmbus.client.client import Client
from rmbus.client.follower import Follower
from rmbus.client.news import Told
from rmbus.failover import Unavailable
from rmbus.messages.events import WorkEntry
from rmbus.messages.fields import AllocationState
from rmbus.messages.replies import ReportReply
from rmbus.messages.reports import AllocationReport, OrchestratorState, WorkReport

_KEEP_ALIVE_SECONDS = 10


class Orchestrator:
    """Say what you want with `want`, `finish` and `mark`; send it with `report`; hear back through `updates`."""

    def __init__(self, client: Client, name: str, *, run: int | None = None) -> None:
        self.name: str = name
        self.follower: Follower = Follower(client)
        self._client = client
        self._run = time.time_ns() // 1_000_000 if run is None else run
        self._seq = 0
        self._work: dict[str, WorkReport] = {}
        self._allocations: dict[str, dict[str, AllocationReport]] = {}
        self._changed: set[str] = set()
        self._need_full = True
        self._reported_at = 0.0
        self._reporting = asyncio.Lock()

    def want(self, work: WorkReport) -> None:
        """Add work, or replace the work that has its id."""
        self._work[work.id] = work
        self._allocations.setdefault(work.id, {}).update((each.id, each) for each in work.allocations)
        self._changed.add(work.id)

    def finish(self, work_id: str) -> None:
        self._work.pop(work_id, None)
        self._allocations.pop(work_id, None)
        self._changed.add(work_id)

    def mark(self, work_id: str, allocation_id: str, state: AllocationState, investment: float | None = None) -> None:
        """Say what has become of a grant. One that has ended is replaced unless you lower `processes`."""
        if work_id in self._work:
            self._allocations[work_id][allocation_id] = AllocationReport(allocation_id, state, investment)
            self._changed.add(work_id)

    async def report(self) -> ReportReply:
        """Send what has changed. The reply's `refused` names any entries that were not accepted."""
        async with self._reporting:
            reply = await self._send()
            if reply.need_full and not reply.refused:
                reply = await self._send()
            return reply

    async def updates(self) -> AsyncGenerator[WorkEntry, None]:
        """This orchestrator's work as it changes. Each grant, eviction and ending comes once, takeovers or not.

        While you iterate, it reports what you change, and keeps the orchestrator from looking silent.
        """
        await self.report()
        told = Told()
        async with aclosing(aiter(self.follower)) as states:
            async for state in states:
                for entry in told.news_in(state, self.name):
                    for ending in entry.ended:
                        self._allocations.get(entry.id, {}).pop(ending.id, None)
                    yield entry
                heard = self.follower.picture.orchestrators.get(self.name)
                self._need_full |= heard is None or heard.need_full
                if self._changed or self._need_full or time.monotonic() - self._reported_at > _KEEP_ALIVE_SECONDS:
                    with suppress(Unavailable):
                        await self.report()

    async def _send(self) -> ReportReply:
        full, changed = self._need_full, self._changed
        ids = self._work if full else [work_id for work_id in self._work if work_id in changed]
        work = [replace(self._work[each], allocations=list(self._allocations[each].values())) for each in ids]
        finished = [work_id for work_id in changed if work_id not in self._work]
        self._seq += 1
        # Until a reply says otherwise, this report may have been lost.
        self._changed, self._need_full, self._reported_at = set(), True, time.monotonic()
        report = OrchestratorState(self.name, self._seq, self._run, full, work, finished)
        reply = await self._client.request(report, ReportReply)
        self._need_full = reply.need_full
        return reply
