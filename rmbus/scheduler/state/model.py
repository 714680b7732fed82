"""Who competes for room: classes, the users in each, and each user's work; and the queues that they wait in."""

from dataclasses import dataclass, field
from typing import Protocol

from rmbus.cluster.facts import WorkSpec
from rmbus.cluster.model import Work
from rmbus.cluster.resources import NOTHING, Resources
from rmbus.config.model import WorkClass
from rmbus.messages.events import Reason
from rmbus.scheduler.state.measure import Measure
from rmbus.scheduler.state.nodes import NodeRoom, Scope, count_up_to, each_once
from rmbus.scheduler.state.ranking import Key, Ranking


@dataclass(slots=True, eq=False, kw_only=True, weakref_slot=True)
class Account:
    """What is held by a class, a user or a demand. `held` and `count` take in promises, and leave out victims."""

    measure: Measure
    factor: int  # The inverse of its weight. It is 0 outside fair share, which leaves age to decide.
    age: int
    held: Resources = NOTHING
    count: int = 0
    share: int = 0

    def share_of(self, held: Resources) -> int:
        return self.measure.share(held) * self.factor


@dataclass(slots=True, eq=False, kw_only=True)
class ClassAccount(Account):
    rules: WorkClass
    top: str
    rivals: list["ClassAccount"] = field(default_factory=list)  # Those whose room it might take.
    borrowers: list["ClassAccount"] = field(default_factory=list)  # Those of the pools above its own.
    users: dict[str, "UserAccount"] = field(default_factory=dict)
    donors: Ranking["UserAccount"] = field(default_factory=Ranking)
    preemptable_count: int = 0


@dataclass(slots=True, eq=False, kw_only=True)
class UserAccount(Account):
    """One user in one class."""

    name: str
    account: ClassAccount
    demands: dict["Demand", None] = field(default_factory=dict)
    queues: dict["Queue", None] = field(default_factory=dict)
    donors: Ranking["Demand"] = field(default_factory=Ranking)
    donor_sizes: dict[Resources, int] = field(default_factory=dict)


@dataclass(slots=True, eq=False, kw_only=True)
class Demand(Account):
    """One piece of work."""

    work: Work
    spec: WorkSpec
    user: UserAccount
    size: Resources  # Of one process, rounded up to the quantum.
    scope: Scope
    preemptable: bool
    whole_nodes: bool
    standing: int  # Among its user's work, lower is served first.
    waiting_since: float  # When it began to want more, or last grew.
    target: int = 0  # How many processes it may grow to for now.
    limit: Reason | None = None  # Why `target` is less than it asked for.
    queue: "Queue | None" = None
    promises: dict["Promise", None] = field(default_factory=dict)
    donor_size: Resources | None = None  # What it is listed under in its user's `donor_sizes`.


@dataclass(slots=True, eq=False)
class Promise:
    """Room for one process. It becomes a grant once nothing occupies it, and until then costs nothing to take back."""

    demand: Demand
    node: NodeRoom
    size: Resources


class Order(Protocol):
    """A rule for who is next. The least key goes first, and the last part of a key is the demand's age."""

    def among_own(self, demand: Demand) -> Key:
        """The demand's key among its user's work. It may change only with what the demand holds."""

    def among_users(self, user: UserAccount, first: Key) -> Key:
        """The user's key, given that of their first demand. It may not fall as they come to hold more."""


@dataclass(slots=True, eq=False, weakref_slot=True)
class Queue:
    """The waiting work of one class that asks for the same thing. Room that won't do for one won't do for any."""

    account: ClassAccount
    size: Resources
    batch: int  # How many processes must start together.
    gain: Resources  # The size of a batch.
    scope: Scope
    whole_nodes: bool
    waiting: dict[UserAccount, Ranking[Demand]] = field(default_factory=dict)
    users: Ranking[UserAccount] = field(default_factory=Ranking)  # Those waiting who aren't parked.
    parked: dict[UserAccount, Reason] = field(default_factory=dict)  # At a limit of their own, so passed over.

    @staticmethod
    def like(demand: Demand, batch: int) -> "Queue":
        return Queue(demand.user.account, demand.size, batch, demand.size * batch, demand.scope, demand.whole_nodes)

    def demands(self) -> list[Demand]:
        return [demand for own in self.waiting.values() for demand in own.members]

    def size_on(self, node: NodeRoom) -> Resources:
        return node.spec.capacity if self.whole_nodes else self.size

    def could_use(self, node: NodeRoom) -> bool:
        """Whether the node, if it were empty, would do for one process."""
        capacity, overage = node.spec.capacity, self.account.rules.reserve_overage
        if self.whole_nodes and overage is not None and capacity.memory_mb > self.size.memory_mb + overage:
            return False
        return capacity.holds(self.size)

    def count_fits(self, enough: int) -> int:
        """How many of its processes the free room holds, counting no further than `enough`."""
        if not self.whole_nodes:
            return self.scope.count_fits(self.size, enough)
        nodes = each_once(self.scope.fitting(self.size))
        return count_up_to(enough, (node.vacant and self.could_use(node) for node in nodes))
