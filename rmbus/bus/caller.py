"""Requests that are sent again, with one id, until a master answers."""

import asyncio
import uuid
from collections import defaultdict
from contextlib import suppress

from rmbus.bus.errors import BrokerLost, BrokerRefusal
from rmbus.bus.exchange import DIRECT_REPLY, WATCH_PAUSE, Exchange, LastAnswer
from rmbus.bus.link import Brokers, Channel, Delivery, Link, finish_closing
from rmbus.failover import AllFailed, Unavailable
from rmbus.messages import names
from rmbus.messages.codec import decode_reply, encode
from rmbus.messages.replies import HeadsReply
from rmbus.messages.requests import QueryHeads

_FIRST_PATIENCE = 4
_MOST_PATIENCE = 8


class Unreachable(Unavailable):
    """The request was never sent, so it had no effect."""


class Unanswered(Unavailable):
    """The request was sent and no reply came in time, so its outcome is unknown."""


class Caller:
    """An `anonymous` one names no sender, so its requests have none of its broker user's rights."""

    def __init__(self, brokers: Brokers, purpose: str, *, anonymous: bool = False) -> None:
        self._sender = None if anonymous else brokers.user
        self._brokers = brokers
        self._purpose = purpose
        self._open: tuple[Link, Channel] | None = None
        self._connecting = asyncio.Lock()
        self._silent_since: float | None = None  # When the first request since the last reply was made.
        self._patience: float = _FIRST_PATIENCE
        self._waiting: dict[str, Exchange] = {}
        self._watcher: asyncio.Task[None] | None = None
        self._term: tuple[str, int] | None = None
        self._last_answers: defaultdict[str, LastAnswer] = defaultdict(LastAnswer)

    async def call(
        self,
        queue: str,
        body: bytes,
        timeout: float,
        request_id: str | None = None,
        *,
        wait: float = 0,
        origin: str | None = None,
    ) -> bytes:
        """Raises Unreachable, Unanswered or BrokerRefusal.

        `wait` is how long the master may hold its reply back. That time doesn't count while a master is there.
        `origin` says for whom an anonymous caller or an agent asks.
        """
        exchange = Exchange(
            queue, self._last_answers[queue], body, request_id or uuid.uuid4().hex, self._sender, timeout, wait
        )
        exchange.origin = origin
        self._waiting[exchange.correlation] = exchange
        if wait and (self._watcher is None or self._watcher.done()):
            self._watcher = asyncio.create_task(self._watch_master())
        try:
            async with exchange.limit:
                return await self._persist(exchange)
        except (TimeoutError, AllFailed) as error:
            cause = str(error) if isinstance(error, AllFailed) else exchange.last_loss
            if exchange.sends:
                raise Unanswered(
                    f"no master answered within {timeout:g} s" + (f" ({cause})" if cause else "")
                ) from None
            raise Unreachable(cause or "the broker did not answer in time") from None
        finally:
            del self._waiting[exchange.correlation]

    async def close(self) -> None:
        self.abandon()
        await finish_closing()

    def abandon(self) -> None:
        """Close in the background."""
        if self._watcher:
            self._watcher.cancel()
            self._watcher = None
        if self._open:
            self._open[0].abandon()
            self._open = None

    async def _watch_master(self) -> None:
        """A held reply and a dead master are equally silent, so one query on behalf of all tells them apart."""
        while True:
            await asyncio.sleep(WATCH_PAUSE)
            if not any(exchange.wait for exchange in self._waiting.values()):
                return
            with suppress(Unavailable, BrokerRefusal):
                reply = decode_reply(await self.call(names.ADMIN, encode(QueryHeads()), _MOST_PATIENCE + 1))
                if isinstance(reply, HeadsReply):
                    known, self._term = self._term, (reply.cluster, reply.term)
                    for exchange in self._waiting.values():
                        exchange.hear_of_master(is_new=known != self._term)

    async def _persist(self, exchange: Exchange) -> bytes:
        while True:
            try:
                link, channel = await self._connect(exchange.time_left)
                if (reply := await self._run_until_silent(exchange, link, channel)) is not None:
                    return reply
            except BrokerLost as loss:
                exchange.last_loss = str(loss)
                await asyncio.sleep(0.1)

    async def _run_until_silent(self, exchange: Exchange, link: Link, channel: Channel) -> bytes | None:
        """Silence adds up over calls, or a caller with a short timeout would never move on."""
        # The watcher's queries find out a silent broker. With one address there is nowhere to go.
        if exchange.wait or len(self._brokers.addresses) == 1:
            return await exchange.run(link, channel)
        now = asyncio.get_running_loop().time()
        since = self._silent_since = self._silent_since or now
        with suppress(TimeoutError):
            async with asyncio.timeout_at(since + self._patience):
                return await exchange.run(link, channel)
        if self._silent_since == since and not link.loss:
            self._patience = min(2 * self._patience, _MOST_PATIENCE)
            self._brokers.distrust(link.address)
            link.abandon()
        return None

    async def _connect(self, timeout: float) -> tuple[Link, Channel]:
        async with self._connecting:
            if self._open and self._open[0].loss:
                self._open[0].abandon()
                self._open = None
            if self._open is None:
                link = await self._brokers.connect(self._purpose, timeout)
                link.on_loss = self._wake_all
                try:
                    async with link.answering(_FIRST_PATIENCE):
                        channel = await link.channel()
                        await channel.consume(DIRECT_REPLY, self._deliver, None)
                except BaseException:
                    self._brokers.distrust(link.address)
                    link.abandon()
                    raise
                self._open, self._silent_since = (link, channel), None
            return self._open

    def _deliver(self, delivery: Delivery) -> None:
        self._silent_since, self._patience = None, _FIRST_PATIENCE
        if exchange := self._waiting.get(delivery.header.properties.correlation_id or ""):
            exchange.hear_reply(delivery.body)

    def _wake_all(self) -> None:
        for exchange in self._waiting.values():
            exchange.replies.put_nowait(None)
