"""Everything that can happen to submitted work. The rules of `facts` hold here too."""

from typing import Literal

from rmbus.cluster.app_specs import AppSpec, Program
from rmbus.cluster.app_specs import MasterSpec as MasterSpec  # The first release had it here.
from rmbus.cluster.facts import Devices, Stored
from rmbus.cluster.masters import MasterFact, MasterRestored
from rmbus.cluster.resources import Resources
from rmbus.cluster.wait_facts import OutcomesKept, WaitFact
from rmbus.messages.events import Reason
from rmbus.messages.fields import WorkStatus
from rmbus.messages.signals import SignalName

SIGNALS_KEPT = 64

Fate = Literal["succeeded", "failed", "requeued", "dropped"]


class Share(Stored, frozen=True):
    """What a gang has on one node. A step's `size` and `allocations` are those of its whole job there."""

    node: str
    ranks: int
    size: Resources
    devices: Devices | None
    allocations: tuple[str, ...]


class Turn(Stored, frozen=True):
    """A task's next attempt. It stays off the nodes in `failed_on` until `choosy_until`, in the hope of another."""

    attempt: int = 1
    failures: int = 0
    not_before: float = 0
    failed_on: tuple[str, ...] = ()
    choosy_until: float = 0
    false_starts: int = 0  # Attempts in a row whose command could not be started.

    @property
    def restarts(self) -> int:
        return self.attempt - 1 - self.false_starts

    def shuns(self, now: float) -> tuple[str, ...]:
        return self.failed_on if now < self.choosy_until else ()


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
    cpu_seconds: float | None = None
    signal: int | None = None
    held: Resources | None = None  # Only if it had a whole node.


class PackedAttempts(Stored, frozen=True):
    """An `AttemptLog`, as a snapshot holds it."""

    first: int
    rows: bytes
    words: list[str]


class Streak(Stored, frozen=True):
    """The attempts of one job that have failed in a row on one node: when they ended, and the longest's seconds."""

    count: int
    first: float
    last: float
    longest: float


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


class EnvironmentShared(Stored, frozen=True, tag="environment"):
    """An app that uses it is described next."""

    user: str
    number: int
    variables: dict[str, str]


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
    attempts: PackedAttempts | None = None  # Format 1 has none, and they are made up from `results` and `failures`.
    first_turn: Turn | None = None
    failed_attempts: int = 0
    streaks: dict[str, Streak] = {}
    cpu_seconds: float = 0
    cancelled: dict[int, int] = {}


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
    ports: tuple[int, ...] = ()


class TaskStopping(Stored, frozen=True, tag="task_stopping"):
    task: str
    cause: str


class TaskEnded(Stored, frozen=True, tag="task_ended"):
    task: str
    result: TaskResult
    fate: Fate
    next_turn: Turn | None = None


class Signalled(Stored, frozen=True, tag="signalled"):
    """It is for the app's first `attempts`, which had started by then, or for the one of them with this `index`."""

    id: str
    number: int
    signal: SignalName
    to_all: bool
    index: int | None
    attempts: int
    time: float


class RanksPlaced(Stored, frozen=True, tag="ranks_placed"):
    """Where a gang's latest attempt runs, in the order of its ranks, and the port at which they meet."""

    id: str
    shares: list[Share]
    port: int


class StepsCounted(Stored, frozen=True, tag="steps_counted"):
    """So many steps have been started by a running task, or in a reservation as if by its task 0."""

    id: str
    index: int
    count: int


class GangRequeued(Stored, frozen=True, tag="gang_requeued"):
    """All of its tasks have ended, and all are to run again, even those that succeeded."""

    id: str
    turn: Turn


class TasksCancelled(Stored, frozen=True, tag="tasks_cancelled"):
    """Each of them waits or runs. The rest of their array goes on."""

    id: str
    tasks: list[int]


class TasksRerun(Stored, frozen=True, tag="tasks_rerun"):
    """Tasks that had ended wait again. `rows` are the numbers of the attempts that had ended them."""

    id: str
    turns: dict[int, Turn]
    rows: list[int]


class AppReopened(Stored, frozen=True, tag="app_reopened"):
    """It had ended, and goes on from where it was."""

    id: str


class AppSealed(Stored, frozen=True, tag="app_sealed"):
    """It ended so long ago that what was kept for reopening it goes."""

    id: str


class NodesAvoided(Stored, frozen=True, tag="nodes_avoided"):
    """The nodes that a job has stopped using, and until when."""

    id: str
    until: dict[str, float]


class AppDecided(Stored, frozen=True, tag="app_decided"):
    """Its outcome is settled, and it ends once its tasks have."""

    id: str
    verdict: Verdict


class AppEnded(Stored, frozen=True, tag="app_ended"):
    id: str
    time: float
    can_reopen: bool = False  # Its environment, script and waiting tasks are kept.


AppFact = (
    IdIssued
    | SecretChosen
    | MasterFact
    | MasterRestored
    | RulesLoaded
    | EnvironmentShared
    | AppDescribed
    | AppProgressed
    | TaskStarted
    | TaskStopping
    | TaskEnded
    | Signalled
    | RanksPlaced
    | StepsCounted
    | GangRequeued
    | TasksCancelled
    | TasksRerun
    | AppReopened
    | AppSealed
    | NodesAvoided
    | AppDecided
    | AppEnded
    | WaitFact
    | OutcomesKept
)
