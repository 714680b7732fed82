"""Holding room for large work whose start can't be planned. It would starve if small work took each gap that opened."""

import heapq
import math
from collections.abc import Iterable
from itertools import chain

from rmbus.cluster.resources import Resources, total
from rmbus.scheduler.state import Demand, NodeRoom, Queue, State, size_of
from rmbus.scheduler.state.nodes import each_once

_MAX_HOLDS = 8  # Each hold idles room, so only the first few in line get one.
_SPARE_CHOICES = 64  # The search ends once it has this many more places than it needs.


class Holds:
    """Each cycle lifts all holds, and sets them again as their owners' turns come."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.lifted: dict[Demand, list[tuple[NodeRoom, Resources]]] = {}

    def lift_all(self) -> None:
        for demand in list(self._state.holds):
            self.lift(demand)

    def lift(self, demand: Demand) -> bool:
        """Returns whether it had a hold."""
        if has_hold := demand in self._state.holds:
            self.lifted[demand] = self._state.lift_hold(demand)
        return has_hold

    def lifted_nodes(self) -> set[NodeRoom]:
        return {node for rooms in self.lifted.values() for node, _ in rooms}

    def consider(self, queue: Queue, demand: Demand, now: float) -> float:
        """Hold room for a demand that fits nowhere, if it has been owed some for long. Returns when to ask again."""
        state, patience = self._state, self._state.config.scheduler.hold_after
        if demand.waiting_since + patience > now:
            return demand.waiting_since + patience
        if demand in state.holds or len(state.holds) >= _MAX_HOLDS or not self._is_owed(queue, demand):
            return math.inf
        taken = {node for rooms in state.holds.values() for node, _ in rooms}
        taken.update(node for plan in state.plans.values() for node in plan.rooms)
        until = demand.needs_room_until(now)  # Room is of no use to it where it would run into a window.
        # Staying with the same nodes is what lets them empty, unless one of them no longer can.
        for nodes in ((node for node, _ in self.lifted.get(demand, ())), _roomiest_first(queue)):
            usable = (node for node in nodes if node not in taken and not node.is_booked_before(until, by_window=True))
            if rooms := self._choose(queue, usable):
                state.hold(demand, rooms)
                return math.inf
        if taken and self._choose(queue, _roomiest_first(queue)):
            return math.inf
        state.restart_wait(demand, now)  # No node will empty, and looking again in every cycle is costly.
        return now + patience if patience else math.inf

    def _is_owed(self, queue: Queue, demand: Demand) -> bool:
        """Whether it has nothing, or someone would still be richer once it had its next batch."""
        account = queue.account
        if not demand.count or not account.factor:
            return True
        classes = [each for each in self._state.accounts.values() if each.top == account.top]
        if any(each.count and each.rules.priority > account.rules.priority for each in classes):
            return True
        equals = [each for each in classes if each.rules.priority == account.rules.priority]
        levels = ((account, equals), (demand.user, account.users.values()), (demand, demand.user.demands))
        afters = ((own.share_of(own.held + queue.gain), rivals) for own, rivals in levels)
        return any(each.share > after for after, rivals in afters for each in rivals)

    def _choose(self, queue: Queue, nodes: Iterable[NodeRoom]) -> list[tuple[NodeRoom, Resources]]:
        """The nodes that are nearest to having room for the batch, or none if these can't hold all of it."""
        places: list[tuple[int, int, NodeRoom]] = []
        for node in each_once(nodes):
            if len(places) >= 2 * queue.batch + _SPARE_CHOICES:
                break
            if node.online and queue.could_use(node):
                size = queue.size_on(node)
                most = queue.scope.fits_in(self._room_after_jobs(node), size)
                for count in range(1, min(most, queue.batch) + 1):
                    lacking = (size * count - node.free).floored()
                    places.append((queue.account.measure.share(lacking), len(places), node))
        nearest = heapq.nsmallest(queue.batch, places)
        return [(node, queue.size_on(node)) for _, _, node in nearest] if len(nearest) == queue.batch else []

    def _room_after_jobs(self, node: NodeRoom) -> Resources:
        """Services and reservations may stay for ever."""
        lasting = (each for owner, each in self._state.holdings(node) if owner is None or owner.spec.kind != "job")
        return node.spec.capacity - total(map(size_of, lasting))


def _roomiest_first(queue: Queue) -> Iterable[NodeRoom]:
    return chain(queue.scope.roomiest(), queue.scope.nodes())
