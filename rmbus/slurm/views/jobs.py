"""A job as Slurm sees it: a piece of rmbus's work, one task of an array, or those of its tasks that have not run."""

import math
import os
from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from rmbus.messages.apps import AppInfo
from rmbus.messages.dependencies import After
from rmbus.messages.fields import Amounts
from rmbus.messages.indexes import Indexes
from rmbus.messages.patterns import fill_pattern
from rmbus.slurm import notes
from rmbus.slurm.syntax import hostlists
from rmbus.slurm.syntax.ids import job_number

NO_INDEX = 4294967294  # What Slurm writes for the index of what is not one task.

_WRITTEN_OUT = 10  # Up to so many tasks, Slurm writes 2,4,6 and not 2-6:2.
_CONDITIONS = {
    "success": "afterok",
    "end": "afterany",
    "failure": "afternotok",
    "start": "after",
    "same_task": "aftercorr",
}


class Job(Struct, kw_only=True, gc=False):
    """`app` has what an array's tasks share. The other fields are of this job's latest run."""

    app: AppInfo
    state: str
    reason: str = "None"
    number: int  # Its own integer id.
    task: int | None = None
    tasks: Indexes | None = None  # Those that share this row, as they wait or were cancelled before they ran.
    nodes: list[str] = []
    started: datetime | None = None
    ended: datetime | None = None
    exit_code: int = 0
    signal: int = 0
    restarts: int = 0
    cpu_seconds: float | None = None
    peak_memory_mb: int | None = None
    held: Amounts | None = None  # On all its nodes, if that may be more than it asked for.

    @property
    def array_number(self) -> int:
        """That of its array, or else its own."""
        return job_number(self.app.id)

    @property
    def id(self) -> str:
        """Such as 7, 7_3 or 7_[4-9%2]."""
        if self.tasks:
            return f"{self.array_number}_[{self.task_text}]"
        return str(self.number) if self.task is None else f"{self.array_number}_{self.task}"

    @property
    def task_text(self) -> str | None:
        if not self.tasks:
            return None if self.task is None else str(self.task)
        tasks = Indexes.of(self.tasks) if len(self.tasks) <= _WRITTEN_OUT else self.tasks
        return str(tasks) + (f"%{self.app.parallel}" if self.app.parallel else "")

    @property
    def is_batch(self) -> bool:
        return self.app.notes.get(notes.SUBMITTED_BY) == "sbatch"

    @property
    def command(self) -> str:
        """An salloc has none, nor has a script from --wrap or from the input. Strangers are not told it."""
        words = self.app.command or []
        if self._noted_folder:
            return " ".join(words[2:3]) if words[0] == "srun" else ""
        return "" if self.is_batch and words in (["wrap"], ["sbatch"]) else " ".join(words)

    @property
    def folder(self) -> str | None:
        return self.app.folder or self._noted_folder

    @property
    def _noted_folder(self) -> str | None:
        words, is_allocation = self.app.command or [], self.app.notes.get(notes.SUBMITTED_BY) in ("srun", "salloc")
        return words[1].removeprefix(notes.FOLDER_FLAG) if is_allocation and len(words) > 1 else None

    @property
    def priority(self) -> int:
        return 0 if self.app.held_by else max(self.app.priority, 1)

    @property
    def exit_text(self) -> str:
        return f"0:{self.signal}" if self.signal else f"{self.exit_code}:0"

    @property
    def node_list(self) -> str:
        return self.nodes[0] if len(self.nodes) == 1 else hostlists.compress_sorted(self.nodes)

    @property
    def node_count(self) -> int:
        return self.app.node_count or len(self.nodes) or 1

    @property
    def task_count(self) -> int:
        """In Slurm's sense, which is rmbus's ranks. Each instance of a service is one too."""
        return self.app.rank_count or (1 if self.app.kind == "job" else self.app.counts.total)

    @property
    def resource_names(self) -> Collection[str]:
        return self.held or self.app.resources

    def total(self, resource: str) -> int:
        """How much `cpu`, `memory_mb` or `gpu` it has on all its nodes."""
        return math.ceil(self.held.get(resource, 0)) if self.held else self.asked(resource)

    def asked(self, resource: str) -> int:
        shares = self.node_count if self.app.resources_per_node else self.task_count
        return math.ceil(round(self.app.resources.get(resource, 0) * shares, 3))

    @property
    def cpus(self) -> int:
        return self.total("cpu")

    @property
    def cpus_per_task(self) -> int:
        asked = self.app.notes.get(notes.CPUS_PER_TASK, "")
        return int(asked) if asked.isdecimal() else max(self.asked("cpu") // max(self.task_count, 1), 1)

    @property
    def memory(self) -> tuple[int, str]:
        """Megabytes as they were asked for, and whether that is for each `node`, `cpu` or `gpu`."""
        size, _, unit = self.app.notes.get(notes.MEMORY, "").partition("/")
        if size.isdecimal():
            return int(size), unit or "node"
        return math.ceil(self.asked("memory_mb") / self.node_count), "node"

    @property
    def elapsed(self) -> int:
        """Seconds. Slurm keeps its times in whole ones, so this is always the difference of the two that it shows."""
        if not self.started:
            return 0
        return max(int((self.ended or datetime.now(UTC)).timestamp()) - int(self.started.timestamp()), 0)

    @property
    def limit_in_minutes(self) -> int | None:
        return math.ceil(self.app.time_limit / 60) if self.app.time_limit else None

    @property
    def eligible(self) -> datetime | None:
        """From when it may start, if that is known."""
        app = self.app
        if self.state == "PENDING" and (app.held_by or app.dependencies):
            return None
        return max(app.submitted, app.begin or app.submitted)

    @property
    def expected_start(self) -> datetime | None:
        """When it started, or else should."""
        app = self.app
        if self.state != "PENDING":
            return self.started or self.ended
        return (app.reason and app.reason.start) or (app.estimate and app.estimate.start) or app.begin

    @property
    def expected_end(self) -> datetime | None:
        """When it ended, or else will reach its time limit."""
        start, limit = self.expected_start, self.app.time_limit
        return self.ended or (start + timedelta(seconds=limit) if start and limit else None)

    @property
    def dependency(self) -> str | None:
        """Those that are unmet, such as `afterok:3(unfulfilled)`."""
        if not (waits := self.app.dependencies):
            return None
        parts = [*map(_show_dependency, waits.after), *(["singleton"] if waits.one_at_a_time else [])]
        is_lost = self.reason == "DependencyNeverSatisfied" and (len(parts) == 1 or waits.any_one)
        return ("?" if waits.any_one else ",").join(
            f"{part}({'failed' if is_lost else 'unfulfilled'})" for part in parts
        )

    @property
    def output_path(self) -> str | None:
        """None if its output goes to no file, or if the asker may not see where."""
        return self._path(self.app.output)

    @property
    def error_path(self) -> str | None:
        return self._path(self.app.error or self.app.output)

    def _path(self, pattern: str | None) -> str | None:
        if pattern is None:
            return None
        app, task = self.app, NO_INDEX if self.tasks else self.task or 0
        which = {"id": self.array_number, "number": self.number, "task": task, "attempt": self.restarts + 1}
        names = {"name": app.name, "user": app.user, "node": self.nodes[0] if self.nodes else "%N"}
        path = fill_pattern(pattern, **which, **names, rank=0, node_rank=0, step=0)
        return os.path.join(app.folder or "", path)  # noqa: PTH118


def _show_dependency(after: After) -> str:
    app_id, _, task = after.id.partition(".")
    return f"{_CONDITIONS[after.until]}:{job_number(app_id)}" + (f"_{task}" if task else "")
