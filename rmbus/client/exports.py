"""What `rmbus.client` exports."""

from rmbus.bus.caller import Unanswered, Unreachable
from rmbus.bus.errors import BrokerRefusal
from rmbus.client.apps import Apps
from rmbus.client.client import Client, RequestFailed
from rmbus.client.follower import Follower
from rmbus.client.history import History
from rmbus.client.master import ApplicationMaster
from rmbus.client.orchestrator import Orchestrator
from rmbus.client.output.sources import Missing, Output
from rmbus.client.picture import Picture
from rmbus.client.sessions.console import Console
from rmbus.messages.dependencies import After
from rmbus.messages.masters import Allocated, Completed, NodeUpdate, PreemptionNotice, ResizeError
from rmbus.messages.reports import WorkReport as Work
from rmbus.messages.sessions import TerminalSize

__all__ = [
    "After",
    "Allocated",
    "ApplicationMaster",
    "Apps",
    "BrokerRefusal",
    "Client",
    "Completed",
    "Console",
    "Follower",
    "History",
    "Missing",
    "NodeUpdate",
    "Orchestrator",
    "Output",
    "Picture",
    "PreemptionNotice",
    "RequestFailed",
    "ResizeError",
    "TerminalSize",
    "Unanswered",
    "Unreachable",
    "Work",
]
