"""Requests that read submitted work and its output."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from rmbus.messages.apps.base import AppId, AppRequest, Names, TaskId, Wait
from rmbus.messages.channels import Stream
from rmbus.messages.fields import Count, Name, NodeRanges, WorkKind, WorkStatus
from rmbus.messages.requests import MAX_PAGE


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
