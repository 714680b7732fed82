"""A process's input and output, with small buffers. When one is full, the other side waits as it would for a pipe."""

import os
import selectors
from collections.abc import Callable
from contextlib import suppress

_END_OF_FILE_KEY = b"\x04"
_MOST_KEPT = 2**21  # More than a buffer and a pipe hold. Past this, a leftover process is still writing.


class _Stream:
    def __init__(self, descriptor: int, selector: selectors.BaseSelector, on_change: Callable[[], None]) -> None:
        os.set_blocking(descriptor, False)
        self.is_open = True
        self._descriptor = descriptor
        self._selector = selector
        self._on_change = on_change
        self._is_watched = False

    def close(self) -> None:
        if self.is_open:
            self._unwatch()
            self.is_open = False
            os.close(self._descriptor)

    def _watch(self, event: int, act: Callable[[], object]) -> None:
        def hear() -> None:
            if self._is_watched:  # An earlier event of this turn of the loop may have closed it.
                act()
                self._on_change()

        if self.is_open and not self._is_watched:
            self._is_watched = True
            self._selector.register(self._descriptor, event, hear)

    def _unwatch(self) -> None:
        if self._is_watched:
            self._is_watched = False
            self._selector.unregister(self._descriptor)


class Inlet(_Stream):
    """It holds at most one piece that the process has yet to read."""

    received = 0
    has_end = False
    _unwritten = memoryview(b"")
    _is_in_mid_line = False

    @property
    def is_full(self) -> bool:
        return bool(self._unwritten)

    def take(self, offset: int, data: bytes, *, end: bool) -> None:
        """Bytes that it has had before are left out."""
        if not self.is_open or self.is_full or self.has_end or not offset <= self.received <= offset + len(data):
            return
        self._unwritten = memoryview(data)[self.received - offset :]
        self.received, self.has_end = offset + len(data), end
        self._is_in_mid_line = data[-1:] not in b"\r\n" if data else self._is_in_mid_line
        if end and os.isatty(self._descriptor):  # A terminal has a key for that, and the first press only ends a line.
            self._unwritten = memoryview(bytes(self._unwritten) + _END_OF_FILE_KEY * (1 + self._is_in_mid_line))
        self._write()

    def close(self) -> None:
        super().close()
        self._unwritten = memoryview(b"")

    def _write(self) -> None:
        try:
            with suppress(BlockingIOError):
                self._unwritten = self._unwritten[os.write(self._descriptor, self._unwritten) :]
        except OSError:  # Nobody reads it any more.
            self.close()
        if self._unwritten:
            self._watch(selectors.EVENT_WRITE, self._write)
        elif self.has_end:
            self.close()
        else:
            self._unwatch()


class Outlet(_Stream):
    """`unseen` is the output from `offset` on, which is kept until the user has it."""

    def __init__(
        self, descriptor: int, selector: selectors.BaseSelector, on_change: Callable[[], None], most: int
    ) -> None:
        super().__init__(descriptor, selector, on_change)
        self.offset = 0
        self.unseen = bytearray()
        self.most = most
        self._regulate()

    def forget_before(self, offset: int) -> None:
        count = min(max(offset - self.offset, 0), len(self.unseen))
        del self.unseen[:count]
        self.offset += count
        self._regulate()

    def drain(self) -> None:
        """The process has ended."""
        while self.is_open and len(self.unseen) < _MOST_KEPT and self._read():
            pass
        self.close()

    def _read(self) -> bool:
        try:
            data = os.read(self._descriptor, self.most)
        except BlockingIOError:
            return False
        except OSError:  # This is how a terminal says that no process has it open.
            data = b""
        self.unseen += data
        if not data:
            self.close()
        self._regulate()
        return bool(data)

    def _regulate(self) -> None:
        if len(self.unseen) < self.most:
            self._watch(selectors.EVENT_READ, self._read)
        else:
            self._unwatch()
