"""The state and system streams over HTTP."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import contextmanager, suppress

from aiohttp import web

from rmbus.bus.errors import BrokerRefusal
from rmbus.bus.link import Brokers
from rmbus.client.client import Client, RequestFailed
from rmbus.failover import Unavailable
from rmbus.web.errors import Rejection, replying_to_rejections
from rmbus.web.followers import EventFollower, Follower, SocketFollower
from rmbus.web.guards import refuse_other_sites
from rmbus.web.tails import StateTail, SystemTail, Tail

MAX_FOLLOWERS = 100  # Of each stream, on each head.

_START_SECONDS = 2.5
_LINGER_SECONDS = 60
_STALL_SECONDS = 30
_KEEP_ALIVE_SECONDS = 2
_EVENT_ID = re.compile(r"[0-9]{1,20}-[0-9a-f]{8}")


def add_routes(app: web.Application, brokers: Brokers) -> None:
    # A client with brokers of its own, so that a quiet stream doesn't make the head distrust a broker node.
    client = Client([str(address.url) for address in brokers.addresses], timeout=_START_SECONDS)
    audiences = {"/v1/state": _Audience(StateTail, client), "/v1/system": _Audience(SystemTail, client)}

    async def close_at_the_end(_: web.Application) -> AsyncIterator[None]:
        yield
        for audience in audiences.values():
            await audience.close()
        await client.close()

    app.cleanup_ctx.append(close_at_the_end)
    for path, audience in audiences.items():
        app.router.add_get(path, replying_to_rejections(audience.serve), allow_head=False)


class _Audience:
    """One stream's followers. The stream is read only while there are any, and for a while after."""

    def __init__(self, kind: type[Tail], client: Client) -> None:
        self._kind, self._client = kind, client
        self._followers = 0
        self._reading: tuple[Tail, asyncio.Task[None]] | None = None
        self._lingering: asyncio.TimerHandle | None = None

    async def serve(self, request: web.Request) -> web.StreamResponse:
        is_socket = request.headers.get("Upgrade", "").strip().lower() == "websocket"
        if is_socket:
            refuse_other_sites(request)  # A browser lets any site read a WebSocket, unlike other answers.
        last_id = request.headers.get("Last-Event-ID", "").strip()
        if last_id and not _EVENT_ID.fullmatch(last_id):
            raise Rejection("invalid", "Last-Event-ID must be the id of an event, such as 42-0badf00d")
        if self._followers >= MAX_FOLLOWERS:
            raise Rejection("unavailable", f"this head has {MAX_FOLLOWERS} followers of this stream")
        with self._admitted() as (tail, reading):
            if cause := await _why_unstarted(tail, reading):
                raise Rejection("unavailable", cause)
            follower = SocketFollower() if is_socket else EventFollower()
            try:
                async with follower.answering(request):
                    await _follow(follower, tail, reading, last_id)
            except (TimeoutError, ConnectionError):
                if request.transport:
                    request.transport.abort()  # Closing it would wait for the follower to read what is buffered.
            return follower.response

    async def close(self) -> None:
        """Its connection must begin to close before the event loop ends, or the process would hang on it."""
        if reading := self._reading:
            self._stop_reading()
            await asyncio.wait([reading[1]])

    def _stop_reading(self) -> None:
        if self._reading:
            self._reading[1].cancel()
        self._reading = None

    @contextmanager
    def _admitted(self) -> Iterator[tuple[Tail, asyncio.Task[None]]]:
        if self._lingering:
            self._lingering.cancel()
        if self._reading is None or self._reading[1].done():
            tail = self._kind(self._client)
            self._reading = tail, asyncio.create_task(tail.read())
            self._reading[1].add_done_callback(_forget_outage)
        self._followers += 1
        try:
            yield self._reading
        finally:
            self._followers -= 1
            if not self._followers:
                self._lingering = asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._stop_reading)


def _forget_outage(reading: asyncio.Task[None]) -> None:
    """Followers are told of an outage. Any other failure is a bug, which the event loop logs."""
    with suppress(Unavailable, BrokerRefusal, RequestFailed, asyncio.CancelledError):
        reading.result()


async def _why_unstarted(tail: Tail, reading: asyncio.Task[None]) -> str | None:
    arrival = asyncio.create_task(tail.wait_for(0))
    try:
        await asyncio.wait([arrival, reading], timeout=_START_SECONDS, return_when=asyncio.FIRST_COMPLETED)
    finally:
        arrival.cancel()
    # The error itself names the broker and its user, which are not for strangers.
    return None if tail.end else f"{tail.stream} can't be read now: there is no master, or the broker is out"


async def _follow(follower: Follower, tail: Tail, reading: asyncio.Task[None], last_id: str) -> None:
    number = await tail.number_after(last_id) if last_id else tail.beginning
    while not reading.done():
        if number is None or number < tail.first:
            await _in_time(follower.reset())
            number = tail.beginning
        elif number < tail.end:
            await _in_time(follower.send(tail[number]))
            number += 1
        else:
            await _wait_for_more(follower, tail, number)


async def _wait_for_more(follower: Follower, tail: Tail, number: int) -> None:
    try:
        async with asyncio.timeout(_KEEP_ALIVE_SECONDS):
            await tail.wait_for(number)
    except TimeoutError:
        await _in_time(follower.keep_alive(is_stalled=tail.is_stalled))  # Only a write shows that a follower has gone.


async def _in_time(sending: Awaitable[None]) -> None:
    async with asyncio.timeout(_STALL_SECONDS):
        await sending
    await asyncio.sleep(0)  # A write to a quick follower never waits, and the head has its lease to keep.
