"""Everything that can happen to a cluster.

Facts are journaled as arrays. A tag keeps its meaning for good, and a new field goes last, with a default.
"""

import math

from msgspec import Struct

from rmbus.cluster.resources import Resources
from rmbus.messages.events import Reason
from rmbus.messages.fields import AllocationState, WorkKind, WorkStatus

WorkKey = tuple[str, str]  # Owner and id.
Devices = dict[str, list[int]]


class Stored(Struct, frozen=True, array_like=True, gc=False):
    pass


class Constraints(Stored, frozen=True, cache_hash=True):
    """Which nodes work may use. The node lists keep their ranges."""

    labels: tuple[tuple[str, str], ...] = ()
    racks: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    blacklist: tuple[str, ...] = ()
    run_as: str | None = None  # Only nodes whose agent would run this user's tasks.
    features: tuple[str, ...] = ()  # Only nodes that have these.
    one_per_node: bool = False  # No two processes of a gang share a node.


class Progress(Stored, frozen=True):
    items_left: int | None = None
    threads: int = 1
    mean_item_seconds: float | None = None
    mean_init_seconds: float | None = None


class Ask(Stored, frozen=True):
    """A process size, a count and constraints.

    The last three describe submitted work as its owner sees it. `manager.apps.shapes` turns them into plain processes
    for the scheduler.
    """

    size: Resources
    processes: int
    gang: bool = False
    constraints: Constraints | None = None
    whole_nodes: bool = False
    nodes: int = 0  # Its ranks are spread over exactly this many nodes.
    ranks: int = 0  # It has room for this many ranks, which its steps fill.
    size_is_per_node: bool = False


class WorkSpec(Stored, frozen=True):
    user: str
    class_name: str
    ask: Ask
    kind: WorkKind = "job"
    service: str | None = None
    progress: Progress | None = None
    refusal: Reason | None = None
    preemptable: bool | None = None  # Submitted work says so itself. An orchestrator's is as its class says.
    priority: int = 0  # Among one user's work in a class, larger goes first,
    rank: int = 0  # and then smaller.
    family: str | None = None  # The asks of one application master never preempt each other.
    app: str | None = None  # The id of the app whose work it is, if it was submitted,
    part: str = ""  # and which of an application master's asks it stands for.
    time_limit: float | None = None  # Of each process, from its grant.
    grace: float = 0  # How long a process may take to end once it is told to.

    @property
    def duration(self) -> float:
        """The longest that a process should keep its room."""
        return math.inf if self.time_limit is None else self.time_limit + self.grace


class Runner(Stored, frozen=True):
    """A node's supervisor. Its tasks end with its `run`."""

    run: int
    limits: str
    only_user: str | None = None
    features: tuple[str, ...] = ()


class AgentId(Stored, frozen=True):
    """Which agent has a node's name. `home` is for people to read."""

    home: str
    key: str


class NodeSpec(Stored, frozen=True):
    capacity: Resources
    labels: dict[str, str] = {}
    rack: str | None = None
    complaint: str | None = None  # Why it is unhealthy.
    runner: Runner | None = None
    agent: AgentId | None = None
    stopped: bool = False  # Its agent said that it was stopping.
    address: str | None = None  # By which others reach it, if that is not its name.
    ports: tuple[int, int] | None = None  # The first and the last that tasks may be given, if not the usual ones.


class Withdrawal(Stored, frozen=True):
    """Who varied a node off, and why. It drains while it has a deadline."""

    by: str
    reason: str
    time: float
    deadline: float | None = None
    window: str | None = None  # The maintenance window that has closed it,
    until: float | None = None  # and when that ends.


class Configured(Stored, frozen=True, tag="configured"):
    text: str


class Opened(Stored, frozen=True, tag="opened"):
    """A new cluster has waited long enough for its nodes."""


class NodeDescribed(Stored, frozen=True, tag="node"):
    """A node is new, has changed, or is back."""

    node: str
    spec: NodeSpec


class NodeLost(Stored, frozen=True, tag="node_lost"):
    node: str


class NodeVaried(Stored, frozen=True, tag="node_varied"):
    node: str
    withdrawal: Withdrawal | None


class NodeQuarantined(Stored, frozen=True, tag="node_quarantined"):
    """Several users' jobs have given the node up, for the `count`th time lately. It gets no work until readmitted."""

    node: str
    until: float
    count: int
    evidence: str


class NodeReadmitted(Stored, frozen=True, tag="node_readmitted"):
    node: str


class NodeRemoved(Stored, frozen=True, tag="node_removed"):
    """Its allocations have ended already."""

    node: str


class OrchestratorHeard(Stored, frozen=True, tag="orchestrator"):
    name: str
    user: str
    run: int
    seq: int
    need_full: bool = False


class OrchestratorDropped(Stored, frozen=True, tag="orchestrator_dropped"):
    name: str


class WorkDescribed(Stored, frozen=True, tag="work"):
    """Work is new, has changed, or has been claimed again after its orchestrator's restart."""

    work: WorkKey
    spec: WorkSpec
    time: float = 0


class WorkOrphaned(Stored, frozen=True, tag="work_orphaned"):
    """A restarted orchestrator left this work out. It finishes at `until`."""

    work: WorkKey
    until: float


class WorkEnded(Stored, frozen=True, tag="work_ended"):
    """Its allocations have ended already."""

    work: WorkKey
    user: str
    class_name: str
    status: WorkStatus
    time: float


class Granted(Stored, frozen=True, tag="granted"):
    id: str
    work: WorkKey
    node: str
    size: Resources
    time: float
    devices: Devices | None = None
    whole_node: bool = False
    backfilled: bool = False  # It started ahead of work that has a planned start.
    lent_until: float | None = None  # Its room is booked for other work, and until then it can be evicted for that.


class Advanced(Stored, frozen=True, tag="advanced"):
    id: str
    state: AllocationState


class Evicted(Stored, frozen=True, tag="evicted"):
    id: str
    cause: str
    time: float
    deadline: float


class Released(Stored, frozen=True, tag="released"):
    id: str
    cause: str
    time: float | None = None
    exit_code: int | None = None
    note: str | None = None


class Resized(Stored, frozen=True, tag="resized"):
    id: str
    size: Resources
    time: float | None = None


class UsageNoted(Stored, frozen=True, tag="usage"):
    """Replaces a user's usage in a class, as a snapshot and an admin's reset do."""

    user: str
    class_name: str
    time: float
    averages: dict[str, float] = {}


class PlanFirmed(Stored, frozen=True, tag="plan_firmed"):
    """The work is to start on these nodes by that time. With no rooms it no longer is, nor after its next grant."""

    work: WorkKey
    start: float = 0
    rooms: dict[str, Resources] = {}


class Booked(Stored, frozen=True, tag="booked"):
    """Room is set aside for a fixed time: for a reservation's `work`, or for a maintenance window if there is none.

    A window takes its nodes whole, so their sizes are None.
    """

    id: str
    start: float
    end: float
    rooms: dict[str, Resources | None]
    work: WorkKey | None = None
    by: str = ""
    reason: str = ""
    has_begun: bool = False  # A window's start has been announced.

    def overlaps(self, other: "Booked") -> bool:
        return self.start < other.end and other.start < self.end


class Unbooked(Stored, frozen=True, tag="unbooked"):
    id: str


class Answered(Stored, frozen=True, tag="answered"):
    """A request took effect. A repeat of its id gets this reply, which is JSON."""

    user: str
    request_id: str
    time: float
    reply: bytes


class AnswersExpired(Stored, frozen=True, tag="answers_expired"):
    """So many of a user's oldest request ids are forgotten."""

    user: str
    count: int


NodeFact = NodeDescribed | NodeLost | NodeVaried | NodeQuarantined | NodeReadmitted | NodeRemoved
RoomFact = (
    Configured
    | Opened
    | NodeFact
    | OrchestratorHeard
    | OrchestratorDropped
    | WorkDescribed
    | WorkOrphaned
    | WorkEnded
    | Granted
    | Advanced
    | Evicted
    | Released
    | Resized
    | UsageNoted
    | PlanFirmed
    | Booked
    | Unbooked
    | Answered
    | AnswersExpired
)
