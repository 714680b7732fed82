"""The agent's connection: heartbeats go up, and replies and orders come down."""

import asyncio
import secrets
from collections.abc import Callable, Collection
from typing import Any

import msgspec
import structlog

from rmbus.bus.errors import translated
from rmbus.bus.exchange import DIRECT_REPLY
from rmbus.bus.frames import send_frame
from rmbus.bus.link import Channel, Delivery, Link, Properties
from rmbus.messages import codec, names
from rmbus.messages.accounts import order_queue_prefix
from rmbus.messages.channels import NodeFrame, ReturnFrame
from rmbus.messages.fields import Message
from rmbus.messages.orders import LogOrder, Order
from rmbus.messages.replies import HeartbeatReply, Reply
from rmbus.messages.reports import HEARTBEAT_LIFE_MS

log = structlog.get_logger()

_FRAMES_AHEAD = 2  # Of a heartbeat, which shares their connection.
_QUEUE_BOUNDS: dict[str, Any] = {"x-max-length": 1000, "x-max-length-bytes": 256 * 2**20}
_decode_frame = msgspec.msgpack.Decoder(NodeFrame).decode
_decode_order = msgspec.json.Decoder(Order | LogOrder).decode
_decode_reply = msgspec.json.Decoder(Reply | HeartbeatReply).decode


class Uplink:
    def __init__(self, link: Link, channel: Channel, confirmed: Channel) -> None:
        self._link = link
        self._channel = channel
        self._confirmed = confirmed
        self._frame_slots = asyncio.Semaphore(_FRAMES_AHEAD)

    @staticmethod
    async def open(link: Link, on_reply: Callable[[Reply], None]) -> "Uplink":
        channel = await link.channel()
        await channel.consume(DIRECT_REPLY, lambda delivery: on_reply(_decode_reply(delivery.body)), None)
        return Uplink(link, channel, await link.channel(confirms=True))

    async def listen(
        self, node: str, heads: Collection[str], on_order: Callable[[Order | LogOrder | NodeFrame], None]
    ) -> None:
        def deliver(delivery: Delivery) -> None:
            properties = delivery.header.properties
            # Anyone who can dead-letter a head's message could send it on with the head's name on it.
            if properties.user_id not in heads or "x-death" in (properties.headers or ()):
                log.warning("ignored an order that is not from a head; see --head-user", user=properties.user_id)
                return
            if (delivery.exchange, delivery.routing_key) != (names.ORDERS_EXCHANGE, node):
                return  # A head sent it elsewhere, and a binding brought it here.
            try:
                order = (_decode_frame if properties.content_type == codec.MSGPACK else _decode_order)(delivery.body)
            except msgspec.DecodeError as error:
                log.warning("ignored an order that can't be read", cause=str(error))
                return
            if order.node == node:
                on_order(order)

        channel, queue = await self._link.channel(), order_queue_prefix(node) + secrets.token_hex(4)
        with translated():
            await channel.raw.queue_declare(queue, exclusive=True, arguments=_QUEUE_BOUNDS)
            await channel.raw.queue_bind(queue, names.ORDERS_EXCHANGE, node)
        await channel.consume(queue, deliver, None)

    async def send(self, message: Message, *, answered: bool = False) -> None:
        await self._publish(self._channel, message, answered=answered)

    async def send_last(self, message: Message) -> None:
        """Returns once the broker has it."""
        await self._publish(self._confirmed, message, answered=False)

    async def send_frame(self, frame: ReturnFrame) -> None:
        async with self._frame_slots:
            await send_frame(self._confirmed, self._link.address.user, frame)

    async def _publish(self, channel: Channel, message: Message, *, answered: bool) -> None:
        properties = Properties(
            content_type=codec.JSON,
            user_id=self._link.address.user,
            message_id="-",
            expiration=str(HEARTBEAT_LIFE_MS),
            reply_to=DIRECT_REPLY if answered else None,
        )
        await channel.publish(names.INPUT_EXCHANGE, names.AGENTS, codec.encode(message), properties)
