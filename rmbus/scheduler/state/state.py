"""The scheduler's state. Every decision goes through here, so that shares, queues and free room always agree."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import permutations
from weakref import WeakValueDictionary

from msgspec.structs import replace

from rmbus.cluster.facts import Constraints, WorkSpec
from rmbus.cluster.model import Allocation, Work
from rmbus.cluster.resources import NOTHING, Resources
from rmbus.config.model import Config
from rmbus.messages.events import Reason
from rmbus.scheduler.state.calendar import Calendar
from rmbus.scheduler.state.measure import Measure
from rmbus.scheduler.state.model import (
    SHORTEST_LENGTH,
    ClassAccount,
    Demand,
    Order,
    Plan,
    Promise,
    Queue,
    UserAccount,
    length_of,
)
from rmbus.scheduler.state.nodes import Booking, NodeRoom, PoolRoom, Scope
from rmbus.scheduler.state.queues import WaitingList
from rmbus.scheduler.state.ranking import Ranking

Holding = Allocation | Promise
_ANYONE = "\n"  # No user has this name.


@dataclass(slots=True)
class Stale:
    """What has changed since each step of the cycle last looked. The step that is named empties its set."""

    nodes: dict[NodeRoom, None] = field(default_factory=dict)  # Filling: those that have gained room.
    steps: dict[NodeRoom, None] = field(default_factory=dict)  # Sync: where a grant came later than its promise.
    limits: dict[UserAccount, None] = field(default_factory=dict)  # Admission: those who hold or want something else.
    uneven: dict[UserAccount, None] = field(default_factory=dict)  # Evening out each user's own work.
    donors: dict[Demand, None] = field(default_factory=dict)  # Ranking those who could give room up,
    donor_users: dict[UserAccount, None] = field(default_factory=dict)  # and then their users.
    reasons: dict[Demand, None] = field(default_factory=dict)  # Reasons,
    parking: dict[tuple[Queue, UserAccount], Reason | None] = field(default_factory=dict)  # with each limit as it was.


class State:
    def __init__(self, config: Config, by_share: Order, by_usage: Order) -> None:
        self.config = config
        self.now = 0.0
        self.longest_notice = 0.0  # Of any preemptable work so far.
        self.pools = {name: PoolRoom(name, pool.top, _depth(config, name)) for name, pool in config.pools.items()}
        self.measures = {pool.top: Measure() for pool in config.pools.values()}
        self.accounts = self._open_accounts()
        self.waiting = {account: [WaitingList(account, by_share)] for account in self.accounts.values()}
        for account, lists in self.waiting.items():
            if account.factor and config.scheduler.order == "usage":
                lists.append(WaitingList(account, by_usage))  # For the work that can't be preempted.
        self.tiers = self._group_tiers()
        self.nodes: dict[str, NodeRoom] = {}
        self.private_nodes: Counter[str] = Counter()  # How many nodes run only each user's tasks.
        self.demands: dict[Work, Demand] = {}
        self.promised: dict[Demand, None] = {}
        self.promises_on: defaultdict[NodeRoom, dict[Promise, None]] = defaultdict(dict)
        self.victims: dict[Allocation, str] = {}  # Chosen in this cycle, each with its cause.
        self.holds: dict[Demand, list[tuple[NodeRoom, Resources]]] = {}
        self.plans: dict[Demand, Plan] = {}
        self.fixed: dict[str, Booking] = {}  # Windows and reservations for later, by their ids in the cluster.
        self.overdue_next: Ranking[Demand] = Ranking()
        self.capacities: Counter[Resources] = Counter()  # How many online nodes there are of each size.
        self.stale = Stale()
        self.calendar = Calendar(self.nodes, self.promises_on, self.stays, self.stale.nodes)
        self.nodes_version = 0  # Goes up when a node joins, leaves or changes.
        self.version = 0  # Goes up with any change, so that a search that failed is not repeated without one.
        self.effort = 0  # Searches add how many holdings and donors they look at, which stands in for a clock.
        self._scopes: WeakValueDictionary[tuple[str, Constraints | None], Scope] = WeakValueDictionary()
        self._poorer: dict[UserAccount, None] = {}

    def new_demand(self, work: Work, now: float) -> Demand:
        """A demand that the state doesn't list yet."""
        spec, account = work.spec, self.accounts[work.spec.class_name]
        measure, factor = account.measure, min(account.factor, 1)
        user = account.users.get(spec.user) or UserAccount(
            measure=measure, factor=factor, age=work.age, name=spec.user, account=account
        )
        preemptable = is_preemptable(spec, self.config)
        return Demand(
            measure=measure,
            factor=factor,
            age=work.age,
            work=work,
            spec=spec,
            user=user,
            account=account,
            size=spec.ask.size.rounded_up(self.config.pools[account.rules.pool].quantum_mb),
            scope=self._scope_of(account, spec.ask.constraints),
            standing=spec.rank - (spec.priority << 32),
            whole_nodes=spec.ask.whole_nodes or account.rules.policy == "reserve",
            preemptable=preemptable,
            duration=spec.duration,
            notice=self.notice_of(spec),
            by_usage=len(self.waiting[account]) > 1 and not preemptable,
            waiting_since=now,
        )

    def promise(self, demand: Demand, node: NodeRoom, size: Resources) -> Promise:
        promise = self._take_room(self._new_promise(demand, node, size))
        self.charge(demand, size, 1)
        return promise

    def promise_batch(self, demand: Demand, nodes: Iterable[NodeRoom]) -> list[Promise]:
        """A process on each node, which is read only once the last has its room. The accounts are charged once."""
        promises = [self._take_room(self._new_promise(demand, node, demand.size)) for node in nodes]
        self.charge(demand, demand.size * len(promises), len(promises))
        return promises

    def _new_promise(self, demand: Demand, node: NodeRoom, size: Resources) -> Promise:
        promise = Promise(demand, node, size, self.now + demand.duration)
        if promise.end < math.inf and (self.victims or not node.is_clear_for(size)):
            promise.end += self.longest_notice  # It may have to wait for victims, here or on a peer's node.
        if node.steps and demand.preemptable and not node.room_until(promise.end).holds(size):
            # A window closes its nodes to all work, so only the other bookings need to know of a loan.
            promise.lent_until = max((step.start for step in node.steps if not step.booking.is_window), default=None)
            promise.end = -math.inf if promise.lent_until else promise.end
            for step in node.steps:
                step.booking.recall_at = min(step.booking.recall_at, step.start - demand.notice)
        return promise

    def restore(self, promise: Promise) -> None:
        self._take_room(promise)
        self.charge(promise.demand, promise.size, 1)

    def _take_room(self, promise: Promise) -> Promise:
        demand, node = promise.demand, promise.node
        demand.promises[promise] = self.promises_on[node][promise] = self.promised[demand] = None
        for step in node.steps:
            if promise.end <= step.start:
                step.change += promise.size
        node.set_free(node.free - promise.size)
        return promise

    def revoke(self, promise: Promise) -> None:
        self._forget(promise)
        for step in promise.node.steps:
            if promise.end <= step.start:
                step.change -= promise.size
        self.add_room(promise.node, promise.size)
        self.refund(promise.demand, promise.size, 1)

    def revoke_all(self, demand: Demand) -> None:
        for promise in list(demand.promises):
            self.revoke(promise)

    def move(self, promise: Promise, node: NodeRoom) -> None:
        self.revoke(promise)
        self.promise(promise.demand, node, promise.size)

    def fulfil(self, promise: Promise, now: float) -> None:
        """The promise has become a grant, so its room stays taken."""
        self._forget(promise)
        promise.demand.waiting_since = now
        if promise.node.steps and promise.end != now + promise.demand.duration:
            self.stale.steps[promise.node] = None

    def close_cycle(self) -> None:
        """Call this once the victims' evictions are facts."""
        self.victims.clear()
        self.calendar.forgive_loans(self.now)
        for waiting in self.lists():
            waiting.prune()
        for pool in self.pools.values():
            pool.prune_gaps()

    def note_decision(self) -> None:
        self.version += 1

    def restart_wait(self, demand: Demand, now: float) -> None:
        demand.waiting_since = now

    def evict(self, allocation: Allocation, cause: str) -> None:
        node, size = self.nodes[allocation.node.name], allocation.grant.size
        self.victims[allocation] = cause
        node.leaving += size
        self.add_room(node, size)
        if node.steps:
            self.calendar.restep(node)
        self.refund(self.demands[allocation.work], size, 1)

    def spare(self, allocation: Allocation) -> None:
        node, size = self.nodes[allocation.node.name], allocation.grant.size
        del self.victims[allocation]
        node.leaving -= size
        node.set_free(node.free - size)
        if node.steps:
            self.calendar.restep(node)
        self.charge(self.demands[allocation.work], size, 1)

    def hold(self, demand: Demand, rooms: list[tuple[NodeRoom, Resources]]) -> None:
        """Held room is subtracted from the node's free room, which may go below zero until its jobs end."""
        self.holds[demand], self.stale.reasons[demand] = rooms, None
        for node, size in rooms:
            node.set_free(node.free - size)

    def lift_hold(self, demand: Demand) -> list[tuple[NodeRoom, Resources]]:
        self.stale.reasons[demand] = None
        for node, size in self.holds[demand]:
            self.add_room(node, size)
        return self.holds.pop(demand)

    def add_room(self, node: NodeRoom, room: Resources) -> None:
        node.set_free(node.free + room)
        self.stale.nodes[node] = None

    def charge(self, demand: Demand, more: Resources, count: int) -> None:
        user, share, stale = demand.user, demand.measure.share, self.stale
        for each in (demand, user, demand.account):
            each.held = held = each.held + more
            each.count += count
            each.share = share(held) * each.factor
        if demand.preemptable:
            user.account.preemptable_count += count
            stale.donors[demand] = None
        stale.limits[user] = stale.uneven[user] = stale.donor_users[user] = None
        self.requeue(demand)

    def refund(self, demand: Demand, less: Resources, count: int) -> None:
        self.charge(demand, NOTHING - less, -count)
        self._poorer[demand.user] = None

    def requeue(self, demand: Demand) -> None:
        """Put the demand where it now belongs: in its place in a queue, or in none."""
        self.stale.reasons[demand] = None
        waiting, queue, short = self.list_of(demand), demand.queue, demand.target - demand.count
        batch = short if demand.spec.ask.gang else 1
        if queue and short > 0 and queue.batch == batch:
            waiting.move(queue, demand)
            return
        if queue:
            waiting.leave(queue, demand)
        if demand.by_usage:
            self.set_length(demand, is_waiting=short > 0)
        demand.queue = waiting.join(demand, batch) if short > 0 else None

    def set_length(self, demand: Demand, *, is_waiting: bool) -> None:
        user, overdue_at = demand.user, demand.work.since + self.config.scheduler.overdue_after
        demand.length = length_of(demand, is_overdue=overdue_at <= self.now)
        if is_waiting and demand.length > SHORTEST_LENGTH:
            self.overdue_next.put(demand, (overdue_at, demand.age))
        else:
            self.overdue_next.discard(demand)
        keys = user.by_priority.keys
        if keys and keys[0][0] != keys[-1][0]:  # The keys of their other work rest on this one's.
            self._poorer[user] = None
        if is_waiting:
            user.by_priority.put(demand, (demand.standing, -demand.length, demand.age))
        else:
            user.by_priority.discard(demand)

    def make_overdue(self, demand: Demand) -> None:
        assert demand.queue
        self.set_length(demand, is_waiting=True)
        self.list_of(demand).move(demand.queue, demand)
        self.list_of(demand).rerank(demand.queue, demand.user)

    def set_usage(self, user: UserAccount, usage: float) -> None:
        if usage < user.usage:
            self._poorer[user] = None
        user.usage = usage

    def set_plan(self, plan: Plan, start: float, rooms: dict[NodeRoom, Resources]) -> None:
        """With no rooms, the plan is dropped."""
        self.calendar.book(plan, start, start + plan.owner.duration, rooms)
        self.plans[plan.owner] = plan
        if not rooms:
            del self.plans[plan.owner]
        if plan.owner.work in self.demands:
            self.stale.reasons[self.demands[plan.owner.work]] = None

    def set_limit(self, queue: Queue, user: UserAccount, limit: Reason | None) -> None:
        if limit != queue.parked.get(user):
            self.stale.parking.setdefault((queue, user), queue.parked.get(user))
            self.list_of(queue).set_limit(queue, user, limit)

    def move_up_poorer_users(self) -> None:
        poorer, self._poorer = self._poorer, {}
        for user in poorer:
            for queue in user.queues:
                self.list_of(queue).rerank(queue, user)

    def lists(self, accounts: Iterable[ClassAccount] | None = None) -> list[WaitingList]:
        return [each for account in (self.waiting if accounts is None else accounts) for each in self.waiting[account]]

    def list_of(self, work: Demand | Queue) -> WaitingList:
        return self.waiting[work.account][0 if work.preemptable else -1]

    def queues(self) -> Iterator[Queue]:
        return (queue for waiting in self.lists() for queue in waiting.queues.values())

    def notice_of(self, spec: WorkSpec) -> float:
        if not spec.app:
            return self.config.timing.eviction_timeout
        return self.config.masters.preemption_notice if spec.part else spec.grace

    def holdings(self, node: NodeRoom) -> Iterator[tuple[Demand | None, Holding]]:
        """What is to stay on a node. Work whose class has gone has no demand."""
        promises = self.promises_on.get(node, ())
        self.effort += len(promises) + len(node.source.allocations)
        for promise in promises:
            yield promise.demand, promise
        for allocation in node.source.allocations.values():
            if self.stays(allocation):
                yield self.demands.get(allocation.work), allocation

    def instances_on(self, node: NodeRoom, demand: Demand) -> int:
        """How many processes of the demand's service the node has."""
        if node.services is None:
            node.services = Counter((each.spec.user, each.spec.service) for each, _ in self.holdings(node) if each)
        return node.services.get((demand.spec.user, demand.spec.service), 0)

    def stays(self, allocation: Allocation) -> bool:
        return allocation.eviction is None and allocation not in self.victims

    def node_of(self, holding: Holding) -> NodeRoom:
        return holding.node if isinstance(holding, Promise) else self.nodes[holding.node.name]

    def _forget(self, promise: Promise) -> None:
        demand = promise.demand
        del demand.promises[promise], self.promises_on[promise.node][promise]
        if not demand.promises:
            del self.promised[demand]
        self.stale.reasons[demand] = None

    def _scope_of(self, account: ClassAccount, constraints: Constraints | None) -> Scope:
        """Users who have no node to themselves may all use the same nodes, so their work can share queues."""
        if constraints and constraints.run_as and not self.private_nodes[constraints.run_as]:
            constraints = replace(constraints, run_as=_ANYONE)
        key = account.rules.name, constraints
        if (scope := self._scopes.get(key)) is None:
            pools = [self.pools[name] for name in self.config.reach(account.rules)]
            scope = self._scopes[key] = Scope(pools, constraints)
        return scope

    def _open_accounts(self) -> dict[str, ClassAccount]:
        classes, reach = self.config.classes.values(), self.config.reach
        all_weights = math.lcm(*(rules.weight for rules in classes))
        accounts = {}
        for age, rules in enumerate(classes):
            top = self.config.pools[rules.pool].top
            factor = all_weights // rules.weight if rules.policy == "fair_share" else 0
            accounts[rules.name] = ClassAccount(
                measure=self.measures[top], factor=factor, age=age, rules=rules, top=top
            )
        for account, other in permutations(accounts.values(), 2):
            ours, theirs = account.rules, other.rules
            if theirs.preemptable and not set(reach(ours)).isdisjoint(reach(theirs)):
                if theirs.priority > ours.priority or (theirs.priority == ours.priority and account.factor):
                    account.rivals.append(other)
                if ours.pool in reach(theirs)[1:]:
                    account.borrowers.append(other)
        return accounts

    def _group_tiers(self) -> list[list[ClassAccount]]:
        """The classes that share a priority and a top-level pool, best priority first."""
        tiers: dict[tuple[int, str], list[ClassAccount]] = {}
        for account in self.accounts.values():
            tiers.setdefault((account.rules.priority, account.top), []).append(account)
        return [tiers[key] for key in sorted(tiers)]


def is_preemptable(spec: WorkSpec, config: Config) -> bool:
    rules = config.classes.get(spec.class_name)
    if rules is None or not rules.preemptable or spec.kind == "reservation" or spec.ask.whole_nodes:
        return False
    return spec.preemptable is not False or rules.preempts_submitted


def size_of(holding: Holding) -> Resources:
    return holding.size if isinstance(holding, Promise) else holding.grant.size


def _depth(config: Config, pool: str) -> int:
    parent = config.pools[pool].parent
    return 0 if parent is None else 1 + _depth(config, parent)
