"""The three ways into running work: feeding its tasks, attaching to its terminal, and `exec`."""

import asyncio
import os
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Container, Sequence
from contextlib import asynccontextmanager, suppress

from rmbus.client.channel import Channels
from rmbus.client.client import Client
from rmbus.client.output.attempts import list_attempts
from rmbus.client.sessions.console import Console
from rmbus.client.sessions.helpers import Helpers
from rmbus.client.sessions.input import Input, Source
from rmbus.client.sessions.node_channel import NodeChannel, conflict
from rmbus.client.sessions.viewer import Viewer
from rmbus.failover import Unavailable
from rmbus.messages.apps import AppInfo, Attempt, check_program
from rmbus.messages.sessions import Exec

_PARTING_SECONDS = 1


class Entrance:
    """Input and output have a channel each, so that neither waits for the other."""

    def __init__(self, client: Client, app_id: str) -> None:
        self._client, self._app_id = client, app_id
        self._inward = Channels(client, app_id, interactive=True)
        self._outward = Channels(client, app_id, interactive=True)

    async def feed(self, changes: AsyncIterator[AppInfo], source: Source, tasks: Container[int] | None) -> None:
        stdin = Input(source)

        async def feed_each_attempt() -> None:
            async for attempts in self._starts(changes):
                by_node: defaultdict[str, list[str]] = defaultdict(list)
                for each in attempts:
                    if tasks is None or each.task in tasks:
                        by_node[each.node].append(_name_of(each))
                if not by_node:
                    continue
                if feeding:
                    feeding[-1].cancel()
                    await asyncio.wait(feeding[-1:])
                feeding.append(
                    helpers.start(stdin.feed({NodeChannel(self._inward, node): by_node[node] for node in by_node}))
                )

        feeding: list[asyncio.Task[None]] = []
        async with self._opened(self._inward) as helpers:
            helpers.start(stdin.pump())
            await helpers.beside(feed_each_attempt())

    async def attach(self, changes: AsyncIterator[AppInfo], console: Console) -> None:
        stdin = Input(console.stdin)

        async def view_each_attempt() -> None:
            async for attempts in self._starts(changes):
                first = min(attempts, key=lambda each: each.task)
                viewer = self._viewer(first, console)
                if await viewer.find(_name_of(first)):
                    await self._converse(viewer, console, stdin, first, _name_of(first))

        async with self._opened(self._inward, self._outward) as helpers:
            helpers.start(stdin.pump())
            await helpers.beside(view_each_attempt())

    async def execute(self, command: Sequence[str], task: int | None, console: Console) -> int:
        if isinstance(command, str):
            raise ValueError("`command` must be a list of arguments")
        check_program(list(command) or ["sh"], {}, None)
        name, stdin = f"exec-{secrets.token_hex(8)}", Input(console.stdin)
        terminal = {"TERM": os.environ.get("TERM", "xterm")} if console.size else {}
        async with self._opened(self._inward, self._outward) as helpers:
            attempt = await self._running(task)
            viewer, exit_code = self._viewer(attempt, console), None
            helpers.start(stdin.pump())
            try:
                if await viewer.find(name, Exec(_name_of(attempt), list(command), terminal)):
                    exit_code = await helpers.beside(self._converse(viewer, console, stdin, attempt, name))
            except BaseException:
                with suppress(TimeoutError):
                    await asyncio.wait_for(viewer.leave(), _PARTING_SECONDS)
                raise
        if exit_code is None:
            raise conflict(f"task {attempt.task} of {self._app_id} has ended")
        return exit_code

    def _viewer(self, attempt: Attempt, console: Console) -> Viewer:
        return Viewer(self._client, self._app_id, attempt, NodeChannel(self._outward, attempt.node), console)

    async def _converse(self, viewer: Viewer, console: Console, stdin: Input, at: Attempt, name: str) -> int | None:
        console.open()
        async with Helpers() as helpers:
            helpers.start(stdin.feed({NodeChannel(self._inward, at.node): [name]}))
            return await helpers.beside(viewer.show())

    async def _running(self, task: int | None) -> Attempt:
        attempts, _ = await list_attempts(self._client, self._app_id, task)
        if running := [each for each in attempts if not each.cause]:
            return min(running, key=lambda each: each.task)
        raise conflict(f"{self._app_id} has no running task" + ("" if task is None else f" {task}"))

    async def _starts(self, changes: AsyncIterator[AppInfo]) -> AsyncIterator[list[Attempt]]:
        """The attempts of its tasks, each time that they start. They all do so in one step."""
        known = 0
        async for app in changes:
            while known < app.attempts:
                with suppress(Unavailable):
                    attempts, known = await list_attempts(self._client, self._app_id)
                    yield [each for each in attempts if each.attempt == attempts[-1].attempt]

    @asynccontextmanager
    async def _opened(self, *needed: Channels) -> AsyncIterator[Helpers]:
        try:
            for channels in needed:
                await channels.open()
            async with Helpers() as helpers:
                yield helpers
        finally:
            for channels in needed:
                channels.close()


def _name_of(attempt: Attempt) -> str:
    return f"{attempt.task}.{attempt.attempt}"
