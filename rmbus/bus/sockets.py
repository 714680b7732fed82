"""The socket under an aiormq connection, which takes two short cuts, as a master has thousands of messages a second.

- aiormq passes each of a delivery's three frames through a queue, and then starts a task. That costs several times
  what handling a heartbeat does. So deliveries are picked out as the bytes arrive, and aiormq gets all other frames.
- Each write is a system call, and wakes the broker. So what is written in one turn of the event loop goes out together.
"""

import asyncio
import logging
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from aiormq.connection import TransportFactory
from pamqp import constants
from pamqp.header import ContentHeader
from pamqp.heartbeat import Heartbeat
from yarl import URL

_FRAME_START = struct.Struct(">BHI")  # Its type, its channel and the size of its payload. An end mark follows that.
_HEADER_START = struct.Struct(">4xQH")  # The size of the body, and a flag for each property that is there.
_BASIC_DELIVER = struct.pack(">HH", 60, 60)
_VARYING_PROPERTIES = 0x2400  # The flags of `headers` and `correlation_id`.
_HEADERS_REMEMBERED = 2**15
_SIGN_OF_LIFE_SECONDS = 1


@dataclass(slots=True)
class Delivery:
    """Deliveries with the same properties may share a header, so it must not be changed."""

    delivery_tag: int
    redelivered: bool
    exchange: str
    routing_key: str
    header: ContentHeader
    body: bytes


@dataclass(slots=True)
class _Arriving:
    """A delivery whose frames have not all come."""

    method: bytes
    parts: list[bytes]
    header: ContentHeader | None = None
    missing: int = 0


Consumers = dict[int, Callable[[Delivery], None]]  # By the number of the channel, which has at most one.


class Socket(TransportFactory):
    def __init__(self) -> None:
        self.consumers: Consumers = {}

    async def create(self, url: URL, **options: Any) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        tls = await options["ssl_context_provider"].get_context() if url.scheme == "amqps" else None
        loop, reader = asyncio.get_running_loop(), _Reader(self.consumers)
        protocol = asyncio.StreamReaderProtocol(reader)
        transport, _ = await loop.create_connection(lambda: protocol, url.host or "", url.port or 0, ssl=tls)
        return reader, _Writer(transport, protocol, reader, loop)


class _Reader(asyncio.StreamReader):
    def __init__(self, consumers: Consumers) -> None:
        super().__init__()
        self._consumers = consumers
        self._unread = b""
        self._arriving: dict[int, _Arriving] = {}  # By channel.
        self._now = asyncio.get_running_loop().time
        self._passed_at = self._now()

    def feed_data(self, data: Any) -> None:
        data, at = self._unread + data, 0
        while len(data) - at > _FRAME_START.size:
            kind, channel, size = _FRAME_START.unpack_from(data, at)
            end = at + _FRAME_START.size + size
            if end >= len(data):
                break
            if not self._take(kind, channel, data[end - size : end]):
                self._pass_on(data[at : end + 1])
            at = end + 1
        self._unread = data[at:]
        # A busy broker sends no heartbeats, and aiormq drops a connection on which it has seen no frame for long.
        if at and self._now() - self._passed_at > _SIGN_OF_LIFE_SECONDS:
            self._pass_on(Heartbeat.marshal())

    def feed_eof(self) -> None:
        """What is left over tells aiormq why the connection ended, if the other side doesn't speak its protocol."""
        if self._unread:
            self._pass_on(self._unread)
            self._unread = b""
        super().feed_eof()

    def _pass_on(self, frame: bytes) -> None:
        self._passed_at = self._now()
        super().feed_data(frame)

    def _take(self, kind: int, channel: int, payload: bytes) -> bool:
        """Returns whether the frame is part of a delivery."""
        if kind == constants.FRAME_METHOD:
            if is_delivery := payload.startswith(_BASIC_DELIVER):
                self._arriving[channel] = _Arriving(payload, [])
            return is_delivery
        if (arriving := self._arriving.get(channel)) is None:
            return False
        if arriving.header is None:
            arriving.missing, flags = _HEADER_START.unpack_from(payload)
            arriving.header = (_read_header if flags & _VARYING_PROPERTIES else _recall_header)(payload[12:])
        else:
            arriving.parts.append(payload)
            arriving.missing -= len(payload)
        if arriving.missing <= 0:
            del self._arriving[channel]
            self._deliver(channel, _delivery(arriving.method, arriving.header, b"".join(arriving.parts)))
        return True

    def _deliver(self, channel: int, delivery: Delivery) -> None:
        """A message that its consumer can't read must not end the connection."""
        try:
            if consumer := self._consumers.get(channel):
                consumer(delivery)
        except Exception:
            logging.getLogger("aiormq").exception("a consumer failed")


def _read_header(properties: bytes) -> ContentHeader:
    header = ContentHeader()
    header.unmarshal(bytes(12) + properties)
    return header


# All of an agent's heartbeats have the same properties.
_recall_header = lru_cache(_HEADERS_REMEMBERED)(_read_header)


def _delivery(method: bytes, header: ContentHeader, body: bytes) -> Delivery:
    """`basic.deliver` has a consumer tag, a delivery tag, a flag, an exchange and a key. A text follows its length."""
    tag_at = 5 + method[4]
    exchange_at = tag_at + 10
    key_at = exchange_at + method[exchange_at - 1] + 1
    return Delivery(
        int.from_bytes(method[tag_at : tag_at + 8]),
        bool(method[tag_at + 8]),
        method[exchange_at : key_at - 1].decode(errors="surrogateescape"),
        method[key_at:].decode(errors="surrogateescape"),
        header,
        body,
    )


class _Writer(asyncio.StreamWriter):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._unsent: list[bytes] = []

    def write(self, data: Any) -> None:
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._flush)
        self._unsent.append(data)

    async def drain(self) -> None:
        self._flush()
        await super().drain()

    def write_eof(self) -> None:
        self._flush()
        super().write_eof()

    def close(self) -> None:
        self._flush()
        super().close()

    def _flush(self) -> None:
        unsent, self._unsent = self._unsent, []
        if unsent and not self.is_closing():
            super().write(b"".join(unsent))
