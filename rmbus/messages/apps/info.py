"""How replies describe an app and its tasks."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, field

from rmbus.messages.dependencies import Dependencies
from rmbus.messages.events import Estimate, Reason, TaskCounts
from rmbus.messages.fields import Amounts, Body, Seconds, WorkKind, WorkStatus
from rmbus.messages.ranks import Endpoint, NodeRanks, StepInfo


class TaskInfo(Body):
    """`cause` says why it ended, and is absent while it runs."""

    task: int
    attempt: int
    node: str
    started: datetime
    ended: datetime | None = None
    exit_code: int | None = None
    cause: str | None = None
    message: str | None = None
    peak_memory_mb: int | None = None
    devices: dict[str, list[int]] | None = None
    signal: Annotated[int | None, Meta(description="The signal that killed the command.")] = None
    stopping: Annotated[bool, Meta(description="It runs, and has been told to stop.")] = False
    held: Annotated[Amounts | None, Meta(description="All that it has, if it takes a whole node.")] = None


class FailureGroup(Body):
    """The tasks that failed in one way, as an index list. `task` and `attempt` are those of the first."""

    cause: str
    count: int
    tasks: str
    task: int
    attempt: int
    exit_code: int | None = None


class AvoidedNode(Body):
    """A node that an app has stopped using, because its tasks keep failing there."""

    node: str
    failures: int
    until: datetime


class AppInfo(Body):
    """Only the owner and admins are shown `command`, `folder`, `output` and `error`, and nobody the environment."""

    id: str
    name: str
    user: str
    kind: WorkKind
    class_name: str = field(name="class")
    status: WorkStatus
    version: str
    resources: Amounts
    counts: TaskCounts
    nodes: list[str]
    tags: list[str]
    submitted: datetime
    started: datetime | None = None
    ended: datetime | None = None
    expires: datetime | None = None
    time_limit: Seconds | None = None
    exit_code: int | None = None
    peak_memory_mb: int | None = None
    reason: Reason | None = None
    rule: str | None = None
    reservation: str | None = None
    command: list[str] | None = None
    folder: str | None = None
    tasks: list[TaskInfo] = []
    attempts: Annotated[int, Meta(description="How many attempts of its tasks have started.")] = 0
    avoided: list[AvoidedNode] = []
    estimate: Estimate | None = None
    output: str | None = None
    error: str | None = None
    ranks: Annotated[list[NodeRanks], Meta(description="Where a gang's are, for its first 100 nodes.")] = []
    endpoints: Annotated[list[Endpoint], Meta(description="The ports of its first 100 running tasks.")] = []
    step: StepInfo | None = None
    has_steps: bool = False
    node_count: int | None = None
    rank_count: int | None = None
    notes: dict[str, str] = {}
    indexes: Annotated[str | None, Meta(description="An array's tasks. Brief replies leave long lists out.")] = None
    waiting_tasks: str | None = None
    cancelled_tasks: str | None = None
    failures: list[FailureGroup] = []
    first_number: Annotated[int | None, Meta(description="Its first task's own number. The others follow.")] = None
    task: Annotated[int | None, Meta(description="One task was asked for, and the status is that task's.")] = None
    task_number: int | None = None
    item: Annotated[str | None, Meta(description="That task's item. It is as private as the command.")] = None
    parent: Annotated[str | None, Meta(description="The job from inside which it was submitted.")] = None
    dependencies: Annotated[Dependencies | None, Meta(description="The first 100 unmet ones; 3 if brief.")] = None
    begin: datetime | None = None
    held_by: str | None = None
    restarts: Annotated[int, Meta(description="How often a job of one task, or a gang, was queued again.")] = 0
    priority: int = 0
    parallel: int | None = None
    stopping: Annotated[bool, Meta(description="Its outcome is settled, but some of its tasks still run.")] = False
    resources_per_node: bool = False
    whole_nodes: bool = False
    requeue: bool = True
    labels: Annotated[dict[str, str], Meta(description="Like the next two, it is left out of brief replies.")] = {}
    allowed_nodes: list[str] = []
    blacklist: list[str] = []
    held: Annotated[Amounts | None, Meta(description="All that a gang or a single task has of whole nodes.")] = None
