"""Each task's socket for calling rmbus. The supervisor finds out who has connected, and the agent does the rest.

The socket is named after the task's tag, which its processes inherit even if they empty their environment. Anyone on
the machine can connect to it, so the kernel is asked who did. A caller that belongs to the task is handed to the agent.
"""

import os
import secrets
import selectors
import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec

from rmbus.agent.supervisor.channel import socket_path
from rmbus.agent.supervisor.marks import make_tag
from rmbus.messages.task_calls import socket_address

_CREDENTIALS = struct.Struct("iII")  # A pid, a uid and a gid.


class Visitor(msgspec.Struct):
    """It comes with the descriptor of a connection."""

    task: str
    user: str


@contextmanager
def visitors_path(state_dir: Path) -> Iterator[str]:
    with socket_path(state_dir) as beside:
        yield os.fspath(Path(beside).with_name("visitors.socket"))


class Doors:
    """`is_of_task` is given a pid and a task's id."""

    def __init__(self, state_dir: Path, selector: selectors.BaseSelector, is_of_task: Callable[[int, str], bool]):
        self._selector = selector
        self._is_of_task = is_of_task
        self._listeners: dict[str, socket.socket] = {}
        self._agent: socket.socket | None = None
        self._for_agent = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with visitors_path(state_dir) as path:
            Path(path).unlink(missing_ok=True)
            self._for_agent.bind(path)
            Path(path).chmod(0o600)
        self._for_agent.listen()
        selector.register(self._for_agent, selectors.EVENT_READ, self._accept_agent)

    def reserve(self, task_id: str, node_code: int) -> int:
        """Returns the task's tag. It is drawn by chance, so that nobody can take the socket's name first."""
        listener = self._listeners[task_id] = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        tag = make_tag(node_code, secrets.randbits(32))
        try:
            listener.bind(socket_address(tag))
        except OSError:
            tag = make_tag(node_code, secrets.randbits(32))  # On a full node, one draw in 250,000 is taken.
            listener.bind(socket_address(tag))
        return tag

    def open(self, visitor: Visitor, uid: int) -> None:
        listener = self._listeners[visitor.task]
        listener.listen()
        self._selector.register(listener, selectors.EVENT_READ, partial(self._admit, listener, visitor, uid))

    def close(self, task_id: str) -> None:
        if listener := self._listeners.pop(task_id, None):
            with suppress(KeyError):
                self._selector.unregister(listener)
            listener.close()

    def _accept_agent(self) -> None:
        if self._agent:
            self._agent.close()
        self._agent, _ = self._for_agent.accept()
        self._agent.setblocking(False)

    def _admit(self, listener: socket.socket, visitor: Visitor, uid: int) -> None:
        """A caller that can't be handed over is hung up on, and tries again."""
        with suppress(OSError), listener.accept()[0] as caller:
            credentials = caller.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
            pid, callers_uid, _ = _CREDENTIALS.unpack(credentials)
            if self._agent and callers_uid == uid and self._is_of_task(pid, visitor.task):
                socket.send_fds(self._agent, [msgspec.json.encode(visitor)], [caller.fileno()])
