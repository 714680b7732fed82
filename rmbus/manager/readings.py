"""What the master knows beside the cluster. None of it is journaled: a new master learns it again."""

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import NamedTuple

from rmbus.cluster.facts import WorkKey
from rmbus.config.schema import Timing
from rmbus.messages.fields import Amounts
from rmbus.scheduler import Outlook


def probe_interval(timing: Timing) -> float:
    return min(0.5, timing.heartbeat / 2)


@dataclass(slots=True)
class Hearing:
    """How long the master has been able to hear one queue.

    It advances only as probes come back through the queue, and skips the gaps between them. So neither a backlog
    nor an outage counts as anyone's silence.
    """

    seconds: float = 0
    heard_up_to: float | None = None  # All that was sent before this time has been handled.

    def advance(self, sent: float, interval: float) -> None:
        if self.heard_up_to is not None:
            self.seconds += min(max(sent - self.heard_up_to, 0), 2 * interval)
        self.heard_up_to = sent


@dataclass(slots=True)
class Contact:
    """An orchestrator's last report."""

    hearing: float
    silent: bool = False


class Doubt(NamedTuple):
    """An app that has given a node up, after so many failures in a row, the last of them at `time`."""

    app: str
    failures: int
    time: float


@dataclass(slots=True)
class Readings:
    agents: Hearing = field(default_factory=Hearing)
    orchestrators: Hearing = field(default_factory=Hearing)
    nodes_heard: OrderedDict[str, float] = field(default_factory=OrderedDict)  # Longest silent first.
    nodes_lost: OrderedDict[str, float] = field(default_factory=OrderedDict)  # Those within `lost_grace`.
    timing: Timing | None = None  # As it was at the last probe.
    lenient_until: float = 0  # No node is lost before this.
    used: dict[str, Amounts] = field(default_factory=dict)
    busy_ports: dict[str, frozenset[int]] = field(default_factory=dict)
    doubts: dict[str, dict[str, Doubt]] = field(default_factory=dict)  # By node, and then by user.
    cleared_at: dict[str, float] = field(
        default_factory=dict
    )  # When a task last succeeded there, or it was readmitted.
    contacts: dict[str, Contact] = field(default_factory=dict)
    listed_live: dict[WorkKey, set[str]] = field(default_factory=dict)  # In each work's latest entry.
    investments: dict[str, float] = field(default_factory=dict)
    outlook: Outlook = field(default_factory=Outlook)  # The last forecast that somebody asked for.
    rules_error: str | None = None
    nodes_told: dict[str, int] = field(default_factory=dict)  # How many node changes each master has heard of.
    head_urls: list[str] = field(default_factory=list)

    def forget_node(self, name: str) -> None:
        for by_node in (self.nodes_heard, self.nodes_lost, self.used, self.busy_ports, self.doubts, self.cleared_at):
            by_node.pop(name, None)
