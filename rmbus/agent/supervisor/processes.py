"""What /proc says about the machine's processes."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, among a process's flags.


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    session: int
    is_fork: bool  # It still runs its parent's program, so it may share its parent's pages.
    pages: tuple[int, int]  # The size of its address space, and how much of that is resident.


def read_proc(pid: int, name: str) -> bytes:
    """A process's file in /proc. It is empty if the process has gone, or is not ours to look into."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
            return file.read()
    except OSError:
        return b""


def all_processes() -> Iterator[Process]:
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):  # noqa: PTH208
        fields = read_proc(pid, "stat").rpartition(b")")[2].split()
        if fields and (fields[0] != b"Z" or int(fields[17]) > 1):  # A zombie's other threads may live on.
            parent, group, session = map(int, fields[1:4])
            is_fork = bool(int(fields[6]) & _FORKED_WITHOUT_EXEC)
            yield Process(pid, parent, group, session, is_fork, (int(fields[20]), int(fields[21])))


class ProcessTable:
    def __init__(self) -> None:
        self.by_pid = {process.pid: process for process in all_processes()}
        self._children: dict[int, list[Process]] = {}
        for process in self.by_pid.values():
            self._children.setdefault(process.parent, []).append(process)

    def trees(self, roots: Iterable[int]) -> list[Process]:
        """These processes and all their descendants, each once."""
        found = [self.by_pid[pid] for pid in set(roots) if pid in self.by_pid]
        seen = set(found)
        for process in found:
            children = [child for child in self._children.get(process.pid, ()) if child not in seen]
            seen.update(children)
            found += children
        return found


def own_children() -> list[int]:
    pid = os.getpid()
    try:
        with open(f"/proc/{pid}/task/{pid}/children", "rb", buffering=0) as file:  # noqa: PTH123
            return list(map(int, file.read().split()))
    except FileNotFoundError:  # Linux can be built without this file.
        return [process.pid for process in all_processes() if process.parent == pid]


def own_ancestor(pid: int) -> int:
    """The child of this process that is `pid` or is above it, or else 0."""
    while fields := read_proc(pid, "stat").rpartition(b")")[2].split():
        if int(fields[1]) == os.getpid():
            return pid
        pid = int(fields[1])
    return 0


def signal_all(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
