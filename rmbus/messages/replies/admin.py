"""Answers about the configuration, maintenance and admins' other commands."""

from rmbus.messages.events import Window
from rmbus.messages.fields import Body, NodeStatus
from rmbus.messages.replies.base import Reply


class VaryReply(Reply, tag="vary_reply"):
    nodes: dict[str, NodeStatus]
    failed: list[str]


class AffectedWork(Body):
    owner: str
    id: str
    effect: str


class ReconfigureReply(Reply, tag="reconfigure_reply"):
    applied: bool
    changes: list[str]
    affected: list[AffectedWork]


class ConfigReply(Reply, tag="config_reply"):
    """`config` is the text that was last applied."""

    config: str


class WindowReply(Reply, tag="window_reply"):
    """`affected` lists the work that would run into the window and is not preemptable."""

    window: Window
    affected: list[AffectedWork]


class WindowsReply(Reply, tag="windows_reply"):
    windows: list[Window]


class DropReply(Reply, tag="drop_reply"):
    freed: list[str]
