"""Does for a task what a client does for itself, with the node's account and in the task's name."""

import asyncio
import socket
from collections import Counter
from contextlib import aclosing, suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from rmbus.agent.supervisor.doors import Visitor
from rmbus.bus.caller import Caller, Unanswered
from rmbus.bus.errors import BrokerRefusal
from rmbus.bus.link import Brokers
from rmbus.client.broker_transport import BrokerFrames
from rmbus.client.packets import Packets
from rmbus.client.reading import read_stream
from rmbus.failover import Unavailable
from rmbus.messages import codec, names
from rmbus.messages.channels import MAX_FRAME_BYTES, Frame
from rmbus.messages.replies import Refused, Reply
from rmbus.messages.requests import QueryHeads
from rmbus.messages.task_calls import Answer, Ask, Follow, TaskCall, Welcome

MAX_BYTES_OF_USER = 64 * codec.MIB  # Of unanswered requests on this node.
_BYTES_OF_ASK = 16 * 1024  # What each counts beside its body, so that there are at most 4,096.
MAX_UNREAD_BYTES = 16 * codec.MIB  # A task that leaves more of its answers unread is hung up on.
_NO_RIGHT = "this node's account may not pass on tasks' calls until an admin runs `rmbus access upgrade`"
_decode = msgspec.msgpack.Decoder(Ask | Follow | Frame).decode


class Proxy:
    def __init__(self, brokers: Brokers) -> None:
        self._brokers = brokers
        self._caller = Caller(brokers, "tasks' calls")
        self._unanswered: Counter[str] = Counter()  # Bytes, by user.

    def close(self) -> None:
        self._caller.abandon()

    async def serve(self, visitor: Visitor, connection: socket.socket) -> None:
        """Until the task hangs up, or sends what can't be read."""
        packets = Packets(*await asyncio.open_unix_connection(sock=connection), most_unread=MAX_UNREAD_BYTES)
        frames = BrokerFrames(self._brokers, packets.post)
        try:
            async with asyncio.TaskGroup() as group:
                await packets.send(Welcome(visitor.user))
                is_following = False
                while True:
                    match _decode(await packets.receive(MAX_FRAME_BYTES)):
                        case Ask() as ask:
                            group.create_task(self._answer(visitor, ask, packets))
                            await asyncio.sleep(0)  # A flood must not keep the agent from its heartbeats.
                        case Follow() as follow if not is_following:
                            is_following = True
                            group.create_task(self._follow(visitor, follow, packets))
                        case Frame() as frame:
                            with suppress(Unavailable):
                                await frames.send(replace(frame, task=visitor.task))
        except* (OSError, EOFError, ValueError, RecursionError, BrokerRefusal):
            pass
        finally:
            frames.close()
            packets.close()

    async def _answer(self, visitor: Visitor, ask: Ask, packets: Packets) -> None:
        size = len(ask.body) + _BYTES_OF_ASK
        self._unanswered[visitor.user] += size
        try:
            if self._unanswered[visitor.user] > MAX_BYTES_OF_USER:
                refusal = Refused("unavailable", "too many requests of this user's tasks are waiting on this node", 1)
                body = codec.encode(refusal.reply())
            else:
                request = msgspec.json.decode(ask.body, type=dict[str, Any])
                body = await self._call(visitor, request, ask.timeout, ask.request_id, ask.wait)
            packets.post(Answer(ask.number, body))
        except (Unavailable, BrokerRefusal) as error:
            packets.post(_failure(ask.number, error))
        finally:
            self._unanswered[visitor.user] -= size

    async def _follow(self, visitor: Visitor, follow: Follow, packets: Packets) -> None:
        """The streams don't pass the master, so it is asked first whether this task may call at all."""
        try:
            asked = await self._call(visitor, msgspec.to_builtins(QueryHeads()), follow.timeout)
            reply: Reply = codec.decode_reply(asked)
            if not reply.ok:
                await packets.send(Answer(0, reply.message.encode(), "broker_refusal"))
                return
            stream = read_stream(self._brokers, follow.stream, follow.start, follow.timeout, follow.silence)
            async with aclosing(stream):
                async for offset, body in stream:
                    await packets.send(Answer(offset, body))
        except (Unavailable, BrokerRefusal) as error:
            await packets.send(_failure(0, error))

    async def _call(
        self, visitor: Visitor, request: dict[str, Any], timeout: float, request_id: str | None = None, wait: float = 0
    ) -> bytes:
        body = codec.encode(TaskCall(visitor.task, request))
        return await self._caller.call(names.APPS, body, timeout, request_id, wait=wait, origin=visitor.task)


def _failure(number: int, error: Unavailable | BrokerRefusal) -> Answer:
    if isinstance(error, BrokerRefusal):
        cause = _NO_RIGHT if "ACCESS_REFUSED" in str(error) else str(error)
        return Answer(number, cause.encode(), "broker_refusal")
    return Answer(number, str(error).encode(), "unanswered" if isinstance(error, Unanswered) else "unreachable")
