"""Everything that can happen to submitted work. The rules of `facts` hold here too."""

from typing import Literal

from rmbus.cluster.facts import Devices, Stored, WorkSpec
from rmbus.cluster.masters import MasterFact, MasterRestored
from rmbus.cluster.resources import Resources
from rmbus.messages.events import Reason
from rmbus.messages.fields import WorkStatus

Fate = Literal["succeeded", "failed", "requeued", "dropped"]


class Program(Stored, frozen=True):
    command: list[str]
    folder: str | None = None
    environment: dict[str, str] = {}
    umask: int | None = None
    limits: dict[str, int] = {}
    output: str | None = None
    error: str | None = None
    attended: bool = False


class MasterSpec(Stored, frozen=True):
    unmanaged: bool = False
    keep_allocations: bool = False
    failures_count_for: float | None = None
    label: str | None = None


class AppSpec(Stored, frozen=True):
    """`work.ask.processes` is the number of tasks, instances or places."""

    name: str
    work: WorkSpec
    program: Program
    submitted: float
    parallel: int | None = None
    retries: int = 0
    time_limit: float | None = None
    grace: float = 120
    requeue: bool = True
    reservation: str | None = None
    tags: list[str] = []
    rule: str | None = None
    app_type: str = "rmbus"
    expires: float | None = None
    master: MasterSpec | None = None


class Turn(Stored, frozen=True):
    """A task's next attempt."""

    attempt: int = 1
    failures: int = 0
    not_before: float = 0


class TaskResult(Stored, frozen=True):
    index: int
    attempt: int
    node: str
    started: float
    ended: float
    cause: str
    exit_code: int | None = None
    message: str | None = None
    peak_memory_mb: int | None = None


class Verdict(Stored, frozen=True):
    status: WorkStatus
    reason: Reason | None


class IdIssued(Stored, frozen=True, tag="id_issued"):
    epoch: int
    number: int


class SecretChosen(Stored, frozen=True, tag="secret"):
    """Signs application masters' tokens."""

    secret: bytes


class RulesLoaded(Stored, frozen=True, tag="rules"):
    text: str


class AppDescribed(Stored, frozen=True, tag="app"):
    id: str
    spec: AppSpec


class AppProgressed(Stored, frozen=True, tag="app_progress"):
    """Replaces what is known of an app's past tasks."""

    id: str
    started: float | None
    next_index: int = 0
    succeeded: int = 0
    failed: int = 0
    turns: dict[int, Turn] = {}
    results: list[TaskResult] = []
    failures: list[TaskResult] = []
    peak_memory_mb: int = 0
    memory_mb_seconds: float = 0
    millicpu_seconds: float = 0


class TaskStarted(Stored, frozen=True, tag="task"):
    app: str
    index: int
    turn: Turn
    allocation: str
    node: str
    size: Resources
    devices: Devices | None
    time: float
    program: Program | None = None  # If it is not the app's.


class TaskStopping(Stored, frozen=True, tag="task_stopping"):
    task: str
    cause: str


class TaskEnded(Stored, frozen=True, tag="task_ended"):
    task: str
    result: TaskResult
    fate: Fate
    next_turn: Turn | None = None


class AppDecided(Stored, frozen=True, tag="app_decided"):
    """Its outcome is settled, and it ends once its tasks have."""

    id: str
    verdict: Verdict


class AppEnded(Stored, frozen=True, tag="app_ended"):
    id: str
    time: float


AppFact = (
    IdIssued
    | SecretChosen
    | MasterFact
    | MasterRestored
    | RulesLoaded
    | AppDescribed
    | AppProgressed
    | TaskStarted
    | TaskStopping
    | TaskEnded
    | AppDecided
    | AppEnded
)
