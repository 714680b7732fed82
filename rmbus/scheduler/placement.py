"""Where a queue's first demand goes."""

from itertools import islice

from rmbus.scheduler.admission import Admission
from rmbus.scheduler.state import Demand, NodeRoom, Queue, State

_QUICK_LOOKS = 32


class Placement:
    """Lives for one cycle."""

    def __init__(self, state: State, admission: Admission) -> None:
        self._state = state
        self._admission = admission
        self._sparsest: dict[Demand, tuple[int, list[NodeRoom]]] = {}

    def place(self, queue: Queue, demand: Demand) -> bool:
        """Promise the demand its next batch if free room holds all of it."""
        state, promises = self._state, []
        if queue.batch == 1 or queue.count_fits(queue.batch) == queue.batch:
            while node := self.best_node(queue, demand):
                promises.append(state.promise(demand, node, queue.size_on(node)))
                if len(promises) == queue.batch:
                    state.note_decision()
                    return True
        for promise in promises:
            state.revoke(promise)
        return False

    def best_node(self, queue: Queue, demand: Demand) -> NodeRoom | None:
        if queue.whole_nodes:
            empty = (node for node in queue.scope.fitting(queue.size) if node.vacant and queue.could_use(node))
            return next((node for node in empty if self._admission.within_limits(demand, node.spec.capacity)), None)
        return self._spread(queue, demand) if demand.spec.service else queue.scope.best_fit(queue.size)

    def _spread(self, queue: Queue, demand: Demand) -> NodeRoom | None:
        """The best of the nodes that have the fewest of the service. One search serves for as many as it finds."""
        instances_on = self._state.instances_on
        fewest, nodes = self._sparsest.get(demand, (0, []))
        while nodes:
            if (node := nodes.pop()).free.holds(queue.size) and instances_on(node, demand) <= fewest:
                return node
        for node in islice(queue.scope.fitting(queue.size), _QUICK_LOOKS):
            if not instances_on(node, demand):
                return node
        counts = {node: instances_on(node, demand) for node in queue.scope.fitting(queue.size)}
        fewest = min(counts.values(), default=0)
        nodes = [node for node in reversed(counts) if counts[node] == fewest]
        self._sparsest[demand] = fewest, nodes
        return nodes.pop() if nodes else None
