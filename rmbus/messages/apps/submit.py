"""The request that submits work, and the fields that go together in it."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, field

from rmbus.messages.apps.base import (
    MAX_LAUNCH_BYTES,
    AppChange,
    AppId,
    Argument,
    Environment,
    FilePattern,
    Item,
    Lifetime,
    Limits,
    Notes,
    OutputMode,
    Priority,
    StopNotices,
    Variables,
)
from rmbus.messages.dependencies import Dependencies
from rmbus.messages.fields import Amounts, Body, Labels, Name, NodeRanges, WorkKind, check_amounts
from rmbus.messages.indexes import Indexes, IndexList
from rmbus.messages.patterns import check_pattern, check_stop_notices, check_variables, placeholders_in
from rmbus.messages.ranks import NodeCount, PortCount, RankCount, StepOptions, check_spread
from rmbus.messages.reports import MAX_GANG, MAX_PROCESSES
from rmbus.messages.scripts import MAX_ITEMS, check_command_with_items, check_items, check_script
from rmbus.messages.sessions import TerminalSize
from rmbus.messages.signals import WarningSignal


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
