"""Requests that change submitted work."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, field

from rmbus.messages.apps.base import AppChange, AppId, Lifetime, Notes, Priority, TaskId
from rmbus.messages.dependencies import Dependencies
from rmbus.messages.fields import Amounts, Count, Name, NodeRanges, check_amounts
from rmbus.messages.indexes import IndexList
from rmbus.messages.reports import MAX_GANG, MAX_PROCESSES
from rmbus.messages.signals import SignalName, SignalTarget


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
