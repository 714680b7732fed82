"""Following the state stream through gaps, takeovers and reconnections."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import msgspec

from rmbus.bus.errors import BrokerRefusal
from rmbus.client.client import Client, RequestFailed
from rmbus.client.picture import Picture
from rmbus.failover import Unavailable
from rmbus.messages import names
from rmbus.messages.events import State
from rmbus.messages.replies import StateReply
from rmbus.messages.requests import QueryState

STATE_SILENCE_SECONDS = 7  # An idle master publishes every 2 s.
_decode_state = msgspec.json.Decoder(State).decode


class Follower:
    """`async for state in follower` gives each state once `picture` has taken it in. The first is a full one."""

    def __init__(self, client: Client) -> None:
        self.picture: Picture = Picture()
        self._client = client

    async def __aiter__(self) -> AsyncGenerator[State, None]:
        client, asking = self._client, None
        start = await client.request(QueryState(fresh=True), StateReply)
        stream = client.transport.read_stream(names.STATE, start.offset, client.timeout, STATE_SILENCE_SECONDS)
        try:
            async with aclosing(stream):
                async for _, body in stream:
                    try:
                        message = _decode_state(body)
                    except msgspec.DecodeError:
                        continue
                    if state := self.picture.apply(message):
                        yield state
                    elif not (message.full or self.picture.in_step) and (asking is None or asking.done()):
                        asking = asyncio.create_task(self._ask_for_full_state())
        finally:
            if asking:
                asking.cancel()

    async def _ask_for_full_state(self) -> None:
        """It arrives through the stream. If this fails, the next message that doesn't apply asks again."""
        with suppress(Unavailable, RequestFailed, BrokerRefusal):
            await self._client.request(QueryState(fresh=True), StateReply)
