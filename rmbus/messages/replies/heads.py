"""Answers about the heads, and about where to read their state."""

from datetime import datetime
from typing import Literal

from rmbus.messages.fields import Body
from rmbus.messages.replies.base import Reply


class SwitchReply(Reply, tag="switch_reply"):
    master: str


class HeadStatus(Body):
    """`lag` counts the journal records that the head had yet to read when it last spoke."""

    name: str
    role: Literal["master", "backup"]
    host: str
    started: datetime
    http: str
    version: str
    lag: int
    warning: str | None = None
    user: str = ""  # At the broker.
    problems: list[str] = []  # What it can't do, such as write to its disk.


class HeadsReply(Reply, tag="heads_reply"):
    master: str
    term: int
    cluster: str
    heads: list[HeadStatus]
    warnings: list[str] = []
    time: datetime | None = None  # By the master's clock.
    sender_is_admin: bool = False


class StateReply(Reply, tag="state_reply"):
    """`offset` is where the first part of the full state `(term, seq)` lies in `rmbus.state`."""

    offset: int
    term: int
    seq: int
