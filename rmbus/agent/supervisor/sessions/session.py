"""One process's input and, for a terminal or an `exec`, its output and exit code."""

import os
import selectors
import termios
import time
from collections.abc import Callable

from rmbus.agent.supervisor.sessions.streams import Inlet, Outlet
from rmbus.agent.supervisor.spawning import Spawned
from rmbus.messages.sessions import MAX_PIECE_BYTES, Shown, TerminalSize

_TERMINAL_BYTES = 2**15  # Little, so that Ctrl-C stops a flood at once.


class Session:
    def __init__(
        self,
        spawned: Spawned,
        selector: selectors.BaseSelector,
        on_change: Callable[[], None],
        hang_up: Callable[[], None],
    ) -> None:
        """It takes over the input, the terminal and the pipes of `spawned`. `hang_up` tells its process to end."""
        self.heard_at = time.monotonic()
        self.exit_code: int | None = None
        self.is_left = False
        self._problem = ""
        self._terminal = spawned.terminal
        self._on_change, self._hang_up = on_change, hang_up
        if self._terminal is None:
            assert spawned.stdin is not None
            self.inlet = Inlet(spawned.stdin, selector, on_change)
            self._outlets = [Outlet(each, selector, on_change, MAX_PIECE_BYTES) for each in spawned.pipes.values()]
        else:
            # A selector takes each descriptor once, and either direction may close before the other.
            self.inlet = Inlet(os.dup(self._terminal), selector, on_change)
            self._outlets = [Outlet(os.dup(self._terminal), selector, on_change, _TERMINAL_BYTES)]

    @property
    def needs_user(self) -> bool:
        """Whether its process would wait for ever if the user went away."""
        awaits_input = self.inlet.is_open and not self.inlet.has_end
        return self.exit_code is None and (awaits_input or bool(self._outlets))

    def resize(self, size: TerminalSize) -> None:
        """The kernel sends SIGWINCH if the size is new."""
        if self._terminal is not None:
            termios.tcsetwinsize(self._terminal, (size.rows, size.columns))

    def show(self, offsets: tuple[int, int]) -> Shown:
        """The next piece, for a user who has all before these offsets."""
        starts, data, is_last = [0, 0], [b"", b""], True
        for number, outlet in enumerate(self._outlets):
            outlet.forget_before(offsets[number])
            starts[number], data[number] = outlet.offset, bytes(outlet.unseen[: outlet.most])
            is_last &= len(outlet.unseen) <= outlet.most
        return Shown((starts[0], starts[1]), (data[0], data[1]), self.exit_code if is_last else None, self._problem)

    def finish(self, exit_code: int, problem: str = "") -> None:
        """Its process has ended."""
        if self.exit_code is None:
            self.exit_code, self._problem = exit_code, problem
            for outlet in self._outlets:
                outlet.drain()
            self._close()
            self._on_change()

    def leave(self) -> None:
        """Its user has gone."""
        if self.needs_user:
            self._hang_up()
        self.is_left = True
        self._close()
        self._outlets = []

    def _close(self) -> None:
        for stream in (self.inlet, *self._outlets):
            stream.close()
        if self._terminal is not None:
            os.close(self._terminal)
            self._terminal = None
