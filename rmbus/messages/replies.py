"""Answers to requests, and to reports that ask for one."""

from datetime import datetime
from typing import Literal

from msgspec import field

from rmbus.messages.events import Estimate, Reason, Window
from rmbus.messages.fields import AllocationState, Amounts, Body, Message, NodeStatus, Policy, WorkStatus

ErrorCode = Literal["not_authorized", "unrecognized", "invalid", "not_found", "conflict", "too_large", "unavailable"]


class Reply(Message, tag="reply", kw_only=True):
    """Every reply has these fields. A refusal has only these.

    With `retry_after`, the request had no effect, and may be sent again after so many seconds.
    """

    ok: bool
    message: str
    error: ErrorCode | None = None
    retry_after: float | None = None


class Refused(Exception):
    """The sender's message can't be acted on."""

    def __init__(self, error: ErrorCode, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.error = error

    def reply(self) -> Reply:
        return Reply(ok=False, error=self.error, message=str(self), retry_after=self.retry_after)


class HeartbeatReply(Reply, tag="heartbeat_reply"):
    """An agent needs to ask for a reply only once in `ask_every` heartbeats."""

    heartbeat_seconds: float
    ask_every: int = 1


class RefusedEntry(Body):
    id: str | None
    message: str


class ReportReply(Reply, tag="report_reply"):
    refused: list[RefusedEntry]
    need_full: bool


class VaryReply(Reply, tag="vary_reply"):
    nodes: dict[str, NodeStatus]
    failed: list[str]


class AffectedWork(Body):
    owner: str
    id: str
    effect: str


class ReconfigureReply(Reply, tag="reconfigure_reply"):
    applied: bool
    changes: list[str]
    affected: list[AffectedWork]


class ConfigReply(Reply, tag="config_reply"):
    """`config` is the text that was last applied."""

    config: str


class WindowReply(Reply, tag="window_reply"):
    """`affected` lists the work that would run into the window and is not preemptable."""

    window: Window
    affected: list[AffectedWork]


class WindowsReply(Reply, tag="windows_reply"):
    windows: list[Window]


class DropReply(Reply, tag="drop_reply"):
    freed: list[str]


class SwitchReply(Reply, tag="switch_reply"):
    master: str


class UserLoad(Body):
    """`usage` is the part of the pool that the user has held lately. It keeps them listed after their work ends."""

    name: str
    wanted: Amounts
    held: Amounts
    entitled: Amounts
    usage: float = 0


class ClassLoad(Body):
    name: str
    policy: Policy
    priority: int
    weight: int
    pool: str
    wanted: Amounts
    held: Amounts
    entitled: Amounts
    users: list[UserLoad]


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


class VariedOff(Body):
    by: str
    reason: str
    time: datetime
    deadline: datetime | None = None
    window: str | None = None  # The maintenance window that has closed it,
    until: datetime | None = None  # and when that ends.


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


class OccupancyReply(Reply, tag="occupancy_reply"):
    ready: bool
    nodes: list[NodeOccupancy]
    next: str | None = None


class PlannedStart(Body):
    """`resources` is the sum over its nodes. Work with no time limit has no `end`."""

    owner: str
    id: str
    user: str
    class_name: str = field(name="class")
    start: datetime
    end: datetime | None
    nodes: list[str]
    resources: Amounts
    firm: bool


class ExpectedEnd(Body):
    """When an allocation will have used up its time limit and its grace."""

    id: str
    owner: str
    work: str
    user: str
    node: str
    resources: Amounts
    end: datetime


class BookedTime(Body):
    """A maintenance window, or with `work` a reservation for later. `resources` is the sum over its online nodes."""

    id: str
    start: datetime
    end: datetime
    nodes: int
    resources: Amounts
    work: str | None = None


class TimelineReply(Reply, tag="timeline_reply"):
    """The lists are in order of time. `later_ends` counts the ends that are left out."""

    plans: list[PlannedStart]
    ends: list[ExpectedEnd]
    later_ends: int
    bookings: list[BookedTime]


class HeadStatus(Body):
    """`lag` counts the journal records that the head had yet to read when it last spoke."""

    name: str
    role: Literal["master", "backup"]
    host: str
    started: datetime
    http: str
    version: str
    lag: int
    warning: str | None = None
    user: str = ""  # At the broker.
    problems: list[str] = []  # What it can't do, such as write to its disk.


class HeadsReply(Reply, tag="heads_reply"):
    master: str
    term: int
    cluster: str
    heads: list[HeadStatus]
    warnings: list[str] = []
    time: datetime | None = None  # By the master's clock.


class StateReply(Reply, tag="state_reply"):
    """`offset` is where the first part of the full state `(term, seq)` lies in `rmbus.state`."""

    offset: int
    term: int
    seq: int


class Holder(Body):
    user: str
    class_name: str = field(name="class")
    held: Amounts
    preemptable: bool


class Rejection(Body):
    """How many nodes one cause rules out. `available` is the most that any of them offers."""

    cause: str
    nodes: int
    requested: Amounts | None = None
    available: Amounts | None = None


class OrderKey(Body):
    """`key` is (`usage` + 0.001) times `factor`, and the least goes first. From `overdue` on, the factor is 1/20."""

    work: str
    user: str
    usage: float
    duration: float | None
    overdue: datetime
    factor: float
    key: float


class ExplainReply(Reply, tag="explain_reply"):
    """Counts are of processes. `fits_now` is how many more the free room could hold."""

    owner: str | None
    id: str
    user: str
    class_name: str = field(name="class")
    status: WorkStatus
    resources: Amounts
    wanted: int
    held: int
    entitled: int
    fits_now: int
    rejected: list[Rejection]
    holders: list[Holder]
    ahead: list[str]
    position: int | None = None
    reason: Reason | None = None
    estimate: Estimate | None = None
    key: OrderKey | None = None
    keys_ahead: list[OrderKey] = []
    limit_to_start_now: int | None = None  # In seconds.


AdminReply = (
    Reply
    | HeartbeatReply
    | ReportReply
    | VaryReply
    | ReconfigureReply
    | ConfigReply
    | WindowReply
    | WindowsReply
    | DropReply
    | SwitchReply
    | LoadReply
    | OccupancyReply
    | TimelineReply
    | HeadsReply
    | StateReply
    | ExplainReply
)
