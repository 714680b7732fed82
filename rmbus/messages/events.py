"""What the master publishes: the state stream and system events."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from rmbus.messages.fields import Amounts, Body, Message, NodeStatus, WorkKind, WorkStatus


class Reason(Struct, frozen=True, omit_defaults=True):
    """Why work has less than it wants: a stable code, and a sentence with the figures."""

    code: str
    message: str
    start: datetime | None = None  # With the code `planned`: the time by which it should start.


Basis = Literal["plan", "order", "sums", "no_limit"]


class Estimate(Body):
    """When waiting work should get its next process. With the basis `no_limit` there is no `start`."""

    basis: Basis
    assumes: str
    start: datetime | None = None
    as_of: datetime | None = None  # When it was worked out. A plan is always up to date.


class Grant(Body, gc=False):
    id: str
    node: str
    resources: Amounts
    devices: dict[str, list[int]] | None = None


class Eviction(Body, gc=False):
    id: str
    cause: str
    deadline: datetime


class Ending(Body, gc=False):
    id: str
    cause: str


class TaskCounts(Body):
    total: int
    waiting: int
    running: int
    succeeded: int
    failed: int
    cancelled: Annotated[int, Meta(description="Tasks that were cancelled by themselves.")] = 0


class WorkEntry(Body):
    """`held` leaves out allocations under eviction. Large work may be listed in several parts of one state."""

    owner: str
    id: str
    user: str
    class_name: str = field(name="class")
    status: WorkStatus
    wanted: int
    held: int
    granted: list[Grant]
    evicting: list[Eviction]
    ended: list[Ending]
    reason: Reason | None = None
    estimate: Estimate | None = None
    # Only submitted work has the rest.
    name: str | None = None
    kind: WorkKind | Literal["step"] = "job"
    since: Annotated[datetime | None, Meta(description="When it ended, or else started, or else came.")] = None
    tasks: Annotated[TaskCounts | None, Meta(description="If it has several.")] = None
    inside: Annotated[str | None, Meta(description="The reservation or job that it is a part of.")] = None
    nodes: Annotated[list[str], Meta(description="Up to 100, if it has failed or runs in other work's room.")] = []


class VariedOff(Body):
    by: str
    reason: str
    time: datetime
    deadline: datetime | None = None
    window: str | None = None  # The maintenance window that has closed it,
    until: datetime | None = None  # and when that ends.


class NodeEntry(Body):
    name: str
    status: NodeStatus
    pool: str
    capacity: Amounts
    removed: bool = False
    health_note: str | None = None
    varied_off: VariedOff | None = None


class OrchestratorEntry(Body):
    name: str
    run: int
    seq: int
    need_full: bool
    silent: bool
    dropped: bool = False


class Window(Body):
    """A maintenance window. `nodes` has ranges. It is `open` from its start, while its nodes are closed."""

    id: str
    nodes: list[str]
    start: datetime
    end: datetime
    by: str
    reason: str
    open: bool
    removed: bool = False


class State(Message, tag="state"):
    """A full state, or a delta that follows the state whose `seq` is `previous`."""

    term: int
    seq: int
    previous: int
    time: datetime
    full: bool
    part: int
    parts: int
    work: list[WorkEntry]
    nodes: list[NodeEntry]
    orchestrators: list[OrchestratorEntry]
    windows: list[Window] = []


class SystemEvent(Message, tag="system"):
    """Something happened to a head or a node, or an admin asked for a change."""

    event: str
    head: str
    host: str
    term: int
    time: datetime
    node: str | None = None
    user: str | None = None
    request: str | None = None
    ok: bool | None = None
    error: str | None = None
    message: str | None = None
