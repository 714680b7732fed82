"""The agent's part in tasks' calls: it takes their connections from the supervisor, and ends each with its task."""

import asyncio
import resource
import socket
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from rmbus.agent.proxy import Proxy
from rmbus.agent.supervisor.doors import Visitor, visitors_path
from rmbus.bus.link import Brokers

MAX_CONNECTIONS = 4096
_FILES_OF_CONNECTION = 4  # Its own, perhaps one to the broker, and as many again for the agent's other work.
_NOTE_BYTES = 4096
_RETRY_SECONDS = 0.5


class Visitors:
    def __init__(self, state_dir: Path, brokers: Brokers) -> None:
        self._state_dir = state_dir
        self._proxy = Proxy(brokers)
        self._served: dict[asyncio.Task[None], Visitor] = {}
        self._most = min(MAX_CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // _FILES_OF_CONNECTION)

    async def run(self) -> None:
        """A supervisor may be missing for a while, or too old to have this socket."""
        try:
            while True:
                with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as supervisor:
                    supervisor.setblocking(False)
                    with visitors_path(self._state_dir) as path:
                        supervisor.connect(path)
                    await self._take_from(supervisor)
                await asyncio.sleep(_RETRY_SECONDS)
        finally:
            for serving in self._served:
                serving.cancel()
            self._proxy.close()

    def drop_ended(self, live_tasks: Callable[[], set[str]]) -> None:
        """The master refuses an ended task anyway. This also ends what it had open, such as a stream."""
        live = live_tasks() if self._served else set()
        for serving, visitor in self._served.items():
            if visitor.task not in live:
                serving.cancel()

    async def _take_from(self, supervisor: socket.socket) -> None:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(supervisor, readable.set)
        try:
            while True:
                await readable.wait()
                readable.clear()
                with suppress(BlockingIOError):
                    note, descriptors, _, _ = socket.recv_fds(supervisor, _NOTE_BYTES, 1)
                    if not note:
                        return
                    for descriptor in descriptors:
                        self._admit(msgspec.json.decode(note, type=Visitor), socket.socket(fileno=descriptor))
        finally:
            loop.remove_reader(supervisor)

    def _admit(self, visitor: Visitor, connection: socket.socket) -> None:
        """A user may have as many as are still free, so one user's tasks always leave room for another's."""
        own = Counter(each.user for each in self._served.values())[visitor.user]
        if own >= self._most - len(self._served):
            connection.close()
            return
        connection.set_inheritable(False)
        serving = asyncio.create_task(self._proxy.serve(visitor, connection))
        self._served[serving] = visitor
        serving.add_done_callback(self._served.pop)
