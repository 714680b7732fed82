"""Nodes, work and allocations. Only `Cluster.apply` changes them."""

from dataclasses import dataclass, field

from rmbus.cluster.facts import Evicted, Granted, NodeQuarantined, NodeSpec, Withdrawal, WorkKey, WorkSpec
from rmbus.cluster.resources import NOTHING, Resources
from rmbus.messages.fields import AllocationState, NodeStatus, WorkStatus

# An allocation's life. Reports can arrive late or twice, so any other step is ignored.
NEXT_STATES: dict[AllocationState, tuple[AllocationState, ...]] = {
    "starting": ("initializing", "running", "ended"),
    "initializing": ("running", "ended"),
    "running": ("ended",),
}


@dataclass(slots=True, eq=False)
class Allocation:
    grant: Granted
    work: "Work"
    node: "Node"
    state: AllocationState = "starting"
    eviction: Evicted | None = None

    @property
    def expected_end(self) -> float:
        return self.grant.time + self.work.spec.duration


@dataclass(slots=True, eq=False)
class Node:
    name: str
    spec: NodeSpec
    pool: str
    lost: bool = False
    withdrawal: Withdrawal | None = None
    last_quarantine: NodeQuarantined | None = None
    is_quarantined: bool = False
    allocations: dict[str, Allocation] = field(default_factory=dict, repr=False)
    booked: Resources = NOTHING
    leaving: Resources = NOTHING  # The part of `booked` that is under eviction.
    reserved: bool = False

    @property
    def status(self) -> NodeStatus:
        if self.lost:
            return "lost"
        if self.withdrawal:
            return "offline" if self.withdrawal.deadline is None else "draining"
        return "online" if self.complaint is None else "unhealthy"

    @property
    def complaint(self) -> str | None:
        """Why it is unhealthy."""
        if self.spec.complaint is None and self.is_quarantined and self.last_quarantine:
            return self.last_quarantine.evidence
        return self.spec.complaint

    @property
    def free(self) -> Resources:
        return NOTHING if self.reserved else (self.spec.capacity - self.booked).floored()


@dataclass(slots=True, eq=False)
class Work:
    key: WorkKey
    spec: WorkSpec
    age: int  # Its place in the order of arrival.
    since: float = 0  # When it could first have started as it is now.
    orphaned_until: float | None = None
    allocations: dict[str, Allocation] = field(default_factory=dict, repr=False)
    held: int = 0  # Like `usage`, this leaves out allocations under eviction.
    usage: Resources = NOTHING
    running: int = 0  # Allocations that have finished initializing.

    @property
    def status(self) -> WorkStatus:
        if self.spec.refusal:
            return "refused"
        return "running" if self.allocations else "waiting"

    @property
    def name(self) -> str:
        return "/".join(self.key)
