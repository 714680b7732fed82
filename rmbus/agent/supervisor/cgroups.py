"""Limits through cgroup v2, where the supervisor has been given a group of its own.

An operator or systemd may remove a group at any time, so nothing that reads one may fail.
"""

import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

_CPU_PERIOD = 100_000  # Microseconds.
_SYSTEMD_RUNS = Path("/run/systemd/system")


class TaskGroup:
    """`free_cores` is shared by all of a node's groups, which take their cores from it and give them back.

    A group that gets none runs on `shared_cores`, or else on all.
    """

    def __init__(self, folder: Path, free_cores: set[int], shared_cores: Sequence[int] = ()) -> None:
        self._folder = folder
        self._free_cores = free_cores
        self._shared_cores = shared_cores
        self.cores: list[int] = []
        folder.mkdir(exist_ok=True)

    def limit(self, memory_mb: int, cpu: float) -> None:
        folder = self._folder
        (folder / "memory.max").write_text(str(memory_mb * 2**20))
        (folder / "memory.oom.group").write_text("1")
        self.release_cores()
        self.cores = take_cores(self._free_cores, cpu)
        optional = {
            "memory.swap.max": "0",
            "cpu.max": f"{max(round(cpu * _CPU_PERIOD), 1000) if cpu else 'max'} {_CPU_PERIOD}",
            "cpuset.cpus": ",".join(map(str, self.cores or self._shared_cores))
            or self._read("../cpuset.cpus.effective"),
        }
        for name, value in optional.items():
            if (folder / name).exists():
                (folder / name).write_text(value)

    def release_cores(self) -> None:
        self._free_cores.update(self.cores)
        self.cores = []

    def enter(self) -> None:
        (self._folder / "cgroup.procs").write_text("0")

    def out_of_memory(self) -> Literal["task", "machine"] | None:
        """Whose memory had run out, if the kernel has killed any of its processes."""
        events = self._counts("memory.events")
        if not events.get("oom_kill"):
            return None
        return "task" if events.get("oom") else "machine"

    def peak_bytes(self) -> int:
        """Linux before 5.19 keeps no peak, so there the caller must keep the largest answer."""
        return int(self._read("memory.peak") or self._read("memory.current") or 0)

    def cpu_seconds(self) -> float:
        return self._counts("cpu.stat").get("usage_usec", 0) / 1e6

    def kill(self) -> None:
        with suppress(OSError):  # Linux has had this file since 5.14.
            (self._folder / "cgroup.kill").write_text("1")

    def remove(self) -> bool:
        """It can't be removed while its last processes are dying."""
        with suppress(OSError):
            self._folder.rmdir()
        return not self._folder.exists()

    def _read(self, name: str) -> str:
        try:
            return (self._folder / name).read_text()
        except OSError:
            return ""

    def _counts(self, name: str) -> dict[str, int]:
        return {key: int(count) for key, count in map(str.split, self._read(name).splitlines())}


def take_cores(free_cores: set[int], cpu: float) -> list[int]:
    """Only whole cores are pinned, and only if there are enough."""
    cores = sorted(free_cores)[: int(cpu)] if cpu == int(cpu) and cpu <= len(free_cores) else []
    free_cores.difference_update(cores)
    return cores


def delegated_group(mount: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> Path | None:
    """Take over the supervisor's own group if it may, it has the memory controller, and nobody else is in it."""
    try:
        (own,) = (line[4:] for line in membership.read_text().splitlines() if line.startswith("0::/"))
        base = mount / own
        controllers = {"memory", "cpu", "cpuset"} & set((base / "cgroup.controllers").read_text().split())
        members = set(map(int, (base / "cgroup.procs").read_text().split()))
        if "memory" not in controllers or not members <= {os.getpid(), os.getppid()} or _is_kept_by_systemd(own):
            return None
        # A group that hands controllers down may hold no process itself.
        (base / "supervisor").mkdir(exist_ok=True)
        for pid in members:
            (base / "supervisor" / "cgroup.procs").write_text(str(pid))
        (base / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in sorted(controllers)))
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    return base


def _is_kept_by_systemd(group: str) -> bool:
    """Root can write to any unit's group, but systemd undoes that at its next reload unless it has delegated it."""
    unit = group.rpartition("/")[2]
    if not (unit.endswith((".service", ".scope")) and _SYSTEMD_RUNS.exists()):
        return False
    manager = "--user" if "/user@" in group else "--system"
    answer = subprocess.run(
        ["systemctl", manager, "show", "--property=Delegate", "--value", "--", unit],
        env={"PATH": os.defpath, "XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}"},
        capture_output=True,
        timeout=10,
    )
    return answer.stdout.strip() != b"yes"
