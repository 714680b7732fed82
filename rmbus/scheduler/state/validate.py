"""Compares the state, which is kept up to date step by step, with a count from scratch. Tests turn this on."""

import math
from collections import Counter

from rmbus.cluster.cluster import Cluster
from rmbus.cluster.resources import NOTHING, total
from rmbus.scheduler.state.calendar import LATE
from rmbus.scheduler.state.model import Demand
from rmbus.scheduler.state.state import State


def validate(cluster: Cluster, state: State) -> None:
    assert not state.victims
    competing = {work for work in cluster.work.values() if work.spec.class_name in state.accounts}
    assert state.demands.keys() == {work for work in competing if not work.spec.refusal}
    assert state.promised.keys() == {demand for demand in state.demands.values() if demand.promises}
    _check_nodes(cluster, state)
    for demand in state.demands.values():
        _check_demand(state, demand)
    _check_calendar(cluster, state)
    for account in state.accounts.values():
        users = account.users.values()
        for whole, parts in ((account, users), *((user, user.demands) for user in users)):
            assert (whole.held, whole.count) == (total(each.held for each in parts), sum(each.count for each in parts))
            assert whole.share == whole.share_of(whole.held) and (parts or whole is account)
        assert account.preemptable_count == sum(d.count for user in users for d in user.demands if d.preemptable)
    for waiting in state.lists():
        for queue in waiting.queues.values():
            assert set(queue.users.members) == queue.waiting.keys() - queue.parked.keys()
            assert all(each.queue is queue and state.demands[each.work] is each for each in queue.demands())
            assert set(queue.shortest_first.members) == {each for each in queue.demands() if each.spec.time_limit}
            assert queue.size.holds(waiting.smallest)
            # Filling relies on this: a queue that it passes over has no room but on the nodes that have gained some.
            if queue.users.keys and queue not in waiting.untried and queue.count_fits(queue.batch) == queue.batch:
                assert any(node.free.holds(queue.size) for node in state.stale.nodes)


def _check_demand(state: State, demand: Demand) -> None:
    sizes = [each.grant.size for each in demand.work.allocations.values() if not each.eviction]
    sizes += [promise.size for promise in demand.promises]
    assert (demand.held, demand.count, demand.share) == (total(sizes), len(sizes), demand.share_of(total(sizes)))
    assert all(promise in state.promises_on[promise.node] for promise in demand.promises)
    assert bool(demand.queue) == (demand.count < demand.target)
    assert bool(demand.user.by_priority.key_of(demand)) == bool(demand.queue and demand.by_usage)
    if demand.queue:
        key = state.list_of(demand).order.among_own(demand)
        assert demand.queue.waiting[demand.user].key_of(demand) == key and demand.queue in demand.user.queues


def _check_calendar(cluster: Cluster, state: State) -> None:
    calendar = state.calendar
    timed = {each for each in cluster.allocations.values() if state.now - LATE < each.expected_end < math.inf}
    assert {each: key[0] for key, each in calendar.ends} == {each: each.expected_end for each in timed}
    assert state.fixed.keys() == cluster.bookings.keys() and calendar.bookings.keys() >= set(state.plans.values())
    assert all(state.demands[owner.work] is owner for owner in state.plans)
    for node in state.nodes.values():
        steps = calendar.steps_of(node, [booking for booking in calendar.bookings if node in booking.rooms])
        assert {(s.booking, s.start, s.change) for s in node.steps} == {(s.booking, s.start, s.change) for s in steps}


def _check_nodes(cluster: Cluster, state: State) -> None:
    assert state.nodes.keys() == cluster.nodes.keys()
    owners = Counter(node.spec.runner.only_user for node in cluster.nodes.values() if node.spec.runner)
    assert +state.private_nodes == {owner: count for owner, count in owners.items() if owner}
    for node in state.nodes.values():
        source, allocations = node.source, node.source.allocations.values()
        assert (node.spec, node.online, node.pool.name) == (source.spec, source.status == "online", source.pool)
        assert node.leaving == total(each.grant.size for each in allocations if each.eviction)
        taken = [each.grant.size for each in allocations if not each.eviction]
        taken += [each.size for each in state.promises_on.get(node, ())]
        taken += [size for rooms in state.holds.values() for held, size in rooms if held is node]
        assert source.reserved or node.free == node.spec.capacity - total(taken)
    for top, measure in state.measures.items():
        assert measure.total == total(n.spec.capacity for n in state.nodes.values() if n.online and n.pool.top == top)
    for pool in state.pools.values():
        assert pool.free == total(node.free.floored() for node in pool.nodes.values())
        soon = {node: node.room_until(math.inf) for node in pool.nodes.values() if node.online}
        ready = {node: (node.free - node.leaving).within(soon[node]) for node in soon}
        soon = {node: room for node, room in soon.items() if node.leaving != NOTHING}
        for indexes, rooms in ((pool.ready, ready), (pool.soon, soon)):
            listed = {node: room for index in indexes for node, room in index if room != NOTHING}
            assert listed == {node: room.floored() for node, room in rooms.items() if room.floored() != NOTHING}
