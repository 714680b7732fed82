"""What is planned to start and expected to end."""

from datetime import datetime

from msgspec import field

from rmbus.messages.fields import Amounts, Body
from rmbus.messages.replies.base import Reply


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
