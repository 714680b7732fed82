"""Brings the state up to date with what has happened to the cluster."""

import math
from collections import OrderedDict
from collections.abc import Callable

from rmbus.cluster.cluster import Changes, Cluster
from rmbus.cluster.facts import WorkSpec
from rmbus.cluster.model import Node, Work
from rmbus.cluster.resources import NOTHING, total
from rmbus.messages.events import Reason
from rmbus.scheduler.state.donors import unlist_donor
from rmbus.scheduler.state.model import Demand, UserAccount
from rmbus.scheduler.state.nodes import Booking, NodeRoom
from rmbus.scheduler.state.state import State

TargetOf = Callable[[Demand], tuple[int, Reason | None]]

USAGE_REFRESH_SECONDS = 60
_AGED_IN_A_CYCLE = 500


class Sync:
    """`waits` says since when work has waited, if that is known from before this state was built."""

    def __init__(self, cluster: Cluster, state: State, target_of: TargetOf, waits: dict[Work, float]) -> None:
        self._cluster = cluster
        self._state = state
        self._target_of = target_of
        self._waits = waits
        self._refreshed: OrderedDict[UserAccount, float] = OrderedDict()  # When each one's usage was last read.
        self.outsiders: dict[Work, None] = {}  # Changed work that has no demand: it has ended, or may not compete.

    def follow(self, changes: Changes, now: float) -> bool:
        """Returns whether supply or demand changed, which victims leaving and processes starting don't do."""
        state = self._state
        state.version += 1
        version = state.nodes_version
        self._follow_ends(changes)
        for node in changes.nodes:
            self._follow_node(node, changes)
        if disturbed := version != state.nodes_version:
            self._rescale()
        if changes.bookings or (disturbed and self._cluster.bookings):
            self._follow_bookings()
        if changes.nodes or changes.bookings:
            state.calendar.version += 1
        if changes.usage:
            self._refreshed = OrderedDict.fromkeys(self._refreshed, -math.inf)
        for work in changes.work:
            disturbed |= self._follow_work(work, now)
        self._waits.clear()
        return disturbed

    def follow_own_grants(self, changes: Changes) -> None:
        state = self._state
        self._follow_ends(changes)
        while state.stale.steps:
            state.calendar.restep(state.stale.steps.popitem()[0])

    def _follow_ends(self, changes: Changes) -> None:
        live, state = self._cluster.allocations, self._state
        for allocation in changes.ends:
            state.calendar.follow(allocation, state.now, is_live=allocation.grant.id in live)

    def age(self, now: float) -> None:
        """Follow the passing of time. Nothing wakes for this, as the order matters only when there is a decision."""
        state, refreshed, overdue = self._state, self._refreshed, self._state.overdue_next
        state.calendar.note_overruns(now)
        for _ in range(_AGED_IN_A_CYCLE):
            if overdue.keys and overdue.keys[0][0] <= now:
                state.make_overdue(overdue.members[0])
            elif refreshed and next(iter(refreshed.values())) + USAGE_REFRESH_SECONDS <= now:
                user, _ = refreshed.popitem(last=False)
                if user.by_priority.keys:
                    self._refresh_usage(user, now)
            else:
                return

    def usage_of(self, user: UserAccount, now: float) -> float:
        return user.measure.fraction(self._cluster.usages.of(user.name, user.account.rules.name, now))

    def _refresh_usage(self, user: UserAccount, now: float) -> None:
        if self._refreshed.get(user) != now:
            self._refreshed[user] = now
            self._refreshed.move_to_end(user)
            self._state.set_usage(user, self.usage_of(user, now))

    def _follow_bookings(self) -> None:
        state, bookings = self._state, self._cluster.bookings
        for gone in [each for each in state.fixed if each not in bookings]:
            state.calendar.cancel(state.fixed.pop(gone))
        for fact in bookings.values():
            booking = state.fixed.setdefault(fact.id, Booking(is_window=fact.work is None))
            booking.work = self._cluster.work.get(fact.work) if fact.work else None
            nodes = ((state.nodes.get(name), size) for name, size in fact.rooms.items())
            rooms = {node: size or node.spec.capacity for node, size in nodes if node and node.online}
            state.calendar.book(booking, fact.start, fact.end, rooms)

    def set_target(self, demand: Demand) -> bool:
        """Returns whether it changed."""
        state, (target, limit) = self._state, self._target_of(demand)
        if target == demand.target and limit == demand.limit:
            return False
        demand.target, demand.limit = target, limit
        while demand.promises and demand.count > target:
            state.revoke(next(reversed(demand.promises)))
        state.stale.uneven[demand.user] = state.stale.limits[demand.user] = None
        state.requeue(demand)
        return True

    def _follow_node(self, source: Node, changes: Changes) -> None:
        state = self._state
        node, online = state.nodes.get(source.name), source.status == "online"
        is_present = self._cluster.nodes.get(source.name) is source
        if node and node.source is source and not (is_present and node.spec == source.spec and node.online == online):
            self._remove_node(node, changes)
        if not is_present:
            return
        node = state.nodes.get(source.name) or self._add_node(source, online, changes)
        free = source.spec.capacity - source.booked + source.leaving
        if source.reserved and source.leaving == NOTHING:
            free = NOTHING
        if promises := state.promises_on.get(node):
            free -= total(promise.size for promise in promises)
        node.services = None
        if free != node.free or source.leaving != node.leaving:
            node.leaving = source.leaving
            state.add_room(node, free - node.free)
        if node.steps:
            state.calendar.restep(node)

    def _add_node(self, source: Node, online: bool, changes: Changes) -> NodeRoom:
        node = NodeRoom(source, source.spec, self._state.pools[source.pool], online)
        self._state.nodes[source.name] = node.pool.nodes[source.name] = node
        self._count(node, 1, changes)
        return node

    def _remove_node(self, node: NodeRoom, changes: Changes) -> None:
        state = self._state
        while promises := state.promises_on.get(node):
            promise = next(iter(promises))
            state.revoke_all(promise.demand) if promise.demand.spec.ask.gang else state.revoke(promise)
        self._count(node, -1, changes)
        state.calendar.forget(node)
        node.online = False
        node.set_free(NOTHING)
        state.promises_on.pop(node, None)
        del node.pool.nodes[node.source.name], state.nodes[node.source.name]

    def _count(self, node: NodeRoom, step: int, changes: Changes) -> None:
        state, owner = self._state, node.spec.runner and node.spec.runner.only_user
        state.nodes_version += 1
        if node.online:
            state.measures[node.pool.top].total += node.spec.capacity * step
            state.capacities[node.spec.capacity] += step
        if owner:
            state.private_nodes[owner] += step
        # A user's first private node takes their work out of the queues that everyone shares.
        for account in state.accounts.values() if owner and state.private_nodes[owner] == step == 1 else ():
            for demand in list(account.users[owner].demands) if owner in account.users else ():
                if demand.scope.constraints and demand.scope.constraints.run_as not in (None, owner):
                    self._waits[demand.work], changes.work[demand.work] = demand.waiting_since, None
                    self._drop(demand)

    def _rescale(self) -> None:
        if stale := {measure for measure in self._state.measures.values() if measure.rescale()}:
            for demand in self._state.demands.values():
                if demand.count and demand.measure in stale:
                    self._state.refund(demand, NOTHING, 0)

    def _follow_work(self, work: Work, now: float) -> bool:
        state, spec = self._state, work.spec
        demand, is_present = state.demands.get(work), self._cluster.work.get(work.key) is work
        if demand and not (is_present and (demand.spec is spec or _essentials(demand.spec) == _essentials(spec))):
            self._drop(demand)
            demand = None
        disturbed = demand is None
        if demand is None:
            if not is_present or spec.refusal or spec.class_name not in state.accounts:
                self.outsiders[work] = None
                return True
            demand = state.demands[work] = state.new_demand(work, now)
            demand.user.account.users[demand.user.name] = demand.user
            demand.user.demands[demand] = None
            if demand.preemptable:
                state.longest_notice = max(state.longest_notice, demand.notice)
        demand.spec, state.stale.reasons[demand] = spec, None
        if demand.by_usage and (demand.user.by_priority.keys or work.held < spec.ask.processes):
            self._refresh_usage(demand.user, now)
        if not demand.queue:
            demand.waiting_since = self._waits.get(work, now)
        held = work.usage + total(promise.size for promise in demand.promises) if demand.promises else work.usage
        count = work.held + len(demand.promises)
        if held != demand.held or count != demand.count:
            state.refund(demand, demand.held - held, demand.count - count)
            disturbed = True
            if spec.ask.gang:  # What was promised would no longer make it whole.
                state.revoke_all(demand)
        return self.set_target(demand) or disturbed

    def _drop(self, demand: Demand) -> None:
        state, user = self._state, demand.user
        demand.target = 0
        state.revoke_all(demand)
        state.refund(demand, demand.held, demand.count)
        unlist_donor(demand)
        state.stale.donors.pop(demand, None)
        del state.demands[demand.work], user.demands[demand], state.stale.reasons[demand]
        if not user.demands:
            del user.account.users[user.name], state.stale.donor_users[user], state.stale.uneven[user]
            user.account.donors.discard(user)
            self._refreshed.pop(user, None)


def _essentials(spec: WorkSpec) -> tuple[object, ...]:
    """Work becomes a new demand when any of these changes."""
    ask = spec.ask
    shape = ask.size, ask.constraints, ask.gang, ask.gang and ask.processes, spec.duration
    return spec.user, spec.class_name, spec.kind, spec.priority, spec.rank, shape
