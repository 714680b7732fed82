"""The AMQP side of input: checking a message's properties, answering it, and setting it aside."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from rmbus.bus import tolerance
from rmbus.bus.link import Properties
from rmbus.bus.replier import Replier, objection_to
from rmbus.head.backlog import Input
from rmbus.messages import codec, names
from rmbus.messages.codec import Decoded
from rmbus.messages.replies import Refused, Reply

_KEPT_OF_OVERSIZED = 2**20


class ReplyAddress(NamedTuple):
    """All that is kept of a request that waits for news."""

    queue: str
    correlation_id: str | None
    encoding: str

    def properties(self) -> Properties:
        return Properties(content_type=self.encoding, correlation_id=self.correlation_id)


def open_envelope(message: Input) -> Decoded:
    properties = message.delivery.header.properties
    if not tolerance.is_readable(properties):
        raise Refused("invalid", "the AMQP properties can't be decoded")
    if properties.reply_to and (objection := objection_to(properties.reply_to)):
        raise Refused("invalid", objection)
    if was_dead_lettered(properties):
        raise Refused("not_authorized", "a dead-lettered message is refused, as its `user_id` may not be its sender's")
    return codec.decode(message.queue, message.delivery.body, codec.encoding_of(properties.content_type))


def was_dead_lettered(properties: Properties) -> bool:
    # A stream drops `x-death`, which is a list, and keeps the other.
    return bool(properties.headers and properties.headers.keys() & {"x-death", "x-first-death-queue"})


def is_from(users: Collection[str], properties: Properties) -> bool:
    return properties.user_id in users and not was_dead_lettered(properties)


def reply_address(message: Input) -> ReplyAddress | None:
    asked = message.delivery.header.properties
    if asked.reply_to and tolerance.is_readable(asked) and not objection_to(asked.reply_to):
        return ReplyAddress(asked.reply_to, asked.correlation_id, codec.encoding_of(asked.content_type))
    return None


def answer(replier: Replier, message: Input, reply: Reply) -> None:
    if address := reply_address(message):
        # An agent needs few of its replies, and a sender who is told to try again does so without one too.
        send = replier.send_unconfirmed if message.queue == names.AGENTS or reply.retry_after else replier.send
        send(address.queue, codec.encode(reply, address.encoding), address.properties())


def send_replies(replier: Replier, replies: Iterable[tuple[object, Reply]]) -> None:
    """Many waiting requests may share one reply, which is then encoded once."""
    bodies: dict[tuple[int, str], bytes] = {}
    for address, reply in replies:
        if isinstance(address, ReplyAddress):
            if (key := (id(reply), address.encoding)) not in bodies:
                bodies[key] = codec.encode(reply, address.encoding)
            replier.send(address.queue, bodies[key], address.properties())


def set_aside(replier: Replier, message: Input, reply: Reply) -> None:
    properties, body = message.delivery.header.properties, message.delivery.body
    headers = {
        "x-rmbus-reason": reply.message,
        "x-rmbus-error": reply.error,
        "x-rmbus-queue": message.queue,
        "x-rmbus-user": properties.user_id,
        "x-rmbus-message-id": properties.message_id,
    }
    texts = {name: text.encode(errors="replace").decode() for name, text in headers.items() if text}
    kept = body[:_KEPT_OF_OVERSIZED] if reply.error == "too_large" else body
    content_type = codec.encoding_of(properties.content_type)
    replier.send(names.REJECTED, kept, Properties(content_type=content_type, delivery_mode=2, headers=dict(texts)))
