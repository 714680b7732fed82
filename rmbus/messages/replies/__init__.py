"""Answers to requests, and to reports that ask for one."""

from rmbus.messages.events import VariedOff
from rmbus.messages.replies.admin import (
    AffectedWork,
    ConfigReply,
    DropReply,
    ReconfigureReply,
    VaryReply,
    WindowReply,
    WindowsReply,
)
from rmbus.messages.replies.base import ErrorCode, Refused, Reply
from rmbus.messages.replies.explain import ExplainReply, Holder, OrderKey, Rejection
from rmbus.messages.replies.heads import HeadsReply, HeadStatus, StateReply, SwitchReply
from rmbus.messages.replies.load import (
    ClassLoad,
    FreeRoom,
    LoadReply,
    NodeOccupancy,
    OccupancyReply,
    Occupant,
    PoolLoad,
    UserLoad,
)
from rmbus.messages.replies.reports import HeartbeatReply, RefusedEntry, ReportReply
from rmbus.messages.replies.timeline import BookedTime, ExpectedEnd, PlannedStart, TimelineReply

__all__ = [
    "AdminReply",
    "AffectedWork",
    "BookedTime",
    "ClassLoad",
    "ConfigReply",
    "DropReply",
    "ErrorCode",
    "ExpectedEnd",
    "ExplainReply",
    "FreeRoom",
    "HeadStatus",
    "HeadsReply",
    "HeartbeatReply",
    "Holder",
    "LoadReply",
    "NodeOccupancy",
    "OccupancyReply",
    "Occupant",
    "OrderKey",
    "PlannedStart",
    "PoolLoad",
    "ReconfigureReply",
    "Refused",
    "RefusedEntry",
    "Rejection",
    "Reply",
    "ReportReply",
    "StateReply",
    "SwitchReply",
    "TimelineReply",
    "UserLoad",
    "VariedOff",
    "VaryReply",
    "WindowReply",
    "WindowsReply",
]


AdminReply = (
    Reply
    | HeartbeatReply
    | ReportReply
    | VaryReply
    | ReconfigureReply
    | ConfigReply
    | WindowReply
    | WindowsReply
    | DropReply
    | SwitchReply
    | LoadReply
    | OccupancyReply
    | TimelineReply
    | HeadsReply
    | StateReply
    | ExplainReply
)
