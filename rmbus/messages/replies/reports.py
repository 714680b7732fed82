"""Answers to heartbeats and to orchestrators' reports."""

from rmbus.messages.fields import Body
from rmbus.messages.replies.base import Reply


class HeartbeatReply(Reply, tag="heartbeat_reply"):
    """An agent needs to ask for a reply only once in `ask_every` heartbeats."""

    heartbeat_seconds: float
    ask_every: int = 1


class RefusedEntry(Body):
    id: str | None
    message: str


class ReportReply(Reply, tag="report_reply"):
    refused: list[RefusedEntry]
    need_full: bool
