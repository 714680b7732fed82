"""What is wanted and held, by class, user, pool and node."""

from datetime import datetime

from msgspec import field

from rmbus.messages.events import VariedOff
from rmbus.messages.fields import AllocationState, Amounts, Body, NodeStatus, Policy, WorkKind
from rmbus.messages.replies.base import Reply


class UserLoad(Body):
    """`usage` is the part of the pool that the user has held lately. It keeps them listed after their work ends."""

    name: str
    wanted: Amounts
    held: Amounts
    entitled: Amounts
    usage: float = 0


class ClassLoad(Body):
    """`pools` are those that its work may run in, and `default_for` the kinds of work that get it if they name none."""

    name: str
    policy: Policy
    priority: int
    weight: int
    pool: str
    wanted: Amounts
    held: Amounts
    entitled: Amounts
    users: list[UserLoad]
    pools: list[str] = []
    default_for: list[WorkKind] = []
    default_run_time: float | None = None
    max_run_time: float | None = None
    preempts_submitted: bool = False


class FreeRoom(Body):
    """How many nodes have exactly this much free."""

    resources: Amounts
    nodes: int


class PoolLoad(Body):
    """A pool's own nodes, without the pools below it. Capacity and free room count online nodes only."""

    name: str
    parent: str | None
    quantum_mb: int
    nodes: dict[NodeStatus, int]
    capacity: Amounts
    free: Amounts
    free_by_size: list[FreeRoom]


class LoadReply(Reply, tag="load_reply"):
    ready: bool
    quantum_mb: int
    classes: list[ClassLoad]
    pools: list[PoolLoad]


class Occupant(Body):
    id: str
    owner: str
    work: str
    user: str
    class_name: str = field(name="class")
    resources: Amounts
    devices: dict[str, list[int]]
    state: AllocationState
    evicting: bool
    started: datetime | None = None
    end: datetime | None = None  # When it will have used up its time limit and its grace.


class NodeOccupancy(Body):
    name: str
    pool: str
    status: NodeStatus
    capacity: Amounts
    free: Amounts
    used: Amounts
    labels: dict[str, str]
    allocations: list[Occupant]
    rack: str | None = None
    health_note: str | None = None
    varied_off: VariedOff | None = None
    limits: str | None = None  # How it holds tasks to their size, if it runs any.
    features: list[str] = []
    avoided_by: list[str] = []  # The jobs that have stopped using it, as their tasks keep failing there.
    next_window: datetime | None = None  # When a maintenance window next closes it.
    address: str | None = None  # By which others reach it, if that is not its name.
    bookings: list[str] = []  # The ids of the windows and reservations for later that include it.


class OccupancyReply(Reply, tag="occupancy_reply"):
    ready: bool
    nodes: list[NodeOccupancy]
    next: str | None = None
