"""Answers to requests about submitted work."""

from typing import Annotated

from msgspec import Meta, field

from rmbus.messages.apps.info import AppInfo
from rmbus.messages.fields import Amounts, Body
from rmbus.messages.ranks import NodeRoom
from rmbus.messages.replies import Reply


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
