"""Calls to the master."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Sequence
from datetime import datetime
from functools import cached_property
from typing import Self, TypeVar

import msgspec

from rmbus.bus.link import Brokers
from rmbus.client.broker_transport import BrokerTransport
from rmbus.client.discovery import find_brokers, find_task_socket
from rmbus.client.task_transport import TaskTransport
from rmbus.client.transport import Transport
from rmbus.messages import codec, names, replies, requests
from rmbus.messages.events import SystemEvent, Window
from rmbus.messages.fields import Message, NodeStatus
from rmbus.messages.replies import Refused, Reply
from rmbus.messages.reports import WorkReport

Expected = TypeVar("Expected", bound=Reply)


class RequestFailed(Exception):
    """The master refused. `error` is the stable code, such as `not_authorized`."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply.message)
        self.reply = reply
        self.error = reply.error


class Client:
    """Connects when it is first used, and again whenever it has to. Use it with `async with`.

    Inside a task it needs no broker, and acts as that task.
    Each call raises RequestFailed, Unreachable, Unanswered or BrokerRefusal if it fails.
    """

    def __init__(self, brokers: str | Iterable[str] | None = None, *, timeout: float = 10) -> None:
        self.timeout: float = timeout
        self._urls = brokers
        address = None if brokers else find_task_socket()
        self.transport: Transport = TaskTransport(address) if address else BrokerTransport(self.brokers)

    @cached_property
    def brokers(self) -> Brokers:
        return Brokers(self._urls or find_brokers())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self.transport.close()

    async def user(self) -> str:
        """Whose requests these are: the broker's user or, inside a task, its owner."""
        return await self.transport.user(self.timeout)

    async def vary_off(
        self, nodes: str | Sequence[str], reason: str = "", deadline: str | None = None
    ) -> replies.VaryReply:
        """Unknown nodes are listed in the reply's `failed`, and the others are varied off all the same."""
        return await self.request(requests.VaryOff(_listed(nodes), reason, deadline), replies.VaryReply)

    async def vary_on(self, nodes: str | Sequence[str]) -> replies.VaryReply:
        return await self.request(requests.VaryOn(_listed(nodes)), replies.VaryReply)

    async def remove_nodes(self, nodes: str | Sequence[str]) -> replies.VaryReply:
        """Nodes that are unknown or not lost are listed in the reply's `failed`, and the others are removed."""
        return await self.request(requests.RemoveNodes(_listed(nodes)), replies.VaryReply)

    async def add_window(
        self, nodes: str | Sequence[str], start: datetime | None, seconds: float, reason: str = ""
    ) -> replies.WindowReply:
        """Close nodes for maintenance. `start` needs a time zone, and None means now."""
        return await self.request(requests.AddWindow(_listed(nodes), seconds, start, reason), replies.WindowReply)

    async def cancel_window(self, window_id: str) -> Reply:
        reply = await self.request(requests.CancelWindow(window_id), Reply)
        if not reply.ok:
            raise RequestFailed(reply)
        return reply

    async def windows(self) -> list[Window]:
        return (await self.request(requests.QueryWindows(), replies.WindowsReply)).windows

    async def reconfigure(self, text: str | None = None, *, dry_run: bool = False) -> replies.ReconfigureReply:
        return await self.request(requests.Reconfigure(text, dry_run), replies.ReconfigureReply)

    async def config(self) -> str:
        """The text of the configuration in force."""
        return (await self.request(requests.QueryConfig(), replies.ConfigReply)).config

    async def drop_orchestrator(self, name: str) -> replies.DropReply:
        return await self.request(requests.DropOrchestrator(name), replies.DropReply)

    async def reset_usage(self, user: str, class_name: str | None = None) -> Reply:
        """Forget what the user has held in that class, or else in all."""
        reply = await self.request(requests.ResetUsage(user, class_name), Reply)
        if not reply.ok:
            raise RequestFailed(reply)
        return reply

    async def switch_head(self, to: str | None = None) -> replies.SwitchReply:
        return await self.request(requests.SwitchHead(to), replies.SwitchReply)

    async def load(self) -> replies.LoadReply:
        return await self.request(requests.QueryLoad(), replies.LoadReply)

    async def timeline(self, limit: int = requests.MAX_PAGE) -> replies.TimelineReply:
        """The planned starts, and the first `limit` expected ends."""
        return await self.request(requests.QueryTimeline(limit), replies.TimelineReply)

    async def heads(self) -> replies.HeadsReply:
        return await self.request(requests.QueryHeads(), replies.HeadsReply)

    async def nodes(
        self,
        nodes: str | Sequence[str] = (),
        *,
        pool: str | None = None,
        status: NodeStatus | None = None,
        user: str | None = None,
    ) -> list[replies.NodeOccupancy]:
        """All pages of `query_occupancy`."""
        found: list[replies.NodeOccupancy] = []
        after = None
        while True:
            query = requests.QueryOccupancy(_listed(nodes), pool, status, user, after)
            page = await self.request(query, replies.OccupancyReply)
            found += page.nodes
            if (after := page.next) is None:
                return found

    async def explain(
        self, work: str | WorkReport, owner: str | None = None, *, as_job: bool = False, grace: float = 120
    ) -> replies.ExplainReply:
        """Give an id, or work that has not been submitted. `as_job` takes that for a submitted job with this grace."""
        if isinstance(work, str):
            return await self.request(requests.Explain(work, owner), replies.ExplainReply)
        return await self.request(requests.Explain(work=work, as_job=as_job, grace=grace), replies.ExplainReply)

    async def events(self, *, history: bool = False) -> AsyncGenerator[SystemEvent, None]:
        """System events from now on, or from the oldest that is retained."""
        async for _, body in self.transport.read_stream(names.SYSTEM, "first" if history else "next", self.timeout):
            try:
                yield msgspec.json.decode(body, type=SystemEvent)
            except msgspec.DecodeError:
                continue

    async def request(self, message: Message, expected: type[Expected], request_id: str | None = None) -> Expected:
        """Send any request or report. A command that is given the id of an earlier one does not take effect again.

        The time that a message asks the master to `wait` for news doesn't count against the timeout. A request that is
        refused with `retry_after` is sent again, while the timeout allows.
        """
        queue, body = codec.QUEUE_OF[type(message)], codec.encode(message)
        if len(body) > codec.MAX_BYTES[queue]:
            refusal = Refused(
                "too_large", f"the body has {len(body)} bytes; {queue} takes at most {codec.MAX_BYTES[queue]}"
            )
            raise RequestFailed(refusal.reply())
        now, wait = asyncio.get_running_loop().time, getattr(message, "wait", 0)
        deadline, timeout = now() + self.timeout, self.timeout
        while True:
            reply = codec.decode_reply(await self.transport.call(queue, body, timeout, request_id, wait))
            if reply.retry_after is None or (timeout := deadline - now() - reply.retry_after) < reply.retry_after:
                break
            await asyncio.sleep(reply.retry_after)
        if not isinstance(reply, expected):
            raise RequestFailed(reply)
        return reply


def _listed(nodes: str | Sequence[str]) -> list[str]:
    return [nodes] if isinstance(nodes, str) else list(nodes)
