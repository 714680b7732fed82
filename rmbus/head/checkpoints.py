"""Keeps a head's history on its own disk, since a stream's confirm does not mean that it is on the broker's."""

import asyncio
import shutil
import tempfile
import time
from pathlib import Path

from rmbus.config.units import show_size
from rmbus.head.files import read_history, write_history
from rmbus.head.metrics import Metrics
from rmbus.head.problems import Problems
from rmbus.journal.frames import JournalError, Position
from rmbus.journal.history import History
from rmbus.locks import take_lock

_PROBE_SECONDS = 3
_STUCK_AFTER = 30
_LEAST_FREE_BYTES = 100 * 2**20


class Checkpoints:
    def __init__(self, state_dir: Path, name: str, metrics: Metrics, problems: Problems) -> None:
        self.path = state_dir / "checkpoint"
        self._metrics = metrics
        self._saved: tuple[Position, int] | None = None
        self._problems = problems
        self._saving: asyncio.Task[None] | None = None
        self._began = self._probe_at = 0.0
        taken = JournalError(
            f"head {name!r} can't start: another head already runs from {state_dir}; "
            "give each its own --name and --state-dir"
        )
        self._lock = take_lock(state_dir / "lock", taken)
        for leftover in state_dir.glob(".checkpoint.*"):
            leftover.unlink()

    def load(self) -> History | None:
        return read_history(self.path) if self.path.exists() else None

    def keep_up(self, history: History | None) -> None:
        """Starts a save, unless one is under way. It never waits, since a disk may hang."""
        if self._saving is None or self._saving.done():
            self._saving, self._began = asyncio.create_task(self._save(history)), time.monotonic()
        elif time.monotonic() - self._began > _STUCK_AFTER:
            self._problems.note("checkpoint", f"it has waited over {_STUCK_AFTER} s for the disk of {self.path}")

    async def finish(self, history: History | None) -> None:
        if self._saving:
            await self._saving
        await self._save(history)

    async def _save(self, history: History | None) -> None:
        """Writes only if there are new facts or a new term. A failure is reported and tried again next time."""
        version = (history.changed, history.position.term) if history else None
        try:
            if history and version != self._saved:
                await asyncio.to_thread(write_history, self.path, history.copy())
                self._saved = version
            if time.monotonic() >= self._probe_at:
                self._problems.note("disk_space", await asyncio.to_thread(self._probe))
                self._probe_at = time.monotonic() + _PROBE_SECONDS
        except OSError as error:
            self._metrics.errors.labels("checkpoint").inc()
            self._problems.note("checkpoint", f"it can't write its checkpoint, {self.path}: {error.strerror}")
        else:
            self._problems.note("checkpoint", None)

    def _probe(self) -> str | None:
        """Finds a bad disk while the cluster is idle too. Raises OSError, or says if the disk is nearly full."""
        with tempfile.NamedTemporaryFile(dir=self.path.parent, prefix=".checkpoint.", buffering=0) as file:
            file.write(b"probe")
        size = self.path.stat().st_size if self.path.is_file() else 0
        if not size:
            self._saved = None
        free = shutil.disk_usage(self.path.parent).free
        if free < max(_LEAST_FREE_BYTES, 2 * size):
            return f"the disk of {self.path.parent} is nearly full, with {show_size(free // 2**20)} free"
        return None

    def close(self) -> None:
        self._lock.close()
