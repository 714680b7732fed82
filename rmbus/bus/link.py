"""Plain connections. aio-pika's robust ones would replay streams and recreate deleted queues without a word."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from typing import Any

import aio_pika
import aiormq
from aiormq.abc import AbstractChannel, ChannelFrame
from pamqp.body import ContentBody
from pamqp.commands import Basic
from pamqp.header import ContentHeader

from rmbus.bus import sockets, tolerance
from rmbus.bus.addresses import Address
from rmbus.bus.errors import BrokerLost, BrokerRefusal, translate, translated
from rmbus.failover import Failover

Delivery = sockets.Delivery
Properties = Basic.Properties
OnLoss = Callable[[BrokerLost | BrokerRefusal], None]

_HEARTBEAT_SECONDS = 5
_CLOSE_SECONDS = 1
_SUSPECT_DELAY = 1
# aiormq buffers 10. Past that a busy head would move only a few messages in a turn of the event loop.
_FRAMES_BUFFERED = 90
_WRITES_BUFFERED = 20_000

_closing: set[asyncio.Task[None]] = set()


def adapt_libraries() -> None:
    """These changes hold for the whole process, so rmbus's own programs make them, and the client never does."""
    tolerance.install()
    aiormq.Connection.FRAME_BUFFER_SIZE = _WRITES_BUFFERED
    # Each failure is raised and reported once, in rmbus's own words.
    for library in ("aiormq", "aio_pika"):
        logging.getLogger(library).setLevel(logging.CRITICAL)


class Channel:
    """aiormq's channel, which is twice as fast as aio-pika's, with rmbus's errors."""

    def __init__(self, raw: AbstractChannel, consumers: sockets.Consumers, on_loss: OnLoss) -> None:
        assert isinstance(raw, aiormq.Channel)
        self.raw = raw
        self._consumers = consumers
        self._on_loss: OnLoss | None = on_loss
        raw.closing.add_done_callback(lambda done: self._lose(None if done.cancelled() else done.exception()))
        raw.on_consumer_cancel_callbacks.add(lambda *_: self._lose(BrokerLost("a queue was deleted")))

    async def publish(self, exchange: str, key: str, body: bytes, properties: Properties) -> None:
        """Waits for the broker's confirm, if the channel has confirms."""
        raw = self.raw
        if raw.publisher_confirms or raw.is_closed or not 0 < len(body) <= raw.max_content_size:
            with translated():
                await raw.basic_publish(body, exchange=exchange, routing_key=key, properties=properties, wait=False)
        else:
            # Half of what aiormq spends on a message goes on keeping track of confirms, even if there are none.
            content = ChannelFrame.marshall(raw.number, [ContentHeader(0, len(body), properties), ContentBody(body)])
            await raw.write_queue.put(ChannelFrame(_publish_frame(raw.number, exchange, key) + content.payload, False))

    async def consume(
        self, queue: str, deliver: Callable[[Delivery], None], prefetch: int | None, **arguments: Any
    ) -> None:
        """With no prefetch there are no acks. An argument `x_priority` is sent as `x-priority`."""
        assert self.raw.number not in self._consumers, "a channel has one consumer"
        self._consumers[self.raw.number] = deliver
        with translated():
            if prefetch:
                await self.raw.basic_qos(prefetch_count=prefetch)
            table = {name.replace("_", "-"): value for name, value in arguments.items()}
            await self.raw.basic_consume(queue, _never_called, no_ack=not prefetch, arguments=table)

    async def ack(self, delivery: Delivery, *, multiple: bool) -> None:
        with translated():
            await self.raw.basic_ack(delivery.delivery_tag, multiple=multiple, wait=False)

    async def close(self) -> None:
        if self._on_loss:  # After the first call, the number may be another channel's.
            self._consumers.pop(self.raw.number, None)
        self._on_loss = None
        with suppress(BrokerLost, BrokerRefusal), translated():
            await self.raw.close()

    def _lose(self, error: BaseException | None) -> None:
        if self._on_loss:
            self._on_loss(translate(error))


async def _never_called(_: object) -> None:
    """aiormq wants a consumer, but the socket takes deliveries before it sees them."""


@lru_cache(maxsize=256)
def _publish_frame(channel: int, exchange: str, key: str) -> bytes:
    return ChannelFrame.marshall(channel, [Basic.Publish(exchange=exchange, routing_key=key)]).payload


class Link:
    """One connection. It is lost as soon as any of its channels is, and is then of no more use."""

    def __init__(self, address: Address, connection: aio_pika.abc.AbstractConnection, socket: sockets.Socket) -> None:
        assert connection.transport
        self.address = address
        self.loss: BrokerLost | BrokerRefusal | None = None
        self.on_loss: Callable[[], object] = lambda: None
        self._connection = connection
        self._socket = socket
        self._raw = connection.transport.connection
        self._raw.closing.add_done_callback(
            lambda done: self.lose(translate(None if done.cancelled() else done.exception()))
        )

    @property
    def broker_version(self) -> str:
        return str(self._raw.server_properties["version"])

    async def channel(self, *, confirms: bool = False) -> Channel:
        with translated():
            raw = await self._raw.channel(publisher_confirms=confirms, frame_buffer_size=_FRAMES_BUFFERED)
            return Channel(raw, self._socket.consumers, self.lose)

    @asynccontextmanager
    async def answering(self, seconds: float) -> AsyncIterator[asyncio.Timeout]:
        """Bounds a wait on a broker that may be frozen, cut off or under an alarm."""
        try:
            async with asyncio.timeout(seconds) as deadline:
                yield deadline
        except TimeoutError:
            raise BrokerLost("the broker has stopped answering") from None

    def lose(self, error: BrokerLost | BrokerRefusal) -> None:
        if self.loss is None:
            self.loss = error
            self.on_loss()

    def check(self) -> None:
        if self.loss:
            raise self.loss

    def abandon(self) -> None:
        """Close in the background, since a silent broker would keep the caller waiting."""
        self.lose(BrokerLost("the connection was closed"))
        task = asyncio.create_task(self._close())
        _closing.add(task)
        task.add_done_callback(_closing.discard)

    async def _close(self) -> None:
        with suppress(Exception):
            # aio-pika's own close never returns if the loop ends in the middle of it.
            await self._raw.close(aio_pika.exceptions.ConnectionClosed)
            await self._connection.close()


async def finish_closing() -> None:
    """Give abandoned links a moment to say goodbye."""
    loop = asyncio.get_running_loop()
    if tasks := [task for task in _closing if task.get_loop() is loop]:
        await asyncio.wait(tasks, timeout=_CLOSE_SECONDS)


class Brokers:
    """The nodes of one broker cluster. Connections are raced, and the winner is remembered."""

    def __init__(self, urls: str | Iterable[str]) -> None:
        self.addresses = [Address.parse(url) for url in ([urls] if isinstance(urls, str) else urls)]
        if len({(address.user, address.vhost) for address in self.addresses}) != 1:
            raise ValueError("give one or more broker addresses, all with the same user and virtual host")
        self.user = self.addresses[0].user
        self._failover = Failover(self.addresses, patience=3)
        self._suspect: Address | None = None

    async def connect(self, purpose: str, timeout: float) -> Link:
        """Raises AllFailed, with a cause for each address, or BrokerRefusal."""
        try:
            return await self._failover.hedged(lambda address: self._open(address, purpose), timeout, Link.abandon)
        except BrokerRefusal:
            # The virtual host may be down on that node alone.
            if self._failover.chosen:
                self.distrust(self._failover.chosen)
            raise

    def distrust(self, address: Address) -> None:
        """A node that is cut off still accepts connections, so the others get a head start in the next race."""
        self._failover.forget(address)
        self._suspect = address if len(self.addresses) > 1 else None

    async def _open(self, address: Address, purpose: str) -> Link:
        if address == self._suspect and self._failover.chosen != address:
            await asyncio.sleep(_SUSPECT_DELAY)
        if files := address.unreadable_files():
            raise BrokerRefusal(f"can't read {' or '.join(files)}, which the address names for TLS")
        url = address.url.update_query(
            {"heartbeat": _HEARTBEAT_SECONDS, "name": f"rmbus {purpose}", **address.url.query}
        )
        connection, socket = aio_pika.Connection(url), sockets.Socket()
        connection.kwargs["transport_factory"] = socket
        with translated():
            try:
                await connection.connect()
                return Link(address, connection, socket)
            except BaseException as error:
                await connection.close()  # Otherwise its finalizer does, in whichever thread collects it.
                if isinstance(error, ValueError) and not isinstance(error, OSError):  # A bad certificate is both.
                    raise BrokerRefusal(f"a part of the address {address} can't be used: {error}") from None
                # aiormq drops the broker's own words at this step.
                if "Connection.OpenOk" in str(error):
                    raise BrokerRefusal(
                        f"virtual host {address.vhost} is missing, down, or closed to {address.user}"
                    ) from None
                raise
