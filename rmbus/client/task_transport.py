"""The way to the cluster from inside a task: a socket on its node. It outlasts a restart of the node's agent."""

import asyncio
import uuid
from collections.abc import AsyncGenerator, Callable
from contextlib import closing, suppress
from itertools import count
from typing import Any, cast

import msgspec

from rmbus.bus.caller import Unanswered, Unreachable
from rmbus.bus.errors import BrokerRefusal
from rmbus.bus.streams import Start
from rmbus.client.packets import Packets
from rmbus.client.transport import Deliver
from rmbus.messages.channels import Frame, ReturnFrame
from rmbus.messages.task_calls import Answer, Ask, Follow, Welcome

_RETRY_SECONDS = 0.2
_FRAME_SECONDS = 10
_AGENT_SECONDS = 5  # How much later than a call's own end the agent's word of it may come.
_NO_AGENT = "this node's agent does not take the task's calls: it is down or busy, or the task has ended"
_FAILURES = {"unreachable": Unreachable, "unanswered": Unanswered, "broker_refusal": BrokerRefusal}
_decode = msgspec.msgpack.Decoder(Welcome | Answer | ReturnFrame).decode


class TaskTransport:
    def __init__(self, address: str) -> None:
        self._address = address
        self._connection = _Connection(address, self._hear)
        self._numbers = count()
        self._waiting: dict[int, asyncio.Future[Answer | None]] = {}

    async def user(self, timeout: float) -> str:
        await self._connection.connect(timeout)
        return self._connection.user

    async def call(self, queue: str, body: bytes, timeout: float, request_id: str | None, wait: float) -> bytes:
        """If the agent goes, the request is sent again with the same id, so it takes effect once."""
        loop, number, was_sent = asyncio.get_running_loop(), next(self._numbers), False
        deadline, request_id = loop.time() + timeout, request_id or uuid.uuid4().hex
        try:
            while True:
                packets = await self._connection.connect(deadline - loop.time())
                answered = self._waiting[number] = loop.create_future()
                was_sent, left = True, max(deadline - loop.time(), _RETRY_SECONDS)
                packets.post(Ask(number, body, left, request_id, wait))
                if answer := await asyncio.wait_for(answered, left + wait + _AGENT_SECONDS):
                    return _body_of(answer)
                if loop.time() > deadline + wait:
                    raise TimeoutError
        except (TimeoutError, _NoAgent):
            if was_sent:
                raise Unanswered("this node's agent passed on no answer in time") from None
            raise Unreachable(_NO_AGENT) from None
        finally:
            self._waiting.pop(number, None)

    def frames(self, deliver: Deliver) -> "TaskFrames":
        return TaskFrames(self._address, deliver)

    async def read_stream(
        self, stream: str, start: Start, timeout: float, silence: float = 30
    ) -> AsyncGenerator[tuple[int, bytes], None]:
        last = None  # A new connection starts at this offset again, as one past the end would be read in silence.
        while True:
            try:
                packets, _ = await _connect(self._address, timeout)
                with closing(packets), suppress(OSError, EOFError):
                    await packets.send(Follow(cast(Any, stream), cast(Any, start), timeout, silence))
                    while True:
                        answer = _decode(await packets.receive())
                        body = _body_of(answer)
                        if answer.number != last:
                            yield answer.number, body
                        start = last = answer.number
            except (Unreachable, Unanswered):
                if last is None:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    async def close(self) -> None:
        self._connection.close()

    def _hear(self, answer: Answer | None) -> None:
        for number in list(self._waiting) if answer is None else [answer.number]:
            if (answered := self._waiting.get(number)) and not answered.done():
                answered.set_result(answer)


class TaskFrames:
    def __init__(self, address: str, deliver: Deliver) -> None:
        self._connection = _Connection(address, lambda frame: deliver(frame) if frame else None)

    async def connect(self) -> Packets:
        return await self._connection.connect(_FRAME_SECONDS)

    async def send(self, frame: Frame) -> None:
        with suppress(OSError):
            await (await self.connect()).send(frame)

    def close(self) -> None:
        self._connection.close()


class _NoAgent(Unreachable):
    pass


class _Connection:
    """A connection that is opened when it is needed. `hear` is given each packet, and None when it is lost."""

    def __init__(self, address: str, hear: Callable[[Any], object]) -> None:
        self.user = ""
        self._address = address
        self._hear = hear
        self._connecting = asyncio.Lock()
        self._open: tuple[Packets, asyncio.Task[None]] | None = None

    async def connect(self, timeout: float) -> Packets:
        give_up_at = asyncio.get_running_loop().time() + timeout
        async with self._connecting:
            if self._open is None or self._open[1].done():
                packets, self.user = await _connect(self._address, give_up_at - asyncio.get_running_loop().time())
                self._open = packets, asyncio.create_task(self._listen(packets))
            return self._open[0]

    def close(self) -> None:
        if self._open:
            self._open[0].close()
            self._open[1].cancel()
            self._open = None

    async def _listen(self, packets: Packets) -> None:
        with closing(packets), suppress(OSError, EOFError):
            while True:
                self._hear(_decode(await packets.receive()))
        self._hear(None)


async def _connect(address: str, timeout: float) -> tuple[Packets, str]:
    """The connection, and the task's owner."""
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            while True:
                with suppress(OSError, EOFError):
                    return await _be_welcomed(Packets(*await asyncio.open_unix_connection(address)))
                await asyncio.sleep(_RETRY_SECONDS)
    raise _NoAgent(_NO_AGENT)


async def _be_welcomed(packets: Packets) -> tuple[Packets, str]:
    try:
        return packets, _decode(await packets.receive()).user
    except BaseException:
        packets.close()
        raise


def _body_of(answer: Answer) -> bytes:
    if answer.failure:
        raise _FAILURES[answer.failure](answer.body.decode())
    return answer.body
