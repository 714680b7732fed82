"""The user's side of a terminal or an `exec`."""

from collections.abc import Callable

from rmbus.client.sessions.input import Source
from rmbus.messages.channels import Stream
from rmbus.messages.sessions import TerminalSize


class Console:
    """It keeps the output in `stdout` and `stderr`. Override `write` to have it as it comes.

    With a `size`, the command gets a terminal, and all of its output is `stdout`.
    """

    def __init__(self, stdin: Source = b"", size: TerminalSize | None = None) -> None:
        self.stdin = stdin
        self.size = size
        self.stdout, self.stderr = bytearray(), bytearray()
        self.on_resize: Callable[[], None] = lambda: None

    def resize(self, size: TerminalSize) -> None:
        self.size = size
        self.on_resize()

    def open(self) -> None:
        """This is called when the command has started, before its first output."""

    async def write(self, stream: Stream, data: bytes) -> None:
        """The command waits while this does."""
        (self.stdout if stream == "stdout" else self.stderr).extend(data)
