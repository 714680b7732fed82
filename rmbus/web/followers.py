"""The two ways to send a stream to a follower: as server-sent events, and over a WebSocket."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

from aiohttp import WSMsgType, web

from rmbus.web.tails import Entry

_RESET = b'{"type":"reset"}'
_ALIVE = b'{"type":"alive"}'
_STALLED = b'{"type":"stalled"}'
_CLOSE_SECONDS = 1
_MOST_BYTES_HEARD = 1024
_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "X-Accel-Buffering": "no",  # Or nginx would hold events back.
}


class Follower(Protocol):
    """Each method raises ConnectionError once the follower has gone."""

    async def send(self, entry: Entry) -> None: ...

    async def reset(self) -> None: ...

    async def keep_alive(self, *, is_stalled: bool) -> None: ...


class EventFollower:
    def __init__(self) -> None:
        self.response = web.StreamResponse(headers=_HEADERS)

    @asynccontextmanager
    async def answering(self, request: web.Request) -> AsyncIterator[None]:
        await self.response.prepare(request)
        await self.response.write(b"retry: 1000\n\n")
        yield

    async def send(self, entry: Entry) -> None:
        await self.response.write(b"id: %s\ndata: %s\n\n" % (entry.id.encode(), entry.line))

    async def reset(self) -> None:
        await self.response.write(b"data: %s\n\n" % _RESET)

    async def keep_alive(self, *, is_stalled: bool) -> None:
        await self.response.write(b":\n\n")


class SocketFollower:
    """A browser opens only six HTTP connections to a host for all of its windows, but hundreds of WebSockets."""

    def __init__(self) -> None:
        self.response = web.WebSocketResponse(timeout=_CLOSE_SECONDS, compress=False, max_msg_size=_MOST_BYTES_HEARD)

    @asynccontextmanager
    async def answering(self, request: web.Request) -> AsyncIterator[None]:
        await self.response.prepare(request)
        # A follower has nothing to say. Reading answers its pings, and sees it leave.
        listening = asyncio.create_task(self._listen())
        try:
            yield
        finally:
            listening.cancel()

    async def send(self, entry: Entry) -> None:
        await self.response.send_frame(entry.line, WSMsgType.TEXT)

    async def reset(self) -> None:
        await self.response.send_frame(_RESET, WSMsgType.TEXT)

    async def keep_alive(self, *, is_stalled: bool) -> None:
        await self.response.send_frame(_STALLED if is_stalled else _ALIVE, WSMsgType.TEXT)

    async def _listen(self) -> None:
        await self.response.receive()
        await self.response.close()
