"""What this machine has, and how much of it is in use."""

import os
import subprocess
from contextlib import suppress

import psutil

from rmbus.agent import gpus
from rmbus.messages.fields import Amounts

_MB = 2**20
_LEAST_KEPT_MB = 512


def capacity(kept_mb: int | None = None) -> Amounts:
    """Some memory is kept back for the system: by default 5%, and at least 512 MB unless that is over half."""
    memory = psutil.virtual_memory().total // _MB
    kept_mb = min(max(memory // 20, _LEAST_KEPT_MB), memory // 2) if kept_mb is None else kept_mb
    amounts: Amounts = {"memory_mb": max(memory - kept_mb, 0), "cpu": len(os.sched_getaffinity(0))}
    return amounts | ({"gpu": count} if (count := count_gpus()) else {})


def count_gpus() -> int:
    return len(gpus.found())


def logout_removes_shared_memory() -> bool:
    """Whether systemd deletes all of a user's shared memory when they log out, that of their tasks too."""
    with suppress(OSError, subprocess.SubprocessError):
        command = ["loginctl", "show-user", "--property=RemoveIPC", "--value"]
        return subprocess.run(command, capture_output=True, timeout=5).stdout.strip() == b"yes"
    return False


def use() -> Amounts:
    """CPU use is the mean since the last call."""
    memory = psutil.virtual_memory()
    cores = psutil.cpu_percent() / 100 * (psutil.cpu_count() or 1)
    return {"memory_mb": (memory.total - memory.available) // _MB, "cpu": round(cores, 3)}
