"""Messages on a task's socket: each is its length, and then its MessagePack."""

import asyncio
import math

import msgspec

from rmbus.messages.fields import Message
from rmbus.messages.task_calls import PACKET_HEADER_BYTES


class Packets:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, most_unread: float = math.inf
    ) -> None:
        self._reader, self._writer = reader, writer
        self._most_unread = most_unread

    def post(self, message: Message) -> None:
        """It never waits, so it hangs up on a peer that has left too much unread."""
        if self._writer.transport.get_write_buffer_size() > self._most_unread:
            self.close()
        if not self._writer.is_closing():
            packet = msgspec.msgpack.encode(message)
            self._writer.write(len(packet).to_bytes(PACKET_HEADER_BYTES) + packet)

    async def send(self, message: Message) -> None:
        self.post(message)
        await self._writer.drain()

    async def receive(self, most: float = math.inf) -> bytes:
        """Raises EOFError or OSError when the peer has hung up, and ValueError for a packet that is too long."""
        size = int.from_bytes(await self._reader.readexactly(PACKET_HEADER_BYTES))
        if size > most:
            raise ValueError(f"a packet has {size} bytes, and the most is {most}")
        return await self._reader.readexactly(size)

    def close(self) -> None:
        self._writer.transport.abort()
