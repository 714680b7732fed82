"""Carries channels' frames between users and nodes, beside the master and on connections of its own.

It remembers nothing. A user's frame brings a permit that the master signed. The relay adds a signed route, which lets
that one node send frames to that one user. So a new master's relay carries on where the last one stopped.

It reads the cluster, for the key and for what each node can do, and never changes it.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable

import msgspec
import structlog

from rmbus.bus import tolerance
from rmbus.bus.errors import BrokerRefusal
from rmbus.bus.exchange import DIRECT_REPLY
from rmbus.bus.link import Brokers, Channel, Delivery, Link, Properties
from rmbus.bus.replier import Replier, objection_to
from rmbus.bus.topology import FRAME_LIFE_MS, declare_relay_queue
from rmbus.cluster.cluster import Cluster
from rmbus.failover import Unavailable
from rmbus.head.envelopes import was_dead_lettered
from rmbus.head.metrics import Metrics
from rmbus.manager.apps.permits import Permit, read_permit, sign, verify
from rmbus.manager.roles import Roles
from rmbus.messages import names
from rmbus.messages.channels import MAX_FRAME_BYTES, Frame, NodeFrame, ReturnFrame, Trouble
from rmbus.messages.codec import MSGPACK
from rmbus.messages.orders import CHANNELS, SESSIONS
from rmbus.messages.replies import Refused

log = structlog.get_logger()

_PREFETCH = 16  # With the size of a frame, this bounds the relay's memory.
_BROKER_SECONDS = 5
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_decode_frame = msgspec.msgpack.Decoder(Frame).decode
_decode_return = msgspec.msgpack.Decoder(ReturnFrame).decode

Carry = Callable[[Delivery, str], Awaitable[str]]  # It is given the sender, and returns the outcome.


class Relay:
    _orders: Channel

    def __init__(self, brokers: Brokers, cluster: Cluster, metrics: Metrics, clock: Callable[[], float]) -> None:
        self._brokers = brokers
        self._cluster = cluster
        self._metrics = metrics
        self._clock = clock
        self._roles = Roles(cluster, brokers.user)
        self._replier = Replier(brokers)

    async def run(self) -> None:
        """Its troubles are its own: the master goes on without it."""
        try:
            while True:
                try:
                    await self._serve(await self._brokers.connect("relay", _BROKER_SECONDS))
                except* (Unavailable, BrokerRefusal) as errors:
                    log.warning("the relay has no connection; trying again", cause=str(errors.exceptions[0]))
                except* Exception:
                    self._metrics.errors.labels("relay").inc()
                    log.exception("the relay failed; starting it again")
                await asyncio.sleep(1)
        finally:
            self._replier.close()

    async def _serve(self, link: Link) -> None:
        lost = asyncio.Event()
        link.on_loss = lost.set
        try:
            async with link.answering(_BROKER_SECONDS):
                self._orders = await link.channel(confirms=True)
                await self._replier.connect()
            async with asyncio.TaskGroup() as group:
                group.create_task(self._consume(link, names.FROM_NODES, "to_user", self._to_user))
                group.create_task(self._consume(link, names.FROM_USERS, "to_node", self._to_node))
                await lost.wait()
                link.check()
        finally:
            link.abandon()

    async def _consume(self, link: Link, key: str, direction: str, carry: Carry) -> None:
        arrived, queue = asyncio.Queue[Delivery](), f"{key}.{secrets.token_hex(6)}"
        async with link.answering(_BROKER_SECONDS):
            channel = await link.channel()
            await declare_relay_queue(channel, queue, key)
            await channel.consume(queue, arrived.put_nowait, _PREFETCH)
        while True:
            batch = [await arrived.get(), *(arrived.get_nowait() for _ in range(arrived.qsize()))]
            async with link.answering(_BROKER_SECONDS):
                await asyncio.gather(*(self._take(each, direction, carry) for each in batch))
            await self._replier.flush()
            await channel.ack(batch[-1], multiple=True)

    async def _take(self, delivery: Delivery, direction: str, carry: Carry) -> None:
        properties = delivery.header.properties
        if not delivery.body:
            return  # Someone has tried whether their account may send frames.
        try:
            if len(delivery.body) > MAX_FRAME_BYTES or not tolerance.is_readable(properties):
                outcome = "invalid"
            elif properties.user_id is None or was_dead_lettered(properties):
                outcome = "not_authorized"
            else:
                outcome = await carry(delivery, properties.user_id)
        except _UNREADABLE:
            outcome = "invalid"
        except Refused as refusal:
            outcome = refusal.error
        self._metrics.frames.labels(direction, outcome).inc()
        if outcome == "ok":
            self._metrics.frame_bytes.labels(direction).inc(len(delivery.body))

    async def _to_node(self, delivery: Delivery, user: str) -> str:
        frame, address = _decode_frame(delivery.body), delivery.header.properties.reply_to or ""
        if not address.startswith(f"{DIRECT_REPLY}.") or objection_to(address):
            return "invalid"
        secret = self._cluster.apps.secret
        user = self._roles.task_sender(user, frame.task) if frame.task else user
        permit = read_permit(secret, user, frame.permit, self._clock())
        if trouble := (self._trouble_with(frame.node, permit) if permit else "bad_permit"):
            self._send_back(address, ReturnFrame(frame.node, trouble=trouble))
            return trouble
        assert permit
        route = sign(secret, f"route of {frame.node}", address)
        onward = NodeFrame(frame.node, permit.app_id, str(user), route, frame.payload, permit.interactive)
        properties = Properties(content_type=MSGPACK, user_id=self._brokers.user, expiration=str(FRAME_LIFE_MS))
        await self._orders.publish(names.ORDERS_EXCHANGE, frame.node, msgspec.msgpack.encode(onward), properties)
        return "ok"

    async def _to_user(self, delivery: Delivery, sender: str) -> str:
        frame = _decode_return(delivery.body)
        self._roles.require_agent_of(sender, frame.node)
        address = verify(self._cluster.apps.secret, f"route of {frame.node}", frame.route)
        if address is None:
            return "not_authorized"
        self._send_back(address, ReturnFrame(frame.node, payload=frame.payload))
        return "ok"

    def _trouble_with(self, name: str, permit: Permit) -> Trouble | None:
        node = self._cluster.nodes.get(name)
        if node is None:
            return "node_removed"
        if node.lost:
            return "node_lost"
        needed = {CHANNELS, SESSIONS} if permit.interactive else {CHANNELS}
        return None if node.spec.runner and needed.issubset(node.spec.runner.features) else "no_channels"

    def _send_back(self, address: str, frame: ReturnFrame) -> None:
        self._replier.send(address, msgspec.msgpack.encode(frame), Properties(content_type=MSGPACK))
