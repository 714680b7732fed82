"""Sending frames to the relay, which the first release's accounts may not do."""

import msgspec

from rmbus.bus.errors import BrokerRefusal
from rmbus.bus.exchange import DIRECT_REPLY
from rmbus.bus.link import Channel, Link, Properties
from rmbus.messages import names
from rmbus.messages.channels import Frame, ReturnFrame
from rmbus.messages.codec import MSGPACK


async def send_frame(channel: Channel, user: str, frame: Frame | ReturnFrame) -> None:
    key, reply_to = (names.FROM_USERS, DIRECT_REPLY) if isinstance(frame, Frame) else (names.FROM_NODES, None)
    properties = Properties(content_type=MSGPACK, user_id=user, reply_to=reply_to)
    await channel.publish(names.INPUT_EXCHANGE, key, msgspec.msgpack.encode(frame), properties)


async def may_send(link: Link, key: str) -> bool:
    """Tries an empty frame, which a relay ignores. A refusal loses the link."""
    try:
        await (await link.channel(confirms=True)).publish(names.INPUT_EXCHANGE, key, b"", Properties())
    except BrokerRefusal:
        return False
    return True
