"""The tables and keys of `rmbus.toml`, as they are written."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import force_setattr

from rmbus.config.patterns import MAX_PATTERN_LENGTH
from rmbus.config.units import parse_amounts, parse_duration, parse_size
from rmbus.messages.fields import Labels, Name, NodeRanges

MAX_NUMBER = 10**9


class Duration(float):
    """Seconds, written as in "5s"."""


class Size(int):
    """Megabytes, written as in "16GB"."""


class Limit(dict[str, int | float]):
    """The most of each named resource, written as in `{memory = "1TB", gpu = 8}`."""


def read_value(kind: type, value: Any) -> Any:
    if kind is Duration:
        return Duration(parse_duration(value))
    if kind is Size:
        return Size(parse_size(value))
    if not isinstance(value, dict):
        raise ValueError('expected a table such as {memory = "64GB", gpu = 2}')
    return Limit(parse_amounts(value))


class Table(Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    pass


class Access(Table, frozen=True):
    """Broker users by role. A head's own user has every role, and a node's own account needs no listing."""

    heads: list[Name] = []
    admins: list[Name] = []
    orchestrators: list[Name] = []
    agents: list[Name] = []


class Timing(Table, frozen=True):
    heartbeat: Duration = Duration(5)
    node_stability: Annotated[int, Meta(ge=1, le=10_000)] = 6
    init_stability: Annotated[int, Meta(ge=0, le=10_000)] = 2
    min_cycle: Duration = Duration(0)
    eviction_timeout: Duration = Duration(120)
    restart_grace: Duration = Duration(300)
    lost_grace: Duration = Duration(600)
    orchestrator_silence: Duration = Duration(60)
    lease: Duration = Duration(2)


class SchedulerTable(Table, frozen=True):
    quantum: Size = Size(256)
    hold_after: Duration = Duration(600)
    allotment: Limit | None = None
    order: Annotated[str, Meta(description="usage or share")] = "usage"
    usage_half_life: Duration = Duration(7 * 86_400)
    overdue_after: Duration = Duration(6 * 3600)

    def __post_init__(self) -> None:
        force_setattr(self, "order", self.order.strip().lower())
        if self.order not in ("usage", "share"):
            raise ValueError(f'order is "usage" or "share", not {self.order!r}')
        if self.usage_half_life < 1:
            raise ValueError("usage_half_life must be at least 1s")


class SubmissionTable(Table, frozen=True):
    rules_file: Annotated[str, Meta(max_length=4096)] = ""
    rules_interval: Duration = Duration(60)

    def __post_init__(self) -> None:
        if self.rules_file and not (self.rules_file.startswith("/") and self.rules_file.isprintable()):
            raise ValueError("rules_file must be an absolute path, since any head may have to read it")


class MastersTable(Table, frozen=True):
    silence: Duration = Duration(600)
    launch_within: Duration = Duration(600)
    preemption_notice: Duration = Duration(15)
    token_period: Duration = Duration(86_400)

    def __post_init__(self) -> None:
        if min(self.silence, self.launch_within, self.token_period) < 1:
            raise ValueError("silence, launch_within and token_period must be at least 1s")


class HistoryTable(Table, frozen=True):
    keep: Duration = Duration(365 * 86_400)

    def __post_init__(self) -> None:
        if self.keep < 1:
            raise ValueError("keep must be at least 1s")


class PoolTable(Table, frozen=True):
    parent: Name | None = None
    nodes: NodeRanges = []
    pattern: Annotated[str, Meta(min_length=1, max_length=MAX_PATTERN_LENGTH)] | None = None
    labels: Labels = {}
    quantum: Size | None = None
    search_order: Annotated[int, Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)] = 100


class ClassTable(Table, frozen=True):
    """Keys that are left out come from the class that it inherits."""

    inherits: Name | None = None
    abstract: bool = False
    default: bool = False
    policy: Annotated[str, Meta(description="fair_share, fixed_share or reserve")] | UnsetType = UNSET
    priority: Annotated[int, Meta(ge=0, le=MAX_NUMBER)] | UnsetType = UNSET
    weight: Annotated[int, Meta(ge=1, le=10**18)] | UnsetType = UNSET
    pool: Name | UnsetType = UNSET
    users: list[Name] | UnsetType = UNSET
    cap: Limit | None = None
    user_cap: Limit | None = None
    preemptable: bool | UnsetType = UNSET
    min_run_time: Duration | None = None
    initialization_cap: Annotated[int, Meta(ge=0, le=MAX_NUMBER)] | UnsetType = UNSET
    expand_by_doubling: bool | UnsetType = UNSET
    prediction: bool | UnsetType = UNSET
    prediction_fudge: Duration | None = None
    reserve_overage: Size | None = None
    default_run_time: Duration | None = None
    max_run_time: Duration | None = None
    task_calls: Annotated[bool, Meta(description="Whether its tasks may call rmbus.")] | UnsetType = UNSET


class UserTable(Table, frozen=True):
    cap: Limit | None = None
    allotment: Limit | None = None


class ConfigFile(Table, frozen=True):
    """rmbus.toml. Every key has a default."""

    access: Access = Access()
    timing: Timing = Timing()
    scheduler: SchedulerTable = SchedulerTable()
    submission: SubmissionTable = SubmissionTable()
    masters: MastersTable = MastersTable()
    history: HistoryTable = HistoryTable()
    pools: dict[Name, PoolTable] = {}
    classes: dict[Name, ClassTable] = {}
    users: dict[Name, UserTable] = {}
