"""Channels' payloads on the socket between the agent and the supervisor: each is its length, and then its bytes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rmbus.agent.supervisor.channel import socket_path

HEADER_BYTES = 4


@contextmanager
def channels_path(state_dir: Path) -> Iterator[str]:
    with socket_path(state_dir) as beside:
        yield os.fspath(Path(beside).with_name("channels.socket"))


def pack(payload: bytes) -> bytes:
    return len(payload).to_bytes(HEADER_BYTES) + payload


def take_packets(received: bytearray) -> list[bytes]:
    """Takes the whole packets out of the buffer."""
    packets = []
    while len(received) >= (end := HEADER_BYTES + int.from_bytes(received[:HEADER_BYTES])):
        packets.append(bytes(received[HEADER_BYTES:end]))
        del received[:end]
    return packets
