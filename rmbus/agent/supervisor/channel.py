"""What the agent and the supervisor say to each other: lines of JSON on a socket in the state folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from rmbus.messages.orders import Order, TaskReport


class Terms(msgspec.Struct, tag="terms"):
    """The agent's first message."""

    only_user: str | None  # Run this user's tasks alone, as the supervisor's own account.
    min_uid: int
    bound: bool  # End all tasks and exit when the agent goes.
    gpus: list[str] = []  # The node's GPUs, as CUDA_VISIBLE_DEVICES names them.


class Status(msgspec.Struct):
    run: int
    limits: Literal["cgroup", "watchdog"]
    obeyed: tuple[int, int]
    tasks: list[TaskReport]
    foreign: int  # Running tasks of another cluster.
    urgent: bool  # A task has ended since the last status.
    features: list[str] = []
    pulse: float = 0  # It sends a status at least this often, in seconds. The first release's sends only news.
    parting: bool = False  # It is stopping its tasks, and will exit without starting any more.


decode_request = msgspec.json.Decoder(Terms | Order).decode
decode_status = msgspec.json.Decoder(Status).decode


def encode_line(message: Terms | Order | Status) -> bytes:
    return msgspec.json.encode(message) + b"\n"


@contextmanager
def socket_path(state_dir: Path) -> Iterator[str]:
    """A socket's path may have only 107 bytes, so it is named through a descriptor of its folder."""
    folder = os.open(state_dir, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/supervisor.socket"
    finally:
        os.close(folder)
