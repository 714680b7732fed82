"""Channels' payloads on the socket between the agent and the supervisor: each is its length, and then its bytes."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rmbus.agent.supervisor.channel import socket_path

HEADER_BYTES = 4
OUTPUT_SOCKET, SESSIONS_SOCKET = "channels.socket", "sessions.socket"


@contextmanager
def channels_path(state_dir: Path, name: str = OUTPUT_SOCKET) -> Iterator[str]:
    with socket_path(state_dir) as beside:
        yield os.fspath(Path(beside).with_name(name))


def listen(state_dir: Path, name: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    with channels_path(state_dir, name) as path:
        Path(path).unlink(missing_ok=True)
        listener.bind(path)
        Path(path).chmod(0o600)
    listener.setblocking(False)
    listener.listen(socket.SOMAXCONN)
    return listener


def pack(payload: bytes) -> bytes:
    return len(payload).to_bytes(HEADER_BYTES) + payload


def receive_packets(connection: socket.socket, received: bytearray, most: int) -> list[bytes]:
    """Reads without waiting, and gives the packets that are now whole. Raises ConnectionError if the peer has gone."""
    with suppress(BlockingIOError):
        if not (data := connection.recv(most)):
            raise ConnectionError
        received += data
    return take_packets(received)


def take_packets(received: bytearray) -> list[bytes]:
    """Takes the whole packets out of the buffer."""
    packets = []
    while len(received) >= (end := HEADER_BYTES + int.from_bytes(received[:HEADER_BYTES])):
        packets.append(bytes(received[HEADER_BYTES:end]))
        del received[:end]
    return packets
