"""Facts about what keeps submitted work from starting. The rules of `facts` hold here too."""

from typing import Literal

from rmbus.cluster.facts import Stored
from rmbus.messages.dependencies import Condition

NameTurn = Literal["wanted", "taken"]


class Dependency(Stored, frozen=True):
    target: str
    until: Condition
    task: int | None = None


class WaitsSet(Stored, frozen=True, tag="waits"):
    """Replaces the dependencies that an app has yet to see met. `given` is how many it had at first."""

    id: str
    after: list[Dependency]
    given: int
    any_one: bool = False
    keep_waiting: bool = False
    turn: NameTurn | None = None  # For one job of a name at a time.
    blocked: list[int] = []


class DependenciesJudged(Stored, frozen=True, tag="dependencies_judged"):
    """A `lost` one can't be met as things stand. It is `possible` again once its target has been reopened."""

    id: str
    met: list[Dependency] = []
    lost: list[Dependency] = []
    possible: list[Dependency] = []


class TurnTaken(Stored, frozen=True, tag="turn_taken"):
    """The user's earlier work of its name has ended."""

    id: str


class TasksSorted(Stored, frozen=True, tag="tasks_sorted"):
    """Of an array that waits task by task. Its cursor moves on, and each of these is ready to start or blocked."""

    id: str
    next_index: int
    ready: list[int]
    blocked: list[int]


class BeginSet(Stored, frozen=True, tag="begin"):
    """It starts nothing before this time. None follows once the time has come."""

    id: str
    time: float | None


class HoldSet(Stored, frozen=True, tag="hold"):
    """With no `by`, it is released."""

    id: str
    by: str | None


class RequeueAsked(Stored, frozen=True, tag="requeue_asked"):
    """Its first so many attempts are to be queued again, if they still run."""

    id: str
    attempts: int


class OutcomesKept(Stored, frozen=True, tag="outcomes"):
    """`Outcomes`, as a snapshot holds them."""

    first: int
    codes: bytes


WaitFact = WaitsSet | DependenciesJudged | TurnTaken | TasksSorted | BeginSet | HoldSet | RequeueAsked
