"""An app and its tasks. An array is a cursor and its exceptions, so the tasks that have yet to start cost nothing."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, cast

from rmbus.cluster import app_facts as facts
from rmbus.cluster.app_facts import TaskResult, Turn, Verdict
from rmbus.cluster.app_specs import AppSpec
from rmbus.cluster.attempts import AttemptLog
from rmbus.cluster.facts import Granted, Released, WorkKey
from rmbus.cluster.lives import AppState, TaskState
from rmbus.cluster.masters import MasterState
from rmbus.cluster.resources import Resources, total
from rmbus.cluster.streaks import Streaks
from rmbus.cluster.waits import Waits
from rmbus.messages.apps import APPS_OWNER
from rmbus.messages.fields import WorkStatus
from rmbus.messages.indexes import Indexes
from rmbus.messages.ranks import StepInfo

RESULTS_KEPT = 1000  # In full: one app's latest attempts, and as many again of its first failed tasks.
FIRST_TURN = Turn()

AppKind = Literal["array", "gang", "service", "reservation", "master"]


class _SharedTable(dict[Any, Any]):
    def __setitem__(self, key: object, value: object) -> None:
        raise TypeError("all apps share this empty table; call `open_tables` first")


# All apps share these until they have something to put in them, which saves a quarter of a queued job's memory.
NO_ATTEMPTS, NO_STREAKS, _NO_ENTRIES = AttemptLog(), Streaks(), _SharedTable()


def _no_entries() -> dict[Any, Any]:
    return _NO_ENTRIES


def id_number(app_id: str) -> int:
    return int(app_id.rpartition("_")[2])


def task_id(app: str, index: int, attempt: int) -> str:
    return f"{app}.{index}.{attempt}"


@dataclass(slots=True, eq=False)
class Task:
    id: str
    app: "App"
    start: facts.TaskStarted
    row: int  # Its number in the app's attempts.
    stopping: str | None = None  # The cause.

    @property
    def state(self) -> TaskState:
        return "stopping" if self.stopping else "running"

    @property
    def held(self) -> Resources | None:
        """None unless it has a whole node, as it otherwise holds what it asked for."""
        return self.start.size if self.app.spec.work.ask.whole_nodes else None

    @property
    def is_to_be_requeued(self) -> bool:
        return 0 <= self.row < self.app.attempts_to_requeue


@dataclass(slots=True, eq=False)
class App:
    id: str
    spec: AppSpec
    started: float | None = None
    ended: float | None = None
    verdict: Verdict | None = None
    next_index: int = 0  # No task from here on has been started.
    succeeded: int = 0
    failed: int = 0
    peak_memory_mb: int = 0
    cpu_seconds: float = 0  # What its ended tasks have used.
    running: dict[int, Task] = field(default_factory=_no_entries)
    unstopped: dict[int, Task] = field(default_factory=_no_entries)  # Those of `running` not yet told to stop.
    turns: dict[int, Turn] = field(default_factory=_no_entries)  # Tasks that wait to run again.
    first_turn: Turn = FIRST_TURN  # For the tasks from `next_index` on.
    attempts: AttemptLog = NO_ATTEMPTS
    streaks: Streaks = field(default_factory=lambda: NO_STREAKS)
    avoided: dict[str, float] = field(default_factory=_no_entries)  # Until when it stays off each node.
    results: tuple[TaskResult, ...] = ()
    failures: tuple[TaskResult, ...] = ()
    idle: dict[str, None] = field(default_factory=_no_entries)  # Its allocations that have had no task yet.
    evicting: dict[str, None] = field(default_factory=_no_entries)
    guests: dict["App", None] = field(default_factory=_no_entries)  # Live work in a reservation, or a job's steps.
    work_ids: dict[str, None] = field(default_factory=dict)
    shares: Sequence[facts.Share] = ()  # Of a gang, on each of its nodes.
    main_port: int = 0
    steps: dict[int, int] = field(default_factory=_no_entries)  # How many each running task has started.
    master: MasterState | None = None
    memory_mb_seconds: float = 0  # Like the next, of the allocations that it has released.
    millicpu_seconds: float = 0
    signals: tuple[facts.Signalled, ...] = ()  # The latest.
    listed: Indexes | None = None  # Its spec's `indexes`.
    cancelled: dict[int, int] = field(default_factory=_no_entries)  # Single tasks, each with its number of attempts.
    can_reopen: bool = False
    waits: Waits | None = None
    begin: float | None = None
    held_by: str | None = None
    attempts_to_requeue: int = 0

    @property
    def kind(self) -> AppKind:
        """A job of one task is an array too."""
        work = self.spec.work
        if work.kind != "job":
            return work.kind
        return "master" if self.spec.master else "gang" if work.ask.gang else "array"

    @property
    def state(self) -> AppState:
        return "ended" if self.ended is not None else "stopping" if self.verdict else "active"

    def state_of_task(self, index: int) -> TaskState:
        if task := self.running.get(index):
            return task.state
        if index in self.cancelled:
            return "dropped"
        if index in self.turns or index >= self.next_index or index in self.blocked:
            return "waiting"
        # An application master launches its containers in any order, so one below the cursor may not have run.
        last = self.attempts.latest(index)
        return "waiting" if last is None else cast(TaskState, last.fate)

    @property
    def is_held_back(self) -> bool:
        """Whether it may start no task now."""
        return bool(self.held_by or self.begin or (self.waits and (self.waits.whole or self.waits.turn == "wanted")))

    @property
    def waits_by_task(self) -> bool:
        """Whether only the tasks in `turns` may start, as the others wait for those of another array."""
        return bool(self.waits and (self.waits.by_task or self.waits.blocked))

    @property
    def blocked(self) -> Collection[int]:
        return self.waits.blocked if self.waits else ()

    @property
    def keeps_places(self) -> bool:
        """Whether its allocations stay `idle` and outlast the tasks in them, as do those of a script's gang."""
        work = self.spec.work
        return work.kind == "reservation" or bool(work.ask.gang and work.ask.ranks)

    @property
    def is_unmanaged(self) -> bool:
        return bool(self.spec.master and self.spec.master.unmanaged)

    @property
    def key(self) -> WorkKey:
        return APPS_OWNER, self.id

    @property
    def size(self) -> int:
        return self.spec.work.ask.processes

    @property
    def rank_count(self) -> int | None:
        ask = self.spec.work.ask
        return ask.ranks or (ask.processes if ask.gang else None)

    @property
    def held(self) -> Resources | None:
        """All that a gang or a single task had in its latest run, if it takes whole nodes and that is still known."""
        ask = self.spec.work.ask
        if not ask.whole_nodes:
            return None
        if self.kind == "gang":
            return total(each.size for each in self.shares) if len(self.shares) >= (ask.nodes or 1) else None
        if self.has_many:
            return None
        return self.running[0].held if 0 in self.running else self.results[-1].held if self.results else None

    @property
    def step_info(self) -> StepInfo | None:
        step, job = self.spec.step, self.spec.reservation
        if not (step and job):
            return None
        shared = step.shared.amounts() if step.shared else {}
        return StepInfo(job, step.task, step.attempt, step.number, step.whole, shared)

    @property
    def number(self) -> int:
        return id_number(self.id)

    @property
    def indexes(self) -> Indexes:
        return self.listed or Indexes([range(self.size)])

    @property
    def has_many(self) -> bool:
        """Whether its tasks need telling apart. One that was given an index list may have just one."""
        return self.size > 1 or self.listed is not None

    @property
    def next_task(self) -> int | None:
        """The first that has never started."""
        if self.listed is not None:
            return self.listed.first_from(self.next_index)
        return self.next_index if self.next_index < self.size else None

    @property
    def unfinished(self) -> int:
        """How many of its tasks wait or run."""
        gone = len(self.cancelled) - len(self.cancelled.keys() & self.running.keys()) if self.cancelled else 0
        return self.size - self.succeeded - self.failed - gone

    def number_of(self, index: int) -> int | None:
        """The task's own number, if it has one."""
        return self.spec.first_number and self.spec.first_number + self.indexes.position(index)

    @property
    def status(self) -> WorkStatus:
        if self.verdict and self.ended is not None:
            return self.verdict.status
        is_held = self.idle and self.spec.work.kind == "reservation"
        return "running" if self.running or is_held or (self.master and self.master.registered) else "waiting"

    @property
    def deciding_result(self) -> TaskResult | None:
        """The one whose exit code is the app's, unless it succeeded."""
        own = (each for each in reversed(self.results) if not (self.master and each.index))
        return self.failures[0] if self.failures else next(own, None)

    def open_tables(self) -> None:
        """Call this before adding an entry to one of them."""
        if self.running is _NO_ENTRIES:
            self.running, self.unstopped, self.turns, self.cancelled, self.steps = {}, {}, {}, {}, {}
            self.idle, self.evicting, self.guests = {}, {}, {}

    def note_release(self, grant: Granted, fact: Released) -> None:
        self.idle.pop(fact.id, None)
        self.evicting.pop(fact.id, None)
        seconds = max((fact.time or 0) - grant.time, 0)
        self.memory_mb_seconds += grant.size.memory_mb * seconds
        self.millicpu_seconds += grant.size.millicpu * seconds
        if self.master:
            self.master.note_release(fact)


def progress_of(app: App) -> facts.AppProgressed:
    return facts.AppProgressed(
        id=app.id,
        started=app.started,
        next_index=app.next_index,
        succeeded=app.succeeded,
        failed=app.failed,
        turns=dict(app.turns),
        results=list(app.results),
        failures=list(app.failures),
        peak_memory_mb=app.peak_memory_mb,
        memory_mb_seconds=app.memory_mb_seconds,
        millicpu_seconds=app.millicpu_seconds,
        attempts=app.attempts.packed(),
        first_turn=app.first_turn,
        failed_attempts=app.streaks.failures,
        streaks=dict(app.streaks.by_node),
        cpu_seconds=app.cpu_seconds,
        cancelled=dict(app.cancelled),
    )
