"""Copying tasks' output to this process's own, and saying what is missing from it."""

import asyncio
import os
import select
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from queue import SimpleQueue

from rmbus.client.attending.lines import STILL_SECONDS, Labeller, LineMerger
from rmbus.client.output.sources import Missing, Output
from rmbus.messages.channels import Stream

INCOMPLETE = 5
_LOSSES_NAMED = 20
_PARTING_SECONDS = 0.5

Writes = list[tuple[int, bytes]]  # Each starts with a file descriptor.
Route = Callable[[int, Stream], int]  # The descriptor that a task's stream goes to.


class StreamError(OSError):
    """This process's own output can't be written, or its input can't be read."""


def own_stream(_task: int, stream: Stream) -> int:
    return (sys.stdout if stream == "stdout" else sys.stderr).fileno()


class Printer:
    """A thread writes, so that a reader who pauses, as `less` does, stops neither the connection nor Ctrl-C.

    `remark` makes a line of what the command itself has to say. Lines get their task's number if it has a width.
    """

    def __init__(self, remark: Callable[[str], str], *, label_width: int = 0, route: Route = own_stream) -> None:
        self.by_line = False
        self._remark, self._route = remark, route
        self._labeller = Labeller(label_width) if label_width else None
        self._mergers: defaultdict[int, LineMerger] = defaultdict(LineMerger)
        self._losses = 0
        self._unnamed: Counter[str] = Counter()  # The losses past those that are named one by one, by cause.
        self._unnamed_bytes: Counter[str] = Counter()
        self._loop = asyncio.get_running_loop()
        self._queue: SimpleQueue[tuple[Writes, asyncio.Event | None]] = SimpleQueue()
        self._error: OSError | None = None
        threading.Thread(target=self._write_queued, daemon=True).start()

    @property
    def exit_code(self) -> int:
        return INCOMPLETE if self._losses else 0

    def say(self, text: str) -> None:
        self._queue.put(([self._notice(text)], None))

    async def print_all(self, batches: AsyncIterator[list[Output | Missing]]) -> None:
        """Raises BrokenPipeError or StreamError."""
        drawing = asyncio.create_task(self._draw_still_bars())
        try:
            async for batch in batches:
                await self.write([write for part in batch for write in self._writes_of(part)])
        finally:
            drawing.cancel()
        for cause, count in self._unnamed.items():
            known = f", of at least {self._unnamed_bytes[cause]:,} bytes," if self._unnamed_bytes[cause] else ""
            self.say(f"{count:,} more parts{known} are missing: {cause}")
        await self.write([])

    async def finish_soon(self) -> None:
        with suppress(TimeoutError, BrokenPipeError, StreamError):
            await asyncio.wait_for(self.write([]), _PARTING_SECONDS)

    def _writes_of(self, part: Output | Missing) -> Writes:
        if isinstance(part, Missing):
            self._losses += 1
            if self._losses <= _LOSSES_NAMED:
                return [self._notice(_describe(part))]
            self._unnamed[part.cause] += 1
            self._unnamed_bytes[part.cause] += part.size or 0
            return []
        key, data = (part.file or (part.task, part.attempt), part.stream), part.data
        target = self._route(part.task, part.stream)
        if self._labeller:
            data = self._labeller.add(key, part.task, data, ended=part.ended)
        if not self.by_line:
            return [(target, data)]
        return [(target, self._mergers[target].add(key, data, time.monotonic(), ended=part.ended))]

    async def _draw_still_bars(self) -> None:
        while True:
            await asyncio.sleep(STILL_SECONDS / 2)
            for target, merger in self._mergers.items():
                if bars := merger.still_bars(time.monotonic()):
                    self._queue.put(([(target, bars)], None))

    async def write(self, writes: Writes) -> None:
        written = asyncio.Event()
        self._queue.put((writes, written))
        await written.wait()
        if isinstance(self._error, BrokenPipeError):
            raise self._error
        if self._error:
            raise StreamError(None, f"Can't write the output: {self._error.strerror}.")

    def _write_queued(self) -> None:
        while True:
            writes, written = self._queue.get()
            try:
                for target, own in groupby(writes, itemgetter(0)):
                    _write_whole(target, b"".join(data for _, data in own))
            except OSError as error:
                if written:  # A remark that can't be made is no reason to end the work.
                    self._error = self._error or error
            if written:
                with suppress(RuntimeError):  # The loop has closed.
                    self._loop.call_soon_threadsafe(written.set)

    def _notice(self, text: str) -> tuple[int, bytes]:
        return sys.stderr.fileno(), f"{self._remark(text)}\n".encode(errors="replace")


def _write_whole(target: int, data: bytes) -> None:
    left = memoryview(data)
    while left:
        try:
            left = left[os.write(target, left) :]
        except BlockingIOError:  # Another program that shares it has made it non-blocking.
            select.select([], [target], [])


def _describe(loss: Missing) -> str:
    whose = f"the {loss.stream} of task {loss.task}" + (f", attempt {loss.attempt}," if loss.attempt > 1 else "")
    if loss.size is not None:
        return f"{loss.size:,} bytes of {whose} are missing, from byte {loss.offset:,}: {loss.cause}"
    return f"{'all' if not loss.offset else f'all after byte {loss.offset:,}'} of {whose} is missing: {loss.cause}"
