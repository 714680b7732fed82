"""Passing one session's output to a console, until its process has ended."""

import asyncio
import time
from contextlib import suppress

from rmbus.client.client import Client
from rmbus.client.output.attempts import list_attempts
from rmbus.client.output.nodes import NODE_PATIENCE
from rmbus.client.sessions.console import Console
from rmbus.client.sessions.node_channel import FIRST_PAUSE, KEEP_ALIVE_SECONDS, NodeChannel, conflict
from rmbus.failover import Unavailable
from rmbus.messages.apps import Attempt
from rmbus.messages.sessions import Attend, Exec, Shown

_QUIET_SECONDS = 1  # A frame that was lost is missed only by asking.
_DOUBT_SECONDS = 10


class Viewer:
    _first: Shown

    def __init__(self, client: Client, app_id: str, attempt: Attempt, channel: NodeChannel, console: Console) -> None:
        self._client, self._app_id, self._attempt = client, app_id, attempt
        self._channel, self._console = channel, console
        self._name = ""
        self._offsets = 0, 0
        self._size_sent = console.size
        self._heard_at = time.monotonic()
        console.on_resize = channel.interrupt

    async def find(self, name: str, start: Exec | None = None) -> bool:
        """Wait until the session is there. False if its task has ended without it."""
        self._name, started = name, time.monotonic()
        while time.monotonic() - started < NODE_PATIENCE or not start:
            await self._send(start=start, again=True)
            answer = await self._channel.receive(FIRST_PAUSE)
            if isinstance(answer, Shown) and not answer.absent:
                self._first = answer
                return True
            if await self._is_over(answer is not None):
                return False
            await asyncio.sleep(0.05)
        # The node forgets an ended session after a while, and asking for longer might run the command twice.
        raise conflict(f"{self._channel.node} has not answered for {NODE_PATIENCE} s")

    async def show(self) -> int | None:
        """The exit code. None if the task has ended, and its node can't say more."""
        shown: Shown | None = self._first
        while shown:
            self._offsets = shown.ends
            await self._send(leave=shown.exit_code is not None)
            await self._pass_on(shown)
            if shown.exit_code is not None:
                return shown.exit_code
            shown = await self._next()
        return None

    async def leave(self) -> None:
        await self._send(leave=True)

    async def _next(self) -> Shown | None:
        self._heard_at = asked_at = time.monotonic()
        while True:
            if self._console.size != self._size_sent:
                await self._send()
            answer = await self._channel.receive(asked_at + _QUIET_SECONDS - time.monotonic())
            is_absent = isinstance(answer, Shown) and answer.absent
            if isinstance(answer, Shown) and not is_absent:
                self._heard_at = time.monotonic()
                if answer.offsets == self._offsets:  # Otherwise it is a repeat.
                    return answer
            elif is_absent or time.monotonic() >= asked_at + _QUIET_SECONDS:
                if await self._is_over(is_absent):
                    return None
                if not is_absent:
                    await self._send(again=True)
                    asked_at = time.monotonic()

    async def _is_over(self, is_absent: bool) -> bool:
        """A node that is only silent may still have the last output, so it gets some time."""
        silence, own = time.monotonic() - self._heard_at, self._attempt
        if is_absent or self._channel.is_lost or silence > _DOUBT_SECONDS:
            with suppress(Unavailable):
                attempts, _ = await list_attempts(self._client, self._app_id, own.task)
                has_ended = not any(each.attempt == own.attempt and not each.cause for each in attempts)
                return has_ended and (is_absent or self._channel.is_lost or silence > NODE_PATIENCE)
        return False

    async def _pass_on(self, shown: Shown) -> None:
        """A console that is slow to write has not gone."""
        if any(shown.data) or shown.problem:
            writing = asyncio.create_task(self._write(shown))
            try:
                while not (await asyncio.wait([writing], timeout=KEEP_ALIVE_SECONDS))[0]:
                    await self._send()
                writing.result()
            finally:
                writing.cancel()

    async def _write(self, shown: Shown) -> None:
        stdout, stderr = shown.data
        if shown.problem and shown.exit_code is not None:
            stderr += f"rmbus: {shown.problem}".encode() + (b"\r\n" if self._console.size else b"\n")
        if stdout:
            await self._console.write("stdout", stdout)
        if stderr:
            await self._console.write("stderr", stderr)

    async def _send(self, *, start: Exec | None = None, again: bool = False, leave: bool = False) -> None:
        self._size_sent = self._console.size
        await self._channel.send(Attend(self._name, self._offsets, start, self._size_sent, again, leave))
