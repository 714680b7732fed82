"""Output as it comes, until the work ends."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from contextlib import suppress
from typing import Any

from rmbus.client.output.attempts import list_attempts
from rmbus.client.output.nodes import NodeReader, Reading, share_of
from rmbus.client.output.sources import Part, Source, sources_of
from rmbus.failover import Unavailable
from rmbus.messages.apps import AppInfo, Attempt, AttemptsReply, QueryAttempts
from rmbus.messages.channels import READER_GONE_SECONDS, Stream

_REVIEW_SECONDS = 2
_ATTEND_SECONDS = READER_GONE_SECONDS / 6

OnChange = Callable[[AppInfo, list[Attempt]], object]  # It is given the app, and the attempts that are new.
Key = tuple[int, int, Stream]


class Following:
    """One task learns of attempts from the master, and one for each node reads. Each waits for the consumer.

    A node says when a stream is complete. Only for what a node can't say, such as that it is lost itself, does the
    master have to be asked how attempts ended.
    """

    def __init__(self, reading: Reading, task: int | None, attempt: int | None, on_change: OnChange | None) -> None:
        self._reading = reading
        self._task, self._attempt, self._on_change = task, attempt, on_change
        self._nodes: dict[str, tuple[NodeReader, dict[Key, Source]]] = {}
        self._unended: dict[tuple[int, int], tuple[int, list[Source]]] = {}  # With where it is listed, oldest first.
        self._next: int | None = None
        self._has_seen_attempt = False
        self._parts: list[Part] = []
        self._passed_on = asyncio.Event()  # It is replaced each time that the consumer is done with `_parts`.
        self._stirred = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    async def parts(self, changes: AsyncIterator[AppInfo]) -> AsyncGenerator[list[Part], None]:
        self._start(self._watch(changes))
        self._start(self._keep_reviewing())
        try:
            while len(self._tasks) > 1 or self._parts:  # The review alone never ends.
                await self._stirred.wait()
                self._stirred.clear()
                for task in [each for each in self._tasks if each.done()]:
                    self._tasks.remove(task)
                    task.result()
                if self._parts:
                    parts, passed_on = self._parts, self._passed_on
                    self._parts, self._passed_on = [], asyncio.Event()
                    yield parts
                    passed_on.set()
                if self._has_seen_attempt and self._task is not None and not (self._nodes or self._parts):
                    return
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(lambda _: self._stirred.set())

    async def _watch(self, changes: AsyncIterator[AppInfo]) -> None:
        async for app in changes:
            fresh = await self._learn(app.attempts)
            if self._on_change:
                self._on_change(app, fresh)
        for _, sources in self._unended.values():
            self._note_end(sources)

    async def _learn(self, total: int) -> list[Attempt]:
        reading, fresh = self._reading, []
        while (start := self._next or 0) < total:
            with suppress(Unavailable):
                if self._next is None:
                    attempts, self._next = await list_attempts(reading.client, reading.app_id, self._task)
                else:
                    page = await self._page(start)
                    attempts, self._next = page.attempts, page.next
                for number, attempt in enumerate(attempts, self._next - len(attempts)):
                    self._add(attempt, max(number, 0) if self._task is None else start)
                fresh += attempts
        return fresh

    def _add(self, attempt: Attempt, listed_at: int) -> None:
        if self._attempt not in (None, attempt.attempt):
            return
        self._has_seen_attempt = self._attempt is not None
        sources = sources_of(attempt)
        if attempt.cause is None:
            self._unended[attempt.task, attempt.attempt] = listed_at, sources
        if attempt.node not in self._nodes:
            self._nodes[attempt.node] = NodeReader(self._reading, attempt.node), {}
            self._start(self._read_node(attempt.node))
        reader, own = self._nodes[attempt.node]
        own.update((each.key, each) for each in sources)
        reader.stir()

    async def _read_node(self, node: str) -> None:
        reader, own = self._nodes[node]
        while own:
            # Those that are served go to the back, so that no task's flood keeps another's line waiting.
            for source in (served := await reader.read(self._in_turn(own), share_of(len(self._nodes)))):
                self._parts += source.pass_on()
                own.pop(source.key, None)
                if not source.is_done:
                    own[source.key] = source
            if served and self._parts:
                await self._wait_for_consumer(reader, next(iter(own.values()), served[0]))
        del self._nodes[node]

    @staticmethod
    def _in_turn(own: dict[Key, Source]) -> list[Source]:
        """Only so many fit in a read. If those were all silent, the ended ones would never be reached."""
        return sorted(own.values(), key=lambda each: not each.has_ended)

    async def _wait_for_consumer(self, reader: NodeReader, source: Source) -> None:
        passed_on = self._passed_on
        self._stirred.set()
        while not passed_on.is_set():
            try:
                async with asyncio.timeout(_ATTEND_SECONDS):
                    await passed_on.wait()
            except TimeoutError:
                if self._reading.attending:
                    await reader.keep_attending(source)

    async def _keep_reviewing(self) -> None:
        while True:
            await asyncio.sleep(_REVIEW_SECONDS)
            with suppress(Unavailable):
                await self._review()

    async def _review(self) -> None:
        """Find out which of the attempts that are still being read have ended."""
        self._unended = {key: each for key, each in self._unended.items() if not all(s.is_done for s in each[1])}
        covered = 0
        for listed_at in [listed_at for listed_at, _ in self._unended.values()]:
            if listed_at >= covered:
                page = await self._page(listed_at)
                covered = page.next
                for attempt in page.attempts:
                    if attempt.cause and (known := self._unended.pop((attempt.task, attempt.attempt), None)):
                        self._note_end(known[1], attempt)

    def _note_end(self, sources: list[Source], attempt: Attempt | None = None) -> None:
        for source in sources:
            source.has_ended, source.attempt = True, attempt or source.attempt
            if not source.is_done:
                self._nodes[source.attempt.node][0].stir()

    async def _page(self, start: int) -> AttemptsReply:
        return await self._reading.client.request(QueryAttempts(self._reading.app_id, start, self._task), AttemptsReply)
