"""The records of `rmbus.history`, and the queries about them, which go to `rmbus.apps`."""

from datetime import date, datetime
from typing import Annotated, Literal

from msgspec import Meta, field

from rmbus.messages.apps import APPS_OWNER, AppId
from rmbus.messages.fields import Amounts, Body, Message, Name, NodeName, WorkKind
from rmbus.messages.ranks import StepInfo
from rmbus.messages.replies import Reply
from rmbus.messages.requests import MAX_PAGE, Request

MAX_CHOICES = 1000
MAX_USAGE_ROWS = 10_000

Level = Literal["work", "attempt"]
Outcome = Literal["succeeded", "failed", "cancelled", "requeued", "refused", "finished"]
Grouping = Literal["user", "class", "tag", "day"]
Names = Annotated[list[Name], Meta(max_length=MAX_CHOICES)]
Moment = Annotated[datetime, Meta(tz=True)]


class Record(Body, kw_only=True, gc=False):
    """Work that has ended, or one attempt at one of its tasks. `term` and `seq` are its key.

    Room that was held with no task, as by a reservation or an orchestrator, is an attempt with an `allocation`.
    `resources` and `time_limit` are what each task asked for, and `cpu_seconds` and `peak_memory_mb` what was used.
    """

    term: int = 0
    seq: int = 0
    level: Level
    id: str
    owner: str = APPS_OWNER
    task: int | None = None
    attempt: int | None = None
    allocation: str | None = None
    name: str
    user: str
    class_name: str = field(name="class")
    kind: WorkKind | Literal["step"]
    status: Outcome
    cause: str | None = None
    message: str | None = None
    exit_code: int | None = None
    signal: Annotated[int | None, Meta(description="The signal that killed the command.")] = None
    submitted: datetime | None = None
    started: datetime | None = None
    ended: datetime
    nodes: list[str] = []
    # Not `Amounts`, as checking each name against its pattern would be most of the cost of reading a record.
    resources: Annotated[dict[str, int | float], Meta(description="memory_mb, cpu, gpu, and any other counted name.")]
    time_limit: float | None = None
    cpu_seconds: float | None = None
    peak_memory_mb: int | None = None
    tags: list[str] = []
    reservation: str | None = None
    # Only work has the rest.
    labels: dict[str, str] = {}
    tasks: int | None = None
    succeeded: int | None = None
    failed: int | None = None
    attempts: int | None = None
    command: list[str] | None = None
    folder: str | None = None
    output: str | None = None
    error: str | None = None
    notes: dict[str, str] = {}
    indexes: str | None = None
    first_number: int | None = None
    parent: Annotated[str | None, Meta(description="The job from inside which it was submitted.")] = None
    node_count: int | None = None
    rank_count: int | None = None
    resources_per_node: bool | None = None
    step: StepInfo | None = None


class Records(Message, tag="history"):
    """Those of one term from `first` to `last`, less any that are too old to be kept. A record may come again."""

    term: int
    first: int
    last: int
    records: list[Record]


class HistoryQuery(Request):
    """It needs a sender. The master answers from its index."""


class QueryHistory(HistoryQuery, tag="query_history", kw_only=True):
    """Records that match one entry of each list that is given, the last to end first.

    Pass a reply's `next` as `after` for the next page.
    """

    level: Level = "work"
    ids: Annotated[list[AppId], Meta(max_length=MAX_CHOICES)] = []
    users: Names = []
    classes: Names = []
    names: Names = []
    tags: Names = []
    nodes: Annotated[list[NodeName], Meta(max_length=MAX_CHOICES)] = []
    statuses: Annotated[list[Outcome], Meta(max_length=16)] = []
    steps: Annotated[bool, Meta(description="Include the steps of jobs. Those in `ids` always are.")] = False
    steps_of: Annotated[list[AppId], Meta(max_length=MAX_CHOICES, description="Only the steps of these jobs.")] = []
    since: Annotated[Moment | None, Meta(description="It ended then or later.")] = None
    until: Annotated[Moment | None, Meta(description="It ended before then.")] = None
    after: Annotated[str, Meta(pattern=r"^[0-9]{1,15}-[0-9]{1,10}-[0-9]{1,9}$(?!\n)")] | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = MAX_PAGE


class QueryUsage(HistoryQuery, tag="query_usage", kw_only=True):
    """What ended attempts held and used, summed over whole days in UTC."""

    by: Annotated[list[Grouping], Meta(max_length=4)] = field(default_factory=lambda: ["user"])
    users: Names = []
    classes: Names = []
    tag: Name | None = None
    first_day: date | None = None
    last_day: date | None = None


class Gap(Body):
    """So many records are missing from the index. They are of some time between `since` and `until`."""

    records: int
    since: datetime
    until: datetime


class HistoryReply(Reply, tag="history_reply"):
    """Only the owner and admins are shown `command`, `folder`, `output` and `error`."""

    records: list[Record]
    gaps: list[Gap]
    next: str | None = None


class UsageRow(Body, kw_only=True):
    """It has the keys that were asked for in `by`. Hours are of what was held, but for `cpu_hours_used`."""

    user: str | None = None
    class_name: str | None = field(default=None, name="class")
    tag: Annotated[str | None, Meta(description="Empty for work with no tag.")] = None
    day: date | None = None
    attempts: int
    cpu_hours: float
    cpu_hours_used: float
    gpu_hours: float
    memory_gb_hours: float
    decayed: Annotated[
        Amounts | None, Meta(description="The average holding that orders the queue now. Not by tag or day.")
    ] = None


class UsageReply(Reply, tag="usage_reply"):
    rows: list[UsageRow]
    gaps: list[Gap]
