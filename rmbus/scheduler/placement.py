"""Where a queue's first demand goes."""

import math
from collections.abc import Iterator
from itertools import islice

from rmbus.scheduler.admission import Admission
from rmbus.scheduler.state import Demand, NodeRoom, Promise, Queue, State

_QUICK_LOOKS = 32


class Placement:
    """Lives for one cycle."""

    def __init__(self, state: State, admission: Admission) -> None:
        self._state = state
        self._admission = admission
        self._sparsest: dict[Demand, tuple[int, list[NodeRoom]]] = {}

    def place(self, queue: Queue, demand: Demand, start: float, *, backfilled: bool = False) -> bool:
        """Promise the demand its next batch if free room holds all of it."""
        state = self._state
        if queue.batch > 1 or queue.scope.one_per_node:
            promises = self._place_gang(queue, demand, start)
        else:
            node = self.best_node(queue, demand, start)
            promises = [state.promise(demand, node, queue.size_on(node))] if node else []
        if not promises:
            return False
        for promise in promises if backfilled else ():
            promise.backfilled = True
        state.note_decision()
        return True

    def _place_gang(self, queue: Queue, demand: Demand, start: float) -> list[Promise]:
        state = self._state
        if not queue.fits(demand.needs_room_until(start)):
            return []
        nodes = islice(iter(lambda: self.best_node(queue, demand, start), None), queue.batch)
        if queue.scope.one_per_node and not queue.whole_nodes:
            nodes = islice(self.unused_nodes(queue, demand, start), queue.batch)
        if queue.whole_nodes:
            promises = [state.promise(demand, node, node.spec.capacity) for node in nodes]
        else:
            promises = state.promise_batch(demand, nodes)
        if len(promises) == queue.batch:
            return promises
        for promise in promises:
            state.revoke(promise)
        return []

    def unused_nodes(self, queue: Queue, demand: Demand, start: float) -> Iterator[NodeRoom]:
        """Different nodes with room for one process each, best first, and no more than the batch still lacks."""
        used, found = demand.nodes_in_use(), list[NodeRoom]()
        lacking = demand.target - demand.count
        for until in (start + demand.duration, demand.needs_room_until(start)):
            for node in queue.scope.fitting(queue.size, until):
                if len(found) >= lacking:
                    break
                if node.source.name not in used:
                    used.add(node.source.name)
                    found.append(node)
        return iter(found)  # A promise changes the index of free room, so none is made while that is being read.

    def best_node(self, queue: Queue, demand: Demand, start: float) -> NodeRoom | None:
        """Preemptable work borrows booked room only if there is no other."""
        if not self._state.calendar.bookings:
            return self._best_until(queue, demand, math.inf)
        node = self._best_until(queue, demand, start + demand.duration)
        if node is None and demand.preemptable:
            return self._best_until(queue, demand, demand.needs_room_until(start))
        return node

    def _best_until(self, queue: Queue, demand: Demand, until: float) -> NodeRoom | None:
        if queue.whole_nodes:
            empty = queue.empty_nodes(until)
            return next((node for node in empty if self._admission.within_limits(demand, node.spec.capacity)), None)
        return self._spread(queue, demand, until) if demand.spec.service else queue.scope.best_fit(queue.size, until)

    def _spread(self, queue: Queue, demand: Demand, until: float) -> NodeRoom | None:
        """The best of the nodes that have the fewest of the service. One search serves for as many as it finds."""
        instances_on = self._state.instances_on
        fewest, nodes = self._sparsest.get(demand, (0, []))
        while nodes:
            if (node := nodes.pop()).room_until(until).holds(queue.size) and instances_on(node, demand) <= fewest:
                return node
        for node in islice(queue.scope.fitting(queue.size, until), _QUICK_LOOKS):
            if not instances_on(node, demand):
                return node
        counts = {node: instances_on(node, demand) for node in queue.scope.fitting(queue.size, until)}
        fewest = min(counts.values(), default=0)
        nodes = [node for node in reversed(counts) if counts[node] == fewest]
        self._sparsest[demand] = fewest, nodes
        return nodes.pop() if nodes else None
