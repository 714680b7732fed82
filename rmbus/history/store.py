"""An index that is used from an event loop. Threads do the work, and a damaged or deleted file is replaced."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

import structlog

from rmbus.history.index import RECORDS_IN_A_MESSAGE, Index, files_of
from rmbus.history.spans import Span, Spans
from rmbus.history.tables import connect, is_damage
from rmbus.messages.history import Records
from rmbus.messages.replies import Refused

log = structlog.get_logger()

_Result = TypeVar("_Result")

QUERY_SECONDS = 8
_READERS = 4
_STEPS_BETWEEN_LOOKS = 1_000_000  # At the clock. Each look takes Python's lock.


class Store:
    """Writing never raises. What could not be written is a gap, and `trouble` says why."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.spans = Spans()
        self.trouble: str | None = None
        self.setbacks = 0  # How often records were lost, or could not be written.
        self._index: Index | None = None
        self._inode = 0
        self._set_aside = path.with_name(f"{path.name}.damaged")
        self._salvage: Iterator[Records] = iter(())
        self._is_closed = False
        self._writer = ThreadPoolExecutor(1, "history-writer")
        self._readers = ThreadPoolExecutor(_READERS, "history-reader")

    async def aclose(self) -> None:
        self._is_closed = True
        await asyncio.get_running_loop().run_in_executor(self._writer, self._close_index)
        self._writer.shutdown()
        self._readers.shutdown(wait=False, cancel_futures=True)

    async def add(self, message: Records) -> None:
        def write(index: Index) -> None:
            index.add(message)
            self.trouble = None

        await self._use(write)

    async def first_of(self, wanted: Iterable[Span]) -> Records | None:
        return await self._use(lambda index: index.first_of(wanted))

    async def tidy(self, before: float) -> None:
        """Open it, save what can be read of a damaged file, and drop what ended before then."""
        while message := await self._use(lambda _: next(self._salvage, None)):
            await self.add(message)
        while await self._use(lambda index: index.prune(before)):
            pass

    async def read(self, query: Callable[[sqlite3.Connection], _Result]) -> _Result:
        """Raises Refused."""
        loop = asyncio.get_running_loop()
        if self._index is None or not self.path.exists():
            await self._use(lambda _: None)
        inode = self._inode
        try:
            return await loop.run_in_executor(self._readers, self._read, query)
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT:
                raise Refused("too_large", f"the search took over {QUERY_SECONDS} s; name a user or a time") from None
            if is_damage(error):
                await loop.run_in_executor(self._writer, self._replace, error, inode)
                raise Refused("unavailable", "the master's history is damaged, and is being rebuilt", 1) from None
            raise Refused("unavailable", f"the master can't read its history: {self.trouble or error}") from None

    def _read(self, query: Callable[[sqlite3.Connection], _Result]) -> _Result:
        deadline = time.monotonic() + QUERY_SECONDS
        with closing(connect(self.path)) as database:
            database.set_progress_handler(lambda: self._is_closed or time.monotonic() > deadline, _STEPS_BETWEEN_LOOKS)
            return query(database)

    async def _use(self, work: Callable[[Index], _Result]) -> _Result | None:
        return await asyncio.get_running_loop().run_in_executor(self._writer, self._attempt, work)

    def _attempt(self, work: Callable[[Index], _Result]) -> _Result | None:
        try:
            try:
                return work(self._open())
            except sqlite3.Error as error:
                if not is_damage(error):
                    raise
                self._replace(error, self._inode)
                return work(self._open())
        except (sqlite3.Error, OSError) as error:
            self.trouble = f"it can't write its history, {self.path}: {getattr(error, 'strerror', None) or error}"
            self.setbacks += 1
            return None

    def _open(self) -> Index:
        if self._index and not (self.path.exists() and self.path.stat().st_ino == self._inode):
            log.warning("the history's index has been deleted; building it again", path=str(self.path))
            self._forget()
        if self._index is None:
            if not self.path.exists():
                _delete(self.path)  # Its log may be left.
            self._index = Index(self.path)
            self.spans, self._inode, self.trouble = self._index.spans, self.path.stat().st_ino, None
        return self._index

    def _replace(self, error: Exception, inode: int) -> None:
        """Several readers may meet the same damage, so each says which file it met it in."""
        if inode != self._inode:
            return
        log.error("the history's index is damaged; building it again", cause=str(error), kept=str(self._set_aside))
        self._forget()
        with suppress(OSError):  # Opening it again will say what is wrong.
            _delete(self._set_aside)
            for old, new in zip(files_of(self.path), files_of(self._set_aside), strict=True):
                if old.exists():
                    old.rename(new)
        self._salvage = _readable_in(self._set_aside)

    def _forget(self) -> None:
        self._close_index()
        self.spans, self._inode = Spans(), 0
        self.setbacks += 1

    def _close_index(self) -> None:
        if self._index:
            self._index.close()
        self._index = None


def _delete(path: Path) -> None:
    for file in files_of(path):
        file.unlink(missing_ok=True)


def _readable_in(path: Path) -> Iterator[Records]:
    with suppress(sqlite3.Error), closing(Index(path, create=False)) as index:
        for span in index.spans:
            while span.size > 0:
                try:
                    message = index.first_of([span])
                except sqlite3.Error:
                    span = span._replace(first=span.first + RECORDS_IN_A_MESSAGE)
                else:
                    assert message
                    yield message
                    span = span._replace(first=message.last + 1)
