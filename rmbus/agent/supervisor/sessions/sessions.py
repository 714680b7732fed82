"""A node's sessions, and the users' channels to them.

The agent opens a connection for each interactive channel. Its first packet is the app's id: the relay has vouched that
the user owns that app, and so a channel finds only that app's sessions and tasks.
"""

import selectors
import socket
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol

import msgspec

from rmbus.agent.supervisor.packets import SESSIONS_SOCKET, listen, pack, receive_packets
from rmbus.agent.supervisor.recipe import Unstartable
from rmbus.agent.supervisor.sessions.session import Session
from rmbus.agent.supervisor.spawning import Spawned
from rmbus.messages.sessions import USER_GONE_SECONDS, Attend, Exec, Fed, Feed, Shown, TerminalSize

_RECEIVE_BYTES = 2**20
_decode = msgspec.msgpack.Decoder(Feed | Attend).decode


class Tasks(Protocol):
    """What sessions need of `RunningTasks`."""

    def execute(self, app_id: str, name: str, start: Exec, size: TerminalSize | None) -> None: ...
    def has_ended(self, app_id: str, task: str) -> bool: ...


class Sessions:
    def __init__(self, state_dir: Path, selector: selectors.BaseSelector, tasks: Tasks) -> None:
        self.selector = selector
        self.tasks = tasks
        self.by_name: dict[tuple[str, str], Session] = {}  # With the app's id.
        self.channels: defaultdict[str, set[_Channel]] = defaultdict(set)
        self._listener = listen(state_dir, SESSIONS_SOCKET)
        selector.register(self._listener, selectors.EVENT_READ, self._accept)

    def open(self, app_id: str, name: str, spawned: Spawned, hang_up: Callable[[], None]) -> Session:
        session = self.by_name[app_id, name] = Session(spawned, self.selector, partial(self.poke, app_id), hang_up)
        self.poke(app_id)
        return session

    def poke(self, app_id: str) -> None:
        for channel in list(self.channels.get(app_id, ())):
            channel.serve()

    def tick(self) -> None:
        """An ended session is kept for as long, so that a late frame can't start its command again."""
        silent_since = time.monotonic() - USER_GONE_SECONDS
        for key, session in list(self.by_name.items()):
            if session.heard_at < silent_since and session.exit_code is not None:
                self.by_name.pop(key).leave()
            elif session.heard_at < silent_since and session.needs_user:
                session.leave()

    def _accept(self) -> None:
        with suppress(OSError):
            _Channel(self, self._listener.accept()[0])


class _Channel:
    """It answers when it is asked to, and otherwise only with news. One piece of output is on its way at a time."""

    def __init__(self, sessions: Sessions, connection: socket.socket) -> None:
        self._sessions = sessions
        self._connection = connection
        self._app_id = ""
        self._received, self._unsent = bytearray(), bytearray()
        self._is_closed = False
        self._fed_names: list[str] = []
        self._fed: Fed | None = None  # What the user was last told of the input.
        self._attend: Attend | None = None  # The one that awaits an answer.
        self._sent_up_to = 0, 0
        connection.setblocking(False)
        sessions.selector.register(connection, selectors.EVENT_READ, self._exchange)

    def serve(self) -> None:
        if self._is_closed or self._unsent:
            return
        if self._fed_names and (fed := self._state_of_input()) != self._fed:
            self._fed = fed
            self._send(fed)
        if attend := self._attend:
            session = self._find(attend.session)
            shown = session.show(attend.offsets) if session else Shown(absent=True)
            if attend.again or any(shown.data) or shown.exit_code is not None:
                self._show(shown)

    def _exchange(self) -> None:
        if self._is_closed:
            return
        try:
            self._flush()
            for packet in receive_packets(self._connection, self._received, _RECEIVE_BYTES):
                self._take(packet)
        except (OSError, ValueError, RecursionError, msgspec.DecodeError):
            self._close()
        self.serve()

    def _take(self, packet: bytes) -> None:
        if not self._app_id:
            self._app_id = packet.decode()
            self._sessions.channels[self._app_id].add(self)
        elif isinstance(message := _decode(packet), Feed):
            self._take_input(message)
        else:
            self._take_attend(message)

    def _take_input(self, feed: Feed) -> None:
        self._fed_names, self._fed = list(dict.fromkeys(feed.sessions)), None
        for session in filter(None, map(self._find, self._fed_names)):
            session.heard_at = time.monotonic()
            session.inlet.take(feed.offset, feed.data, end=feed.end)

    def _take_attend(self, attend: Attend) -> None:
        if attend.start and not (attend.leave or self._find(attend.session)):
            try:
                self._sessions.tasks.execute(self._app_id, attend.session, attend.start, attend.size)
            except Unstartable as error:
                self._show(Shown(exit_code=error.exit_code, problem=str(error)))
                return
        if session := self._find(attend.session):
            session.heard_at = time.monotonic()
            if attend.size:
                session.resize(attend.size)
            if attend.leave:
                session.leave()
        if attend.leave:
            self._attend = None
        elif attend.again or attend.offsets == self._sent_up_to:
            self._attend = attend

    def _find(self, name: str) -> Session | None:
        return self._sessions.by_name.get((self._app_id, name))

    def _state_of_input(self) -> Fed:
        inlets = []
        for name in self._fed_names:
            if session := self._find(name):
                inlets += [session.inlet] if session.inlet.is_open else []
            elif not self._sessions.tasks.has_ended(self._app_id, name):
                return Fed(0, full=True)  # It has yet to start.
        if not inlets:
            return Fed(0, closed=True)
        offset = min(each.received for each in inlets)
        return Fed(offset, end=all(each.has_end for each in inlets), full=any(each.is_full for each in inlets))

    def _show(self, shown: Shown) -> None:
        self._attend, self._sent_up_to = None, shown.ends
        self._send(shown)

    def _send(self, message: Fed | Shown) -> None:
        self._unsent += pack(msgspec.msgpack.encode(message))
        try:
            self._flush()
        except OSError:
            self._close()

    def _flush(self) -> None:
        if self._unsent and not self._is_closed:
            with suppress(BlockingIOError):
                del self._unsent[: self._connection.send(self._unsent)]
            events = selectors.EVENT_READ | (selectors.EVENT_WRITE if self._unsent else 0)
            self._sessions.selector.modify(self._connection, events, self._exchange)

    def _close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._sessions.selector.unregister(self._connection)
            self._connection.close()
            if others := self._sessions.channels.pop(self._app_id, set()) - {self}:
                self._sessions.channels[self._app_id] = others
