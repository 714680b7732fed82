"""The exchanges, queues and streams of one cluster. A queue's arguments can't be changed once it exists."""

from typing import Any

from rmbus.bus.errors import translated
from rmbus.bus.link import Channel
from rmbus.messages import names

_MB = 2**20
HISTORY_MB = 512
FRAME_LIFE_MS = 10_000  # By then its reader has asked again.


def _stream(retained_mb: int, segment_mb: int) -> dict[str, Any]:
    return {
        "x-queue-type": "stream",
        "x-max-length-bytes": retained_mb * _MB,
        "x-stream-max-segment-size-bytes": segment_mb * _MB,
    }


# RabbitMQ 4 would drop a message after 20 deliveries, and 3.10 takes -1 to mean after one.
_QUORUM: dict[str, Any] = {"x-queue-type": "quorum", "x-delivery-limit": 1_000_000}
# A queue that grew for ever would set off the broker's alarm, which stops everyone's messages.
_BOUNDED = _QUORUM | {"x-max-length": 100_000, "x-max-length-bytes": 256 * _MB, "x-overflow": "reject-publish"}

# All are replicated. A classic queue can't be declared while its node is down, and then no head could connect.
QUEUES: dict[str, dict[str, Any]] = {
    **dict.fromkeys(names.INPUT_QUEUES, _BOUNDED),
    names.AGENTS: _QUORUM | {"x-max-length-bytes": 256 * _MB},  # The newest heartbeats are the ones that matter.
    names.REJECTED: _QUORUM | {"x-max-length": 1000, "x-max-length-bytes": 64 * _MB},
    names.STATE: _stream(256, 16),
    names.SYSTEM: _stream(32, 4),
    names.JOURNAL: _stream(512, 16),
    names.HISTORY: _stream(HISTORY_MB, 16),
}
EXCHANGES = (names.INPUT_EXCHANGE, names.EVENTS_EXCHANGE, names.ORDERS_EXCHANGE)
BINDINGS = [
    *((queue, names.INPUT_EXCHANGE, queue) for queue in names.INPUT_QUEUES),
    (names.STATE, names.EVENTS_EXCHANGE, "state.*"),
    (names.SYSTEM, names.EVENTS_EXCHANGE, "system.*"),
]


async def declare_topology(channel: Channel) -> None:
    """Safe to repeat. It leaves out the history's stream, so that a head that may not use that one still runs."""
    with translated():
        for exchange in EXCHANGES:
            await channel.raw.exchange_declare(exchange, exchange_type="topic", durable=True)
        for queue, arguments in QUEUES.items():
            if queue != names.HISTORY:
                await channel.raw.queue_declare(queue, durable=True, arguments=arguments)
        for queue, exchange, key in BINDINGS:
            await channel.raw.queue_bind(queue, exchange, key)


async def declare_relay_queue(channel: Channel, queue: str, key: str) -> None:
    """It goes with its connection, and drops its oldest frames when it is full."""
    bounds: dict[str, Any] = {"x-max-length": 20_000, "x-max-length-bytes": 64 * _MB, "x-message-ttl": FRAME_LIFE_MS}
    with translated():
        await channel.raw.queue_declare(queue, exclusive=True, arguments=bounds)
        await channel.raw.queue_bind(queue, names.INPUT_EXCHANGE, key)


async def declare_history(channel: Channel) -> None:
    with translated():
        await channel.raw.queue_declare(names.HISTORY, durable=True, arguments=QUEUES[names.HISTORY])


async def declare_history_queue(channel: Channel, queue: str, key: str | None) -> None:
    """For records that heads give each other. It goes with its connection, and whoever gets no answer asks again."""
    with translated():
        await channel.raw.queue_declare(queue, exclusive=True, arguments={"x-max-length": 100})
        if key:
            await channel.raw.queue_bind(queue, names.EVENTS_EXCHANGE, key)
