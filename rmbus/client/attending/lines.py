"""Merging several tasks' output into one stream without mixing their lines."""

import re
from collections.abc import Hashable
from dataclasses import dataclass

LONGEST_LINE = 2**20
MOST_HELD = 64 * 2**20
STILL_SECONDS = 0.5
_LONGEST_BAR = 1000
_LINE_START = re.compile(rb"(?<=\n)(?=.)|(?<=\r)(?=[^\n])", re.DOTALL)


@dataclass
class _Writer:
    held: bytes = b""
    heard_at: float = 0
    is_drawing: bool = False  # The last line end was a carriage return.
    is_text: bool = True


class LineMerger:
    """A line ends with a newline or a carriage return, so a progress bar is passed on each time that it is redrawn.

    Many bars put the return first, and their latest drawing has no end. It is shown once it has stood still. If
    another task then writes, a newline goes between them. That is the only byte that is ever added.
    """

    def __init__(self) -> None:
        self._writers: dict[Hashable, _Writer] = {}
        self._held = 0
        self._open_bar: Hashable = None

    def add(self, key: Hashable, data: bytes, now: float, *, ended: bool) -> bytes:
        """Returns what can be written now."""
        writer = self._writers.setdefault(key, _Writer())
        writer.heard_at, writer.is_text = now, writer.is_text and b"\0" not in data
        if cut := max(data.rfind(b"\n"), data.rfind(b"\r")) + 1:
            writer.is_drawing = data[cut - 1 : cut] == b"\r"
        rest = len(data) - cut if cut else len(writer.held) + len(data)
        self._held -= len(writer.held)
        data = writer.held + data
        cut = len(data) if ended or rest > LONGEST_LINE or self._held + rest > MOST_HELD else len(data) - rest
        writer.held = data[cut:]
        self._held += len(writer.held)
        if ended:
            del self._writers[key]
        return self._after_bar(key, data[:cut])

    def still_bars(self, now: float) -> bytes:
        shown = b""
        for key, writer in self._writers.items():
            is_bar = writer.is_drawing and writer.is_text and 0 < len(writer.held) <= _LONGEST_BAR
            if is_bar and now - writer.heard_at >= STILL_SECONDS:
                shown += self._after_bar(key, writer.held)
                self._held, writer.held, self._open_bar = self._held - len(writer.held), b"", key
        return shown

    def _after_bar(self, key: Hashable, data: bytes) -> bytes:
        if not data:
            return data
        is_interrupted, self._open_bar = self._open_bar not in (None, key), None
        return b"\n" + data if is_interrupted and not data.startswith(b"\r") else data


class Labeller:
    """Starts each line, and each drawing of a progress bar, with its task's number. A last line gets its newline."""

    def __init__(self, width: int = 1) -> None:
        self._width = width
        self._last_byte: dict[Hashable, bytes] = {}

    def add(self, key: Hashable, task: int, data: bytes, *, ended: bool) -> bytes:
        text = self._last_byte.pop(key, b"\n") + data
        if not ended:
            self._last_byte[key] = text[-1:]
        elif not text.endswith(b"\n"):
            text += b"\n"
        return _LINE_START.sub(b"%*d: " % (self._width, task), text)[1:]
