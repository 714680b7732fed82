"""Requests to `rmbus.admin`. Unknown fields are refused, so that a typing error never passes."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, field

from rmbus.messages.fields import Message, Name, NodeName, NodeRanges, NodeStatus, Text
from rmbus.messages.reports import WorkReport

MAX_PAGE = 1000


class Request(Message, forbid_unknown_fields=True):
    pass


class Query(Request):
    """A request that changes nothing. Anyone may send one."""


class Command(Request):
    """A request that changes something. Only admins may send one, and a repeated id takes effect once."""


class VaryOff(Command, tag="vary_off"):
    """Take nodes out of use. With a `deadline` (an RFC 3339 time, or a duration such as "30m") they drain."""

    nodes: Annotated[NodeRanges, Meta(min_length=1)]
    reason: Text = ""
    deadline: Name | None = None


class VaryOn(Command, tag="vary_on"):
    """Put nodes back into use."""

    nodes: Annotated[NodeRanges, Meta(min_length=1)]


class RemoveNodes(Command, tag="remove_nodes"):
    """Forget lost nodes. Their tasks are requeued at once. A node that reports again joins as a new one."""

    nodes: Annotated[NodeRanges, Meta(min_length=1)]


class AddWindow(Command, tag="add_window"):
    """Close nodes for maintenance, from `start` or else from now, for `duration` seconds."""

    nodes: Annotated[NodeRanges, Meta(min_length=1)]
    duration: Annotated[float, Meta(ge=1, le=1e9)]
    start: Annotated[datetime, Meta(tz=True)] | None = None
    reason: Text = ""


class CancelWindow(Command, tag="cancel_window"):
    """Cancel a maintenance window. If it is open, its nodes come back now."""

    id: Name


class Reconfigure(Command, tag="reconfigure"):
    """Replace the configuration with the TOML text in `config`, or else with the master's file."""

    config: str | None = None
    dry_run: bool = False


class DropOrchestrator(Command, tag="drop_orchestrator"):
    """Free all of an orchestrator's work, and its name."""

    name: Name


class ResetUsage(Command, tag="reset_usage"):
    """Forget what a user has held in one class, or else in all. The history keeps its records."""

    user: Name
    class_name: Name | None = field(name="class", default=None)


class SwitchHead(Command, tag="switch_head"):
    """Hand the master's role to a backup."""

    to: Name | None = None


class QueryLoad(Query, tag="query_load"):
    """What each class and user wants, holds and is entitled to, and each pool's free room."""


class QueryOccupancy(Query, tag="query_occupancy"):
    """Nodes in order of name, with what they hold. Pass a reply's `next` as `after` for the next page."""

    nodes: NodeRanges = []
    pool: Name | None = None
    status: NodeStatus | None = None
    user: Name | None = None
    after: NodeName | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = MAX_PAGE


class QueryTimeline(Query, tag="query_timeline"):
    """The planned starts with their nodes, and the first `limit` expected ends."""

    limit: Annotated[int, Meta(ge=0, le=5 * MAX_PAGE)] = MAX_PAGE


class QueryWindows(Query, tag="query_windows"):
    """The maintenance windows that are open or to come, earliest first."""


class QueryHeads(Query, tag="query_heads"):
    """The master and its backups."""


class QueryConfig(Query, tag="query_config"):
    """The configuration in force. It names users, so it needs a sender."""


class QueryState(Query, tag="query_state"):
    """Where to start reading `rmbus.state`. With `fresh`, a new full state is published first."""

    fresh: bool = False


class Explain(Query, tag="explain", omit_defaults=True):
    """Why the work with this `id` has what it has, or how `work` would fare if it were submitted.

    With `as_job`, `work` stands for a submitted job: it has a job's default memory and CPU, is not preemptable, and
    may take `grace` seconds to end.
    """

    id: Name | None = None
    owner: Name | None = None
    work: WorkReport | None = None
    as_job: bool = False
    grace: Annotated[float, Meta(ge=0, le=86_400)] = 120

    def __post_init__(self) -> None:
        if (self.id is None) == (self.work is None):
            raise ValueError("give either `id` or `work`")
