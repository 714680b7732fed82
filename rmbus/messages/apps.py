"""Requests to `rmbus.apps`, and their replies."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, field

from rmbus.messages.channels import Stream as Stream
from rmbus.messages.dependencies import Dependencies
from rmbus.messages.events import Estimate, Reason
from rmbus.messages.events import TaskCounts as TaskCounts
from rmbus.messages.fields import (
    Amounts,
    Body,
    Count,
    Labels,
    Name,
    NodeRanges,
    Seconds,
    Text,
    WorkKind,
    WorkStatus,
    check_amounts,
)
from rmbus.messages.indexes import Indexes, IndexList
from rmbus.messages.patterns import check_pattern, check_stop_notices, check_variables, placeholders_in
from rmbus.messages.ranks import (
    Endpoint,
    NodeCount,
    NodeRanks,
    NodeRoom,
    PortCount,
    RankCount,
    StepInfo,
    StepOptions,
    check_spread,
)
from rmbus.messages.replies import Reply
from rmbus.messages.reports import MAX_GANG, MAX_PROCESSES
from rmbus.messages.requests import MAX_PAGE, Request
from rmbus.messages.scripts import MAX_ITEM_LENGTH, MAX_ITEMS, check_command_with_items, check_items, check_script
from rmbus.messages.sessions import TerminalSize
from rmbus.messages.signals import SignalName, SignalTarget, WarningSignal

APPS_OWNER = "rmbus"  # The `owner` of submitted work in the state stream.
MAX_LAUNCH_BYTES = 256 * 1024
MAX_LIFETIME = 1e9
MAX_SELECTED = 1000
MAX_NOTES = 16

AppId = Annotated[Name, Meta(description="An application's id, or only its last number.")]
TaskId = Annotated[Name, Meta(description="An application's id. ID.3, or a task's own number, names one task.")]
Argument = Annotated[str, Meta(pattern=r"^[^\x00]*$")]
Item = Annotated[str, Meta(pattern=r"^[^\x00]*$", max_length=MAX_ITEM_LENGTH)]
Notes = Annotated[
    dict[Name, Text], Meta(max_length=MAX_NOTES, description="Only recorded, such as an account. Public.")
]
OutputMode = Literal["append", "truncate"]
Environment = dict[Annotated[str, Meta(pattern=r"^[^\x00=]+$")], Argument]
Variables = Annotated[
    dict[
        Annotated[str, Meta(pattern=r"^[^\x00=]+$", max_length=100)],
        Annotated[str, Meta(pattern=r"^[^\x00]*$", max_length=200)],
    ],
    Meta(max_length=64, description="Set for each task, from patterns such as {rank}, in place of PyTorch's."),
]
StopNotices = Annotated[
    dict[Name, Annotated[str, Meta(max_length=200)]],
    Meta(max_length=16, description="By cause, or * for any: a line for its errors' file when a task is stopped."),
]
Names = Annotated[list[Name], Meta(max_length=MAX_SELECTED)]
Wait = Annotated[float, Meta(ge=0, le=60)]
Lifetime = Annotated[float, Meta(gt=0, le=MAX_LIFETIME)]
Priority = Annotated[
    int, Meta(ge=-(2**31), lt=2**31, description="Among one user's work in a class, larger goes first.")
]
LimitName = Literal["as", "core", "cpu", "data", "fsize", "nofile", "nproc", "stack"]
Limits = Annotated[
    dict[LimitName, Annotated[int, Meta(ge=-1, le=2**63 - 1)]],
    Meta(description="Soft limits, named as in setrlimit(2). -1 is no limit."),
]
FilePattern = Annotated[
    str,
    Meta(
        min_length=1,
        max_length=1024,
        pattern=r"^[^\x00]*$",
        description="A file, from `folder` if it is relative. It may have placeholders, such as {id} and {task:04}.",
    ),
]


def check_program(command: list[str], environment: dict[str, str], folder: str | None) -> None:
    if not (command and command[0]):
        raise ValueError("`command` is empty")
    if folder is not None and not folder.startswith("/"):
        raise ValueError("`folder` must be an absolute path")
    if sum(map(len, (*command, *environment, *environment.values(), folder or ""))) > MAX_LAUNCH_BYTES:
        raise ValueError(f"the command and the environment have more than {MAX_LAUNCH_BYTES} characters")


class MasterOptions(Body, forbid_unknown_fields=True):
    """Makes a job an application master, with `retries` further attempts. An unmanaged one is started by its owner."""

    unmanaged: bool = False
    keep_allocations: Annotated[bool, Meta(description="Hand running allocations to the next attempt.")] = False
    failures_count_for: Annotated[Lifetime | None, Meta(description="Seconds after which a failure is forgiven.")] = (
        None
    )
    label: Annotated[Name | None, Meta(description="For asks that name none.")] = None


class AppRequest(Request):
    """A request about submitted work."""


class AppChange(AppRequest):
    """It needs a sender, and a repeated id takes effect once."""


class Submit(AppChange, tag="submit"):
    """A job of `tasks` tasks, a service of that many instances, or a reservation of that many places."""

    command: list[Argument] = []
    kind: WorkKind = "job"
    name: Name | None = None
    tasks: Annotated[int, Meta(ge=1, le=MAX_PROCESSES)] = 1
    resources: Annotated[Amounts, Meta(description="For each task. Memory defaults to 1 GB and cpu to 1.")] = {}
    class_name: Name | None = field(default=None, name="class")
    folder: Argument | None = None
    environment: Environment = {}
    parallel: Annotated[int, Meta(ge=1, le=MAX_PROCESSES, description="The most tasks at once.")] | None = None
    retries: Annotated[int, Meta(ge=0, le=1000)] = 0
    time_limit: Annotated[float, Meta(gt=0, le=1e9, description="Seconds, for each task or a reservation.")] | None = (
        None
    )
    grace: Annotated[float, Meta(ge=0, le=86_400, description="Seconds from SIGTERM to SIGKILL.")] = 120
    gang: bool = False
    preemptable: bool = False
    requeue: bool = True
    whole_nodes: bool = False
    reservation: AppId | None = None
    labels: Labels = {}
    racks: Annotated[list[Name], Meta(max_length=1000)] = []
    nodes: NodeRanges = []
    blacklist: NodeRanges = []
    tags: Annotated[list[Name], Meta(max_length=10)] = []
    host: Annotated[Name | None, Meta(description="Where it is sent from, for the submission rules.")] = None
    id: Annotated[Name | None, Meta(description="One from `new_app`. Submitting it again changes nothing.")] = None
    app_type: Annotated[Name, Meta(description="A word for the kind of program, as in YARN.")] = "rmbus"
    priority: Priority = 0
    lifetime: Annotated[Lifetime | None, Meta(description="Seconds from now until it is cancelled.")] = None
    master: MasterOptions | None = None
    umask: Annotated[int, Meta(ge=0, le=0o777)] | None = None
    limits: Limits = {}
    output: Annotated[FilePattern | None, Meta(description="Errors go there too, unless `error` is given.")] = None
    error: FilePattern | None = None
    attended: Annotated[bool, Meta(description="Someone reads its output as it comes, and may slow it.")] = False
    start: Annotated[datetime, Meta(tz=True, description="Book a reservation for this time.")] | None = None
    warning: WarningSignal | None = None
    stdin: Annotated[bool, Meta(description="Its input comes through a channel, and is copied to each task.")] = False
    pty: Annotated[TerminalSize | None, Meta(description="Give its first task a terminal of this size.")] = None
    node_count: NodeCount | None = None
    ranks: RankCount | None = None
    resources_per_node: Annotated[bool, Meta(description="`resources` are for all the `ranks` of a node.")] = False
    ports: PortCount = 0
    step: StepOptions | None = None
    script: Annotated[Argument | None, Meta(description="Its text. `command` is then its name and arguments.")] = None
    indexes: Annotated[IndexList | None, Meta(description="The tasks of an array, in place of `tasks`.")] = None
    items: Annotated[list[Item], Meta(max_length=MAX_ITEMS, description="A task for each, as its argument.")] = []
    numbered: Annotated[bool, Meta(description="Give each task a number of its own, from the cluster's ids.")] = False
    output_mode: Annotated[OutputMode | None, Meta(description="What each attempt does to a file that exists.")] = None
    notes: Notes = {}
    dependencies: Dependencies | None = None
    begin: Annotated[datetime, Meta(tz=True, description="It starts no sooner.")] | None = None
    hold: Annotated[bool, Meta(description="It starts only once it is released.")] = False
    variables: Variables = {}
    input: FilePattern | None = None
    stop_notices: StopNotices = {}
    dry_run: Annotated[bool, Meta(description="Only check it. The reply has the id that the next work gets.")] = False

    def __post_init__(self) -> None:
        self._count_tasks()
        check_amounts(self.resources, "resources")
        self._check_patterns()
        if self.kind != "reservation" and not (self.master and self.master.unmanaged):
            check_program(self.command, self.environment, self.folder)
        if self.script is not None:
            check_script(self.script, self.command[0] if self.command else "")
        if (self.is_gang or self.kind != "job") and self.tasks > MAX_GANG:
            raise ValueError(f"a gang, a service or a reservation has at most {MAX_GANG} tasks, not {self.tasks}")
        if self.master and (self.kind != "job" or self.tasks > 1):
            raise ValueError("an application master is a job of one task")
        self._refuse_idle_fields("an application master", _NOT_FOR_MASTER if self.master else ())
        self._refuse_idle_fields("an unmanaged master", ("command",) if self.master and self.master.unmanaged else ())
        self._refuse_idle_fields("a " + self.kind, _NOT_FOR[self.kind])
        self._refuse_idle_fields("whole nodes", ("preemptable",) if self.whole_nodes else ())
        self._refuse_idle_fields("a reservation for later", ("lifetime",) if self.start else ())
        self._refuse_idle_fields("a gang", ("parallel",) if self.gang else ())
        if self.kind == "reservation" or self.step or (self.master and self.master.unmanaged):
            self._refuse_idle_fields("a reservation, a step or an unmanaged master", ("dependencies", "begin", "hold"))
        self._check_input()
        self._check_ranks()
        self._refuse_idle_fields("work inside a reservation", _NOT_IN_RESERVATION if self.reservation else ())

    @property
    def is_gang(self) -> bool:
        """Whether it needs several places at once. A script with one node needs one, and is an array of one task."""
        if self.ranks and self.kind == "job":
            return not self._has_many_tasks and (self.node_count or self.ranks) > 1
        return self.gang or bool(self.node_count or self.ranks)

    @property
    def _has_many_tasks(self) -> bool:
        """An index list makes an array even of one task."""
        return bool(self.tasks > 1 or self.indexes or self.items or self.numbered)

    def _check_patterns(self) -> None:
        for name, pattern in (("input", self.input), ("output", self.output), ("error", self.error)):
            check_pattern(pattern, name)
            if not self.step and "step" in placeholders_in(pattern or ""):
                raise ValueError(f"`{name}` has {{step}}, which only a step has")
        check_variables(self.variables)
        check_stop_notices(self.stop_notices)
        for name in ("output_mode", "stop_notices"):
            if getattr(self, name) and not (self.output or self.error):
                raise ValueError(f"`{name}` has no meaning without a file for output or errors")

    def _check_ranks(self) -> None:
        self._refuse_idle_fields("a step", _NOT_FOR_STEP if self.step else ())
        if self.step and (self.kind != "job" or self.tasks > 1):
            raise ValueError("a step is a job, whose size is given by `ranks` and not by `tasks`")
        if self.ranks and self._has_many_tasks and (self.gang or self.kind != "job" or (self.node_count or 1) > 1):
            raise ValueError("`ranks` are for a job of one task, or for an array whose tasks each have one node")
        if self.resources_per_node and not (self.ranks and (self.node_count or self._has_many_tasks)):
            raise ValueError("`resources_per_node` needs `ranks`, and `node_count` or an array")
        if self.node_count and not self.ranks:
            self._refuse_idle_fields("a gang", ("parallel",))
        ranks = self.ranks or (self.tasks if self.tasks > 1 else self.node_count) or 1
        if self.node_count or (self.ranks and self._has_many_tasks):
            check_spread(ranks, self.node_count or 1)

    def _check_input(self) -> None:
        """Input is given once, so it can serve only tasks that run together, and only one attempt of them."""
        if not (self.stdin or self.pty):
            return
        if self.kind != "job" or self.master or (self.tasks > 1 and not self.is_gang):
            raise ValueError(f"`{'pty' if self.pty else 'stdin'}` needs a job of one task, or a gang")
        self._refuse_idle_fields("work that takes input", ("retries", "input"))
        self._refuse_idle_fields("a terminal", ("stdin", "output", "error", "attended") if self.pty else ())

    def _count_tasks(self) -> None:
        """`indexes` and `items` each say how many there are."""
        self._refuse_idle_fields("a job with a task for each item", ("indexes",) if self.items else ())
        if self.items:
            check_items(self.items)
            check_command_with_items(self.command, self.items, MAX_LAUNCH_BYTES)
        if count := len(Indexes.parse(self.indexes) if self.indexes else self.items):
            if count > MAX_PROCESSES:
                raise ValueError(f"`indexes` names {count} tasks, and the most is {MAX_PROCESSES}")
            if self.tasks not in (1, count):
                raise ValueError(f"`tasks` is {self.tasks}, but {count} are listed; leave it out")
            self.tasks = count
        if self.kind != "job" or self.is_gang or self.master or self.step:
            self._refuse_idle_fields("anything but an array", ("indexes", "items", "numbered"))

    def _refuse_idle_fields(self, what: str, names: tuple[str, ...]) -> None:
        for name in names:
            if getattr(self, name):
                raise ValueError(f"`{name.removesuffix('_name')}` has no meaning for {what}")


_OF_A_PROGRAM = ("command", "script", "folder", "environment", "umask", "limits", "output", "error", "attended")
_NOT_FOR: dict[WorkKind, tuple[str, ...]] = {
    "job": ("start",),
    "service": ("parallel", "retries", "time_limit", "gang", "start", "node_count", "ranks"),
    "reservation": (
        *_OF_A_PROGRAM,
        "input",
        "variables",
        "ports",
        "warning",
        "parallel",
        "retries",
        "preemptable",
        "reservation",
    ),
}
_NOT_FOR_MASTER = ("node_count", "ranks", "step", "parallel", "gang", "reservation")
_OF_OWN_ROOM = ("class_name", "priority", "preemptable", "whole_nodes", "labels", "racks", "resources_per_node")
_NOT_IN_RESERVATION = (*_OF_OWN_ROOM, "nodes", "blacklist", "node_count", "ranks")
_NOT_FOR_STEP = (*_OF_OWN_ROOM, "reservation", "parallel", "retries", "gang")


class Cancel(AppChange, tag="cancel"):
    """Stop work or some tasks of an array, or release a reservation."""

    id: TaskId
    tasks: IndexList | None = None


class Rerun(AppChange, tag="rerun"):
    """Run a job's failed tasks again, or those in `tasks`, and revive the jobs that their failure cancelled."""

    id: TaskId
    tasks: IndexList | None = None
    resources: Annotated[Amounts, Meta(description="For each task from now on. The others stay as they are.")] = {}
    time_limit: Lifetime | None = None

    def __post_init__(self) -> None:
        check_amounts(self.resources, "resources")


class Move(AppChange, tag="move"):
    """Put work into another class."""

    id: AppId
    class_name: Name = field(name="class")


class Scale(AppChange, tag="scale"):
    """Set the number of a service's instances."""

    id: AppId
    instances: Annotated[int, Meta(ge=0, le=MAX_GANG)]


class Signal(AppChange, tag="signal"):
    """Send a signal to the tasks that run now, or to one of them."""

    id: AppId
    signal: SignalName
    target: SignalTarget = "command"
    task: Count | None = None


class NewApp(AppChange, tag="new_app"):
    """Get an id to submit with."""


class Amend(AppChange, tag="amend"):
    """Change what is given. While work runs, only an admin may lengthen its time limit."""

    id: AppId
    priority: Priority | None = None
    expires: Annotated[datetime, Meta(tz=True, description="When it is cancelled.")] | None = None
    name: Name | None = None
    resources: Annotated[Amounts | None, Meta(description="For tasks yet to start. Other amounts are kept.")] = None
    time_limit: Lifetime | None = None
    parallel: Annotated[int, Meta(ge=0, le=MAX_PROCESSES, description="0 means any number.")] | None = None
    blacklist: NodeRanges | None = None
    dependencies: Annotated[Dependencies | None, Meta(description="These replace all that it has.")] = None
    begin: Annotated[datetime, Meta(tz=True)] | None = None
    notes: Annotated[Notes, Meta(description="These join those that it has. An empty text removes one.")] = {}
    requeue: bool | None = None

    def __post_init__(self) -> None:
        check_amounts(self.resources or {}, "resources")


class QueryApp(AppRequest, tag="query_app"):
    """With `wait`, the reply comes when the app's `version` differs from this one, or after that many seconds."""

    id: TaskId
    tasks: Annotated[bool, Meta(description="List its running, failed and latest tasks.")] = True
    wait: Wait = 0
    version: str = ""


class QueryApps(AppRequest, tag="query_apps"):
    """Submitted work, newest first. Pass a reply's `next` as `after` for the next page, even if this one is empty."""

    user: Name | None = None
    kind: WorkKind | None = None
    statuses: Annotated[list[WorkStatus], Meta(max_length=16)] = []
    after: AppId | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = MAX_PAGE
    steps_of: Annotated[
        AppId | Names | None, Meta(description="List the steps of this job, or of these. Otherwise no step is listed.")
    ] = None
    ids: Annotated[Names, Meta(description="A task's own number means its array. Unknown ones are left out.")] = []
    users: Names = []
    names: Names = []
    classes: Names = []
    nodes: Annotated[NodeRanges, Meta(description="Work that runs on any of these, or ran there if it has ended.")] = []
    ended_since: Annotated[datetime, Meta(tz=True, description="Leave out work that ended earlier.")] | None = None
    details: Annotated[
        bool, Meta(description="Add constraints, commands, whole lists and current attempts. Pages may be shorter.")
    ] = False


class QueryRoom(AppRequest, tag="query_room"):
    """The room that the steps of a job, of one of its tasks or of a reservation can use."""

    id: TaskId


class QueryAttempts(AppRequest, tag="query_attempts"):
    """Every attempt of an app's tasks, in the order that they started. Pass a reply's `next` as `start`."""

    id: AppId
    start: Count = 0
    task: Annotated[Count | None, Meta(description="Only this task's attempts.")] = None


class ReadLogs(AppRequest, tag="read_logs"):
    """A piece of a task's output, from its latest attempt unless one is named. With `wait`, it waits for some."""

    id: AppId
    task: Count = 0
    attempt: Count | None = None
    stream: Stream = "stdout"
    offset: Count = 0
    wait: Wait = 0
    attending: Annotated[bool, Meta(description="This is the reader that attended work waits for.")] = False


class ReadScript(AppRequest, tag="read_script"):
    """The copy of a job's script. It is kept while the job lives or can be rerun, for its owner and admins."""

    id: TaskId


class OpenChannel(AppRequest, tag="open_channel"):
    """Get a permit to exchange frames with the nodes of an app's tasks."""

    id: AppId
    interactive: Annotated[bool, Meta(description="For input, terminals and `exec`. Only the owner may.")] = False


class QueryRules(AppRequest, tag="query_rules"):
    """Which submission rule would apply."""

    host: Name
    user: Name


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


class SubmitReply(Reply, tag="submit_reply"):
    id: str
    warnings: list[str]


class RerunReply(Reply, tag="rerun_reply"):
    """So many `tasks` of `id` will run. `revived` has up to 1,000 jobs that it had cancelled directly."""

    id: str
    tasks: int
    revived: list[str] = []


class NewAppReply(Reply, tag="new_app_reply"):
    """`maximum` is the most of each resource that any node offers."""

    id: str
    maximum: Amounts


class AppReply(Reply, tag="app_reply"):
    app: AppInfo


class RoomReply(Reply, tag="room_reply"):
    """The first node comes first. There are none unless it runs, with all of its room."""

    app: AppInfo
    nodes: list[NodeRoom]


class AppsReply(Reply, tag="apps_reply"):
    apps: list[AppInfo]
    next: str | None = None


class Attempt(Body, gc=False):
    """`cause` says why it ended, and is absent while it runs."""

    task: int
    attempt: int
    node: str
    cause: str | None = None
    exit_code: int | None = None
    status: Annotated[str | None, Meta(description="succeeded, failed, cancelled or requeued.")] = None


class AttemptsReply(Reply, tag="attempts_reply"):
    """`total` attempts have started. A service and an application master keep only those from number `first` on."""

    attempts: list[Attempt]
    next: int
    first: int
    total: int


class LogsReply(Reply, tag="logs_reply"):
    """`data` is base64 in JSON. It starts at `offset`, which is later than asked if older output was dropped.

    `cause` says why that is, or else why the rest can't be read. `file` identifies a file that tasks may share.
    """

    attempt: int
    offset: int
    data: bytes
    complete: bool
    cause: str = ""
    file: str = ""
    size: Annotated[int | None, Meta(description="How long a growing stream, or a file, is now.")] = None


class ScriptReply(Reply, tag="script_reply"):
    script: str


class ChannelReply(Reply, tag="channel_reply"):
    """The permit is for its sender alone, and lasts five minutes."""

    permit: str


class RulesReply(Reply, tag="rules_reply"):
    warnings: list[str]
    line: int | None = None
    class_name: str | None = field(default=None, name="class")
    labels: dict[str, str] = {}
    tags: list[str] = []
