"""Why work has less than it wants."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

from rmbus.cluster.model import Work
from rmbus.config.ranges import some_of
from rmbus.messages.events import Reason
from rmbus.messages.fields import moment_by
from rmbus.scheduler.admission import Admission
from rmbus.scheduler.report.booked import kept_out
from rmbus.scheduler.state import ClassAccount, Demand, Queue, State, WaitingList

STARTING_UP = Reason("starting_up", "The cluster is new, and is waiting for its nodes to report.")
_WAITS_FOR = {
    "priority": "work of a better priority, which holds it all, to end",
    "fair_share": "running work to end, as nobody who can be preempted holds enough more to give room up",
    "no_room": "running work to end, as too little work of a worse priority can be preempted",
}


class Reasons:
    """A queue's reason is worked out again only when something that bears on its whole class has changed."""

    def __init__(self, state: State, admission: Admission) -> None:
        self._state = state
        self._admission = admission
        self._circumstances: dict[WaitingList, tuple[object, ...]] = {}
        self._of_queue: WeakKeyDictionary[Queue, Reason] = WeakKeyDictionary()
        self._booked: list[tuple[str, int]] = []

    def review(self) -> Iterator[tuple[Work, Reason | None]]:
        """The reason of all work that has changed, or whose queue's reason has."""
        state = self._state
        changed, parking, state.stale.reasons, state.stale.parking = state.stale.reasons, state.stale.parking, {}, {}
        if (booked := [(name, len(each.rooms)) for name, each in state.fixed.items()]) != self._booked:
            self._booked = booked
            changed.update(
                {each: None for waiting in state.lists() for q in waiting.queues.values() for each in q.demands()}
            )
        for waiting in state.lists():
            account = waiting.account
            now = state.nodes_version, self._code(account), account.rules.cap and account.held
            queues = waiting.of_whole_nodes if now == self._circumstances.get(waiting) else waiting.queues.values()
            self._circumstances[waiting] = now
            for queue in queues:
                if (reason := self.of_queue(queue)) != self._of_queue.get(queue):
                    self._of_queue[queue] = reason
                    changed.update(dict.fromkeys(queue.demands()))
        for (queue, user), before in parking.items():
            if user in queue.waiting and queue.parked.get(user) != before:
                changed.update(dict.fromkeys(queue.waiting[user].members))
        return ((demand.work, self._of_demand(demand)) for demand in changed)

    def of_queue(self, queue: Queue) -> Reason:
        rules = queue.account.rules
        if reason := self._admission.obstacle(queue) or self._admission.class_limit(queue.account, queue.gain):
            return reason
        if queue.whole_nodes and rules.cap is not None and queue.count_fits(queue.batch) == queue.batch:
            return Reason(
                "class_cap", f"Each empty node that holds {queue.size} would go past class {rules.name}'s cap."
            )
        lack = f"none has {queue.size} free"
        if queue.batch > 1:
            lack = f"they have no room for {queue.batch_in_words}"
        elif queue.whole_nodes:
            lack = f"none of {queue.size} or more is empty"
        if not queue.preemptable:
            lack += ", apart from any room that is booked"
        code = self._code(queue.account)
        return Reason(code, f"The nodes that it can use are full: {lack}. It waits for {_WAITS_FOR[code]}.")

    def of_bookings(self, queue: Queue, demand: Demand) -> Reason | None:
        return self._admission.reserved_cap(demand, queue.gain) or kept_out(self._state, queue, demand)

    def _code(self, account: ClassAccount) -> str:
        holders = [
            each.rules.priority for each in self._state.accounts.values() if each.top == account.top and each.count
        ]
        is_outranked = bool(holders) and max(holders) < account.rules.priority
        return "priority" if is_outranked else "fair_share" if account.factor else "no_room"

    def _of_demand(self, demand: Demand) -> Reason | None:
        if demand.work.held >= demand.spec.ask.processes:
            return None
        if count := len(demand.promises):
            return Reason(
                "awaiting_eviction", f"Room for {count} more is held for it until evicted processes have left."
            )
        if plan := self._state.plans.get(demand):
            start = moment_by(plan.start)
            nodes = some_of(sorted(node.source.name for node in plan.rooms), 3)
            is_closing = any(node.is_booked_before(plan.start, by_window=True) for node in plan.rooms)
            after = "after a maintenance window" if is_closing else "once the work there has ended"
            return Reason("planned", f"It is next on {nodes}, {after}.", start)
        if rooms := self._state.holds.get(demand):
            names = sorted({node.source.name for node, _ in rooms})
            return Reason("room_held", f"Room on {some_of(names, 3)} is held for it as work there ends.")
        if (queue := demand.queue) is None:
            return demand.limit
        if queue not in self._of_queue:
            self._of_queue[queue] = self.of_queue(queue)
        reason = self._admission.obstacle(queue) or queue.parked.get(demand.user)
        return reason or self.of_bookings(queue, demand) or self._of_queue[queue]
