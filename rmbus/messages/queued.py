"""Requests that hold, release or requeue submitted work, or cancel it by selection."""

from typing import Annotated

from msgspec import Meta

from rmbus.messages.apps import AppChange, AppId, Names, TaskId
from rmbus.messages.fields import NodeRanges, WorkKind, WorkStatus
from rmbus.messages.replies import Reply


class Hold(AppChange, tag="hold"):
    """Start no more of its tasks until it is released. Those that run go on."""

    id: AppId


class Release(AppChange, tag="release"):
    """Lift a hold. Only an admin may lift one that an admin put on another user's work."""

    id: AppId


class Requeue(AppChange, tag="requeue"):
    """Stop its running tasks, or one of them, and queue them again. This uses no retry."""

    id: TaskId
    hold: Annotated[bool, Meta(description="Hold the work too.")] = False


class CancelSelected(AppChange, tag="cancel_selected"):
    """Cancel the live work that matches every field that is given, newest first. Only an admin reaches others' work.

    One request takes one slice. Pass its reply's `next` as `after` until there is none.
    """

    ids: Names = []
    users: Names = []
    names: Names = []
    classes: Names = []
    nodes: Annotated[NodeRanges, Meta(description="Work that runs on any of these.")] = []
    statuses: Annotated[list[WorkStatus], Meta(max_length=16)] = []
    kind: WorkKind | None = None
    after: AppId | None = None
    dry_run: Annotated[bool, Meta(description="Only list it.")] = False

    def __post_init__(self) -> None:
        if not (self.ids or self.users or self.names or self.classes or self.nodes or self.statuses or self.kind):
            raise ValueError("select by at least one of ids, users, names, classes, nodes, statuses and kind")


class SelectedReply(Reply, tag="selected_reply"):
    ids: list[str]
    next: str | None = None
