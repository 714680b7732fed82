"""Every attempt of one app's tasks: where it ran, and how it ended."""

import struct
import sys
from collections.abc import Iterable, Iterator
from itertools import compress, count
from typing import NamedTuple

from rmbus.cluster.app_facts import Fate, PackedAttempts

# A row starts with a mark and its task's number, so that `bytearray.rfind` can look a task up.
_ROW = struct.Struct("<HIIIIIh")
_ROW_START = struct.Struct("<HI")
_TASK_AT, _FATE_AT = 2, 18  # Their offsets in a row.
_MARK = 0xFEFF
_NO_CODE = -1


class Row(NamedTuple):
    """`cause` and `fate` are empty while it runs."""

    task: int
    attempt: int
    node: str
    cause: str = ""
    fate: Fate | str = ""
    exit_code: int | None = None


class AttemptLog:
    """Rows of 24 bytes, numbered in the order that their attempts started. An array may have a million."""

    __slots__ = ("_number_of", "_rows", "_words", "first")

    def __init__(self, packed: PackedAttempts | None = None) -> None:
        self.first = packed.first if packed else 0  # The rows before this one have been dropped.
        self._rows = bytearray(packed.rows if packed else b"")
        self._words = list(packed.words) if packed else []  # Nodes, causes and fates, each written once.
        self._number_of = {word: number for number, word in enumerate(self._words)}

    @property
    def total(self) -> int:
        return self.first + len(self._rows) // _ROW.size

    @property
    def size(self) -> int:
        """In bytes."""
        return len(self._rows)

    def packed(self) -> PackedAttempts:
        return PackedAttempts(self.first, bytes(self._rows), list(self._words))

    def append(self, row: Row, most: int) -> int:
        """Returns the row's number. Past `most` rows, the older half is dropped."""
        if self.total - self.first >= most:
            del self._rows[: most // 2 * _ROW.size]
            self.first += most // 2
        self._rows += self._pack(row)
        return self.total - 1

    def replace(self, number: int, row: Row) -> None:
        if number >= self.first:
            start = (number - self.first) * _ROW.size
            self._rows[start : start + _ROW.size] = self._pack(row)

    def rows(self, start: int, count: int) -> list[Row]:
        offset = max(start - self.first, 0) * _ROW.size
        return [self._row(*each) for each in _ROW.iter_unpack(self._rows[offset : offset + count * _ROW.size])]

    def of_task(self, task: int) -> Iterator[tuple[int, Row]]:
        """The task's rows with their numbers, latest first."""
        start, end = _ROW_START.pack(_MARK, min(task, 2**32 - 1)), len(self._rows)
        while (end := self._rows.rfind(start, 0, end)) >= 0:
            if end % _ROW.size == 0:
                yield self.first + end // _ROW.size, self._row(*_ROW.unpack_from(self._rows, end))

    def latest(self, task: int, attempt: int | None = None) -> Row | None:
        return next((row for _, row in self.of_task(task) if attempt in (None, row.attempt)), None)

    def with_fate(self, fate: Fate, tasks: Iterable[int] | None = None) -> Iterator[tuple[int, Row]]:
        """Such rows with their numbers, oldest first. The others are passed over without a step of Python for each."""
        if (word := self._number_of.get(fate)) is None:
            return
        for at in self._places_of_fate(word) if tasks is None else self._places_of_tasks(set(tasks)):
            fields = _ROW.unpack_from(self._rows, at * _ROW.size)
            if fields[5] == word:
                yield self.first + at, self._row(*fields)

    def _places_of_fate(self, word: int) -> Iterator[int]:
        """Only the lowest byte is compared, so a few other rows may be among them."""
        lowest_bytes, at = self._rows[_FATE_AT :: _ROW.size], -1
        while (at := lowest_bytes.find(word & 0xFF, at + 1)) >= 0:
            yield at

    def _places_of_tasks(self, tasks: set[int]) -> Iterator[int]:
        column = memoryview(self._rows[_TASK_AT:] + bytes(_TASK_AT)).cast("I")[:: _ROW.size // 4]
        wanted = {int.from_bytes(task.to_bytes(4, "little"), sys.byteorder) for task in tasks}
        return compress(count(), map(wanted.__contains__, column))

    def unended(self) -> Iterator[tuple[int, Row]]:
        """The rows of the attempts that still run, with their numbers."""
        running = self._number_of.get("")
        for number, fields in enumerate(_ROW.iter_unpack(self._rows), self.first):
            if fields[4] == running:
                yield number, self._row(*fields)

    def nodes(self) -> set[str]:
        """Every node on which an attempt has started."""
        return {word[1:] for word in self._words if word.startswith(" ")}

    def _pack(self, row: Row) -> bytes:
        # No name has a space in it, so a space in front tells a node from a cause of the same spelling.
        words = map(self._word_number, (f" {row.node}", row.cause, row.fate))
        return _ROW.pack(_MARK, row.task, row.attempt, *words, _NO_CODE if row.exit_code is None else row.exit_code)

    def _row(self, _mark: int, task: int, attempt: int, node: int, cause: int, fate: int, code: int) -> Row:
        words = self._words
        return Row(task, attempt, words[node][1:], words[cause], words[fate], None if code == _NO_CODE else code)

    def _word_number(self, word: str) -> int:
        if word not in self._number_of:
            self._number_of[word] = len(self._words)
            self._words.append(word)
        return self._number_of[word]
