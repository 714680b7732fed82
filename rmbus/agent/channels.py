"""The agent's part in channels: each has a connection to the supervisor, and its payloads pass through unread."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from rmbus.agent.supervisor.packets import HEADER_BYTES, OUTPUT_SOCKET, SESSIONS_SOCKET, channels_path, pack
from rmbus.bus.errors import BrokerLost, BrokerRefusal
from rmbus.messages.channels import MAX_READ_BYTES, NodeFrame, ReturnFrame

MAX_CHANNELS = 512
_IDLE_SECONDS = 30
_FRAMES_WAITING = 8

Send = Callable[[ReturnFrame], Awaitable[None]]


class SupervisorEnd:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def send(self, payload: bytes) -> None:
        self._writer.write(pack(payload))
        await self._writer.drain()

    async def receive(self) -> bytes:
        """Raises EOFError when the supervisor hangs up."""
        return await self._reader.readexactly(int.from_bytes(await self._reader.readexactly(HEADER_BYTES)))


@asynccontextmanager
async def open_to_supervisor(
    state_dir: Path, app_id: str, *, interactive: bool = False
) -> AsyncIterator[SupervisorEnd]:
    with channels_path(state_dir, SESSIONS_SOCKET if interactive else OUTPUT_SOCKET) as path:
        reader, writer = await asyncio.open_unix_connection(path, limit=MAX_READ_BYTES)
    try:
        end = SupervisorEnd(reader, writer)
        await end.send(app_id.encode())
        yield end
    finally:
        writer.transport.abort()


@dataclass
class _Channel:
    first: NodeFrame
    inbox: asyncio.Queue[bytes] = field(default_factory=lambda: asyncio.Queue(_FRAMES_WAITING))
    task: asyncio.Task[None] = field(init=False)


class Channels:
    """A channel can be dropped at any time, as the user's next frame opens it again."""

    def __init__(self, state_dir: Path, send: Send) -> None:
        self._state_dir = state_dir
        self._send = send
        self._open: dict[tuple[str, str], _Channel] = {}  # By app and route, the longest idle first.

    def is_reading(self, app_id: str) -> bool:
        return any(app == app_id for app, _ in list(self._open))

    def hear(self, frame: NodeFrame) -> None:
        channel = self._open.pop((frame.app, frame.route), None)
        if channel is None:
            self._make_room()
            channel = _Channel(frame)
            channel.task = asyncio.create_task(self._carry(channel))
        self._open[frame.app, frame.route] = channel
        if frame.interactive != channel.first.interactive:
            return  # A channel has the rights of the permit that opened it.
        with suppress(asyncio.QueueFull):
            channel.inbox.put_nowait(frame.payload)

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].task.cancel()

    def _make_room(self) -> None:
        if len(self._open) >= MAX_CHANNELS:
            [(busiest, _)] = Counter(each.first.user for each in self._open.values()).most_common(1)
            self._open.pop(next(key for key, each in self._open.items() if each.first.user == busiest)).task.cancel()

    async def _carry(self, channel: _Channel) -> None:
        first = channel.first
        try:
            async with (
                open_to_supervisor(self._state_dir, first.app, interactive=first.interactive) as end,
                asyncio.TaskGroup() as group,
            ):
                group.create_task(self._carry_back(end, first))
                while True:
                    async with asyncio.timeout(_IDLE_SECONDS):
                        await end.send(await channel.inbox.get())
        except* (OSError, EOFError, BrokerLost, BrokerRefusal):
            pass
        finally:
            if self._open.get((first.app, first.route)) is channel:
                del self._open[first.app, first.route]

    async def _carry_back(self, end: SupervisorEnd, first: NodeFrame) -> None:
        while True:
            await self._send(ReturnFrame(first.node, first.route, await end.receive()))
