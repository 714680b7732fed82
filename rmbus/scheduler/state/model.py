"""Who competes for room: classes, the users in each, and each user's work; and the queues that they wait in."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

from rmbus.cluster.facts import WorkSpec
from rmbus.cluster.model import Work
from rmbus.cluster.resources import NOTHING, Resources
from rmbus.config.model import WorkClass
from rmbus.messages.events import Reason
from rmbus.scheduler.state.measure import Measure
from rmbus.scheduler.state.nodes import Booking, NodeRoom, Scope, count_up_to, each_once
from rmbus.scheduler.state.ranking import Key, Ranking

LONGEST_LENGTH = 86_400
SHORTEST_LENGTH = LONGEST_LENGTH / 20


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
    usage: float = 0  # The part of the pool that they have held lately, as it was last refreshed.
    by_priority: Ranking["Demand"] = field(default_factory=Ranking)  # Their work that waits in the order of usage.


@dataclass(slots=True, eq=False, kw_only=True)
class Demand(Account):
    """One piece of work."""

    work: Work
    spec: WorkSpec
    user: UserAccount
    account: ClassAccount
    size: Resources  # Of one process, rounded up to the quantum.
    scope: Scope
    preemptable: bool
    whole_nodes: bool
    standing: int  # Among its user's work, lower is served first.
    waiting_since: float  # When it began to want more, or last grew.
    duration: float  # The longest that one process should keep its room.
    notice: float  # How long a process may take to leave when it is evicted.
    by_usage: bool  # Whether it waits in the order of usage.
    length: float = 0  # The seconds that the order of usage charges it for.
    target: int = 0  # How many processes it may grow to for now.
    limit: Reason | None = None  # Why `target` is less than it asked for.
    queue: "Queue | None" = None
    promises: dict["Promise", None] = field(default_factory=dict)
    donor_size: Resources | None = None  # What it is listed under in its user's `donor_sizes`.

    def nodes_in_use(self) -> set[str]:
        """The names of the nodes where it has room, or has been promised some."""
        held = {each.node.name for each in self.work.allocations.values() if not each.eviction}
        return held | {promise.node.source.name for promise in self.promises}

    def needs_room_until(self, now: float) -> float:
        """Preemptable work can borrow booked room, if it would get to run for a while before its eviction."""
        if not self.preemptable:
            return now + self.duration
        return now + min(self.duration, 2 * self.notice + self.account.rules.min_run_time)


@dataclass(slots=True, eq=False)
class Promise:
    """Room for one process. It becomes a grant once nothing occupies it, and until then costs nothing to take back."""

    demand: Demand
    node: NodeRoom
    size: Resources
    end: float = math.inf  # When a booking can count on its room.
    lent_until: float | None = None
    backfilled: bool = False


@dataclass(slots=True, eq=False, kw_only=True)
class Plan(Booking):
    """The planned start of a demand's next batch."""

    owner: Demand
    queue: "Queue"
    journaled: dict[NodeRoom, Resources] | None = None  # Its `rooms`, if the journal has them.
    version: int = -1  # Of the calendar that it was worked out from.
    review_at: float = -math.inf  # It is not worked out again before then, unless it no longer holds.


def length_of(demand: Demand, *, is_overdue: bool) -> float:
    return SHORTEST_LENGTH if is_overdue else min(max(demand.duration, SHORTEST_LENGTH), LONGEST_LENGTH)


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
    preemptable: bool
    shortest_first: Ranking[Demand] = field(default_factory=Ranking)  # Its work that has a time limit.
    waiting: dict[UserAccount, Ranking[Demand]] = field(default_factory=dict)
    users: Ranking[UserAccount] = field(default_factory=Ranking)  # Those waiting who aren't parked.
    parked: dict[UserAccount, Reason] = field(default_factory=dict)  # At a limit of their own, so passed over.

    @staticmethod
    def like(demand: Demand, batch: int) -> "Queue":
        size, account = demand.size, demand.account
        return Queue(account, size, batch, size * batch, demand.scope, demand.whole_nodes, demand.preemptable)

    @property
    def batch_in_words(self) -> str:
        if self.scope.one_per_node:
            return f"{self.size} on each of {self.batch} nodes"
        return f"{self.batch} processes of {self.size} at once"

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

    def fits(self, until: float = math.inf) -> bool:
        """Whether the free room holds a batch until that time."""
        return self.scope.might_hold(self.gain) and self.count_fits(self.batch, until) == self.batch

    def count_fits(self, enough: int, until: float = math.inf) -> int:
        """How many of its processes the free room holds, counting no further than `enough`."""
        if not self.whole_nodes:
            return self.scope.count_fits(self.size, enough, until)
        return count_up_to(enough, (1 for _ in self.empty_nodes(until)))

    def empty_nodes(self, until: float) -> Iterator[NodeRoom]:
        nodes = each_once(self.scope.fitting(self.size, until))
        return (node for node in nodes if node.room_until(until) == node.spec.capacity and self.could_use(node))
