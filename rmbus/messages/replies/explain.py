"""Why work waits."""

from datetime import datetime

from msgspec import field

from rmbus.messages.events import Estimate, Reason
from rmbus.messages.fields import Amounts, Body, WorkStatus
from rmbus.messages.replies.base import Reply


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
