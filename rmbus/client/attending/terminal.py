"""This process's input, output and terminal, as the console of a command that runs on a node."""

import asyncio
import os
import signal
import subprocess
import sys
import termios
import tty
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from rmbus.client.attending.printer import Printer, StreamError, own_stream
from rmbus.client.sessions.console import Console
from rmbus.messages.channels import Stream
from rmbus.messages.sessions import MAX_PIECE_BYTES, TerminalSize

_STDIN, _STDOUT = 0, 1
_BACKGROUND_SECONDS = 0.2
_ESCAPE = b"\x1d" * 3  # Ctrl-] three times. In a raw terminal Ctrl-C is only a byte, which needs the cluster.
# Undo what a full-screen program that is cut off leaves behind: the other screen, a hidden cursor, mouse reports,
# bracketed paste, the keypad's mode and colours.
_PLAIN_SCREEN = b"\x1b[?1047l\x1b[?25h\x1b[?1000;1002;1003;1006l\x1b[?2004l\x1b[?1l\x1b>\x1b[0m"
# Nothing in this process runs after SIGKILL. This one waits for it to end, and leaves alone what a shell has set since.
_GUARD = """
import ast, os, sys, termios
terminal, raw, before = map(ast.literal_eval, sys.argv[1:])
os.read(0, 1)
if termios.tcgetattr(terminal) == raw:
    termios.tcsetattr(terminal, termios.TCSANOW, before)
"""


def terminal_size() -> TerminalSize:
    for descriptor in (_STDOUT, _STDIN):
        with suppress(OSError):
            columns, rows = os.get_terminal_size(descriptor)
            return TerminalSize(rows or 24, columns or 80)
    return TerminalSize(24, 80)


async def read_stdin() -> AsyncIterator[bytes]:
    while sys.stdin:  # Otherwise it was closed at the start, and its number may be a socket's by now.
        await _readable(_STDIN)
        if _is_in_background():  # What is typed is for the shell, and a read would suspend this process.
            await asyncio.sleep(_BACKGROUND_SECONDS)
            continue
        try:
            data = os.read(_STDIN, MAX_PIECE_BYTES)
        except BlockingIOError:
            continue
        except OSError as error:
            raise StreamError(None, f"Can't read the input: {error.strerror}.") from None
        if not data:
            return
        yield data


class OwnConsole(Console):
    """Use it in a `with`, which restores the terminal. `on_escape` is called when the user gives up on the command."""

    def __init__(self, printer: Printer, on_escape: Callable[[], None], *, pty: bool, stdin: bool) -> None:
        super().__init__(self._keys() if pty else read_stdin() if stdin else b"", terminal_size() if pty else None)
        self.ended_well = False
        self._printer, self._on_escape = printer, on_escape
        self._undo = ExitStack()
        self._is_raw = False
        if pty:
            asyncio.get_running_loop().add_signal_handler(signal.SIGWINCH, lambda: self.resize(terminal_size()))

    def open(self) -> None:
        """Until now Ctrl-C was this process's, so that work that waits can be cancelled."""
        if self.size and os.isatty(_STDIN) and not self._is_raw:
            self._undo.enter_context(_raw_terminal())
            self._is_raw = True

    async def write(self, stream: Stream, data: bytes) -> None:
        await self._printer.write([(own_stream(0, stream), data)])

    def __enter__(self) -> "OwnConsole":
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_raw and not self.ended_well and os.isatty(_STDOUT):
            with suppress(OSError):
                os.write(_STDOUT, _PLAIN_SCREEN)
        self._undo.close()

    async def _keys(self) -> AsyncIterator[bytes]:
        latest = b""
        async for data in read_stdin():
            latest = (latest + data)[-len(_ESCAPE) :]
            if latest == _ESCAPE and self._is_raw:
                self._on_escape()
            else:  # A third Ctrl-] would leave bash waiting for a key, and deaf to SIGHUP.
                yield data


@contextmanager
def _raw_terminal() -> Iterator[None]:
    """What has been typed ahead is kept."""
    before, terminal = termios.tcgetattr(_STDIN), os.dup(_STDIN)
    try:
        tty.setraw(_STDIN, termios.TCSADRAIN)
        arguments = map(repr, (terminal, termios.tcgetattr(_STDIN), before))
        with subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _GUARD, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[terminal],
            start_new_session=True,
        ):
            yield
    finally:
        os.close(terminal)
        with suppress(termios.error):  # It has been hung up.
            termios.tcsetattr(_STDIN, termios.TCSANOW, before)


def _is_in_background() -> bool:
    try:
        return os.tcgetpgrp(_STDIN) not in (0, os.getpgrp())
    except OSError:  # The input is not this process's terminal.
        return False


async def _readable(descriptor: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    try:
        loop.add_reader(descriptor, ready.set)
    except PermissionError:  # It is a file, which is always ready.
        return
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)
