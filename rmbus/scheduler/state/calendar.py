"""What is known of the future: when allocations should end, and the room that is booked from some time on.

A booking puts a *step* on each of its nodes, which says how the node's free room will have changed by its start. Work
may start there only if it fits every step that comes before its own end.
"""

import math
from collections.abc import Callable, Mapping
from itertools import count

from rmbus.cluster.model import Allocation
from rmbus.cluster.resources import NOTHING, Resources, total
from rmbus.scheduler.state.model import Promise
from rmbus.scheduler.state.nodes import Booking, NodeRoom, Step
from rmbus.scheduler.state.ranking import Ranking

LATE = 30  # Seconds past its expected end, after which an allocation is overrunning and nobody knows when it will end.


class Calendar:
    def __init__(
        self,
        nodes: Mapping[str, NodeRoom],
        promises_on: Mapping[NodeRoom, Mapping[Promise, None]],
        stays: Callable[[Allocation], bool],
        gained: dict[NodeRoom, None],
    ) -> None:
        self._nodes, self._promises_on, self._stays, self._gained = nodes, promises_on, stays, gained
        self._serial = count().__next__
        self.ends: Ranking[Allocation] = Ranking()
        self.loans: Ranking[Allocation] = Ranking()  # Preemptable work in booked room, by when its loan is over.
        self.bookings: dict[Booking, None] = {}
        self.version = 0  # Goes up whenever room may come free at another time than was thought.

    def follow(self, allocation: Allocation, now: float, *, is_live: bool) -> None:
        """The allocation is new, has a new limit, or is gone."""
        if is_live and now - LATE < allocation.expected_end < math.inf:
            self.ends.put(allocation, (allocation.expected_end, self._serial()))
        else:
            self.ends.discard(allocation)
        if is_live and allocation.grant.lent_until:
            self.loans.put(allocation, (allocation.grant.lent_until, self._serial()))
        else:
            self.loans.discard(allocation)

    def note_overruns(self, now: float) -> None:
        """Stop counting on the ends that have not come."""
        while self.next_overrun <= now:
            self.ends.discard(allocation := self.ends.members[0])
            self.version += 1
            if (node := self._nodes.get(allocation.node.name)) and node.steps:
                self.restep(node)

    @property
    def next_overrun(self) -> float:
        return self.ends.keys[0][0] + LATE if self.ends.keys else math.inf

    def forgive_loans(self, now: float) -> None:
        """A borrower whose room was not needed becomes like other work, once its node has no booking."""
        while self.loans.keys and self.loans.keys[0][0] < now:
            self.loans.discard(allocation := self.loans.members[0])
            if starts := [step.start for step in self._nodes[allocation.node.name].steps]:
                self.loans.put(allocation, (max(*starts, now), self._serial()))

    def book(self, booking: Booking, start: float, end: float, rooms: dict[NodeRoom, Resources]) -> None:
        """Make, change or, with no rooms, cancel a booking. Only the nodes that this affects are touched."""
        before = booking.rooms
        is_moved = (start, end) != (booking.start, booking.end)
        booking.start, booking.end, booking.rooms, booking.recall_at = start, end, rooms, -math.inf
        self.bookings.pop(booking, None)
        if rooms:
            self.bookings[booking] = None
        for node in before | rooms:
            if is_moved or before.get(node) != rooms.get(node):
                others = [step.booking for step in node.steps if step.booking is not booking]
                self.restep(node, [*others, booking] if node in rooms else others)

    def cancel(self, booking: Booking) -> None:
        self.book(booking, booking.start, booking.end, {})

    def forget(self, node: NodeRoom) -> None:
        """The node has gone or changed."""
        for step in node.steps:
            del step.booking.rooms[node]
        node.steps = []

    def restep(self, node: NodeRoom, bookings: list[Booking] | None = None) -> None:
        if node.steps:
            self._gained[node] = None
        node.steps = self.steps_of(node, [step.booking for step in node.steps] if bookings is None else bookings)
        node.set_free(node.free)

    def steps_of(self, node: NodeRoom, bookings: list[Booking]) -> list[Step]:
        if not bookings:
            return []
        leavers = [(promise.end, promise.size) for promise in self._promises_on.get(node, ())]
        leavers += [(self.end_of(a), a.grant.size) for a in node.source.allocations.values() if self._stays(a)]
        steps = []
        for booking in sorted(bookings, key=lambda each: each.start):
            start = booking.start
            change = total([size for end, size in leavers if end <= start]) if leavers else NOTHING
            for other in bookings:
                if other.start <= start < other.end:
                    change -= other.rooms[node]
            steps.append(Step(start, booking, change))
        return steps

    def end_of(self, allocation: Allocation) -> float:
        """When a booking can count on its room. A loan can be recalled in time for any."""
        if self.loans.keys and self.loans.key_of(allocation):
            return -math.inf
        key = self.ends.key_of(allocation)
        return key[0] if key else math.inf
