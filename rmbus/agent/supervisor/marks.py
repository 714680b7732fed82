"""Telling which task a process belongs to, once its parent has gone.

A task's processes inherit two signs. The *mark* is a variable, which names the supervisor's folder and the task. A
daemon may wipe its environment, so there is also the *tag*: a huge number in the soft limit on file locks. Linux has
ignored that limit since 2.4, but passes it on through fork, exec, setsid and setuid, and shows it in /proc.
"""

import os
import re
import signal
import time
import zlib
from collections.abc import Callable
from pathlib import Path

from rmbus.agent.supervisor.processes import ProcessTable, read_proc, signal_all

MARK = "RMBUS_MARK"

_SERIAL_BITS = 30
_TAG_LINE = re.compile(rb"^Max file locks +(\d+)", re.MULTILINE)
_DYING_SECONDS = 2


def folder_code(state_dir: Path) -> str:
    """A mark is this code, a colon and the task's id."""
    return f"{zlib.crc32(bytes(state_dir)):08x}"


def node_code(node: str, id_prefix: str) -> int:
    return 1 << 32 | zlib.crc32(f"{id_prefix} {node}".encode())


def make_tag(node: int, serial: int) -> int:
    """A tag is the node's code, followed by a number that differs among its running tasks."""
    return node << _SERIAL_BITS | serial % (1 << _SERIAL_BITS)


def node_code_in(tag: int) -> int:
    return tag >> _SERIAL_BITS


def tag_of(pid: int) -> int:
    found = _TAG_LINE.search(read_proc(pid, "limits"))
    return int(found[1]) if found else 0


def variables_of(pid: int) -> dict[str, str]:
    """Those that rmbus sets."""
    entries = (entry for entry in read_proc(pid, "environ").split(b"\0") if entry.startswith(b"RMBUS_"))
    return dict(entry.decode(errors="replace").partition("=")[::2] for entry in entries)


def kill_tasks_of_folder(state_dir: Path) -> None:
    """The tasks of a supervisor that died will be run again, so they must not go on."""
    start = folder_code(state_dir) + ":"
    _kill(lambda pid: variables_of(pid).get(MARK, "").startswith(start))


def kill_tasks_of_node(node: str, id_prefix: str) -> None:
    """End what any other supervisor on this machine has started for this node of this cluster."""
    code = node_code(node, id_prefix)

    def is_of_node(pid: int) -> bool:
        if node_code_in(tag_of(pid)) == code:
            return True
        variables = variables_of(pid)  # The first release's tasks have no tag.
        return variables.get("RMBUS_NODE") == node and variables.get(MARK, "").partition(":")[2].startswith(id_prefix)

    _kill(is_of_node)


def _kill(is_wanted: Callable[[int], bool]) -> None:
    """Kill these processes, their descendants and the sessions that they lead. Wait briefly for them to go."""
    deadline = time.monotonic() + _DYING_SECONDS
    stopped: set[int] = set()
    while time.monotonic() < deadline:
        table = ProcessTable()
        spared = {each.pid for each in table.trees([os.getpid()])}
        ancestor = os.getppid()
        while ancestor in table.by_pid:
            spared.add(ancestor)
            ancestor = table.by_pid[ancestor].parent
        roots = {pid for pid in table.by_pid if pid not in spared and (pid in stopped or is_wanted(pid))}
        roots |= {each.pid for each in table.by_pid.values() if each.session in roots}
        found = {each.pid for each in table.trees(roots)} - spared
        if not found:
            return
        if found <= stopped:
            signal_all(found, signal.SIGKILL)
            time.sleep(0.01)
        else:
            # Stop them all first, so that none forks out of sight, or acts on the death of another.
            signal_all(found, signal.SIGSTOP)
            stopped = found
    signal_all(stopped, signal.SIGKILL)
