"""The earliest time at which particular nodes will have room for a batch, if all work keeps its limits."""

import heapq
import math
from collections.abc import Iterator
from operator import itemgetter

from rmbus.cluster.resources import NOTHING, Resources
from rmbus.scheduler.state import Booking, NodeRoom, Queue, State

Rooms = dict[NodeRoom, Resources]
Event = tuple[float, NodeRoom, Resources]  # At that time the node gets so much room back.


class StartSearch:
    """Goes through the expected ends in order, and counts the processes that each node would then hold.

    `ignoring` is a booking that the result is to replace.
    """

    def __init__(self, state: State, queue: Queue, duration: float, ignoring: Booking | None = None) -> None:
        self._state, self._queue, self._duration, self._ignoring = state, queue, duration, ignoring
        self._returned: Rooms = {}
        self._fits: dict[NodeRoom, int] = {}  # Those with the latest room are last.
        self._count = 0
        self.effort = 0

    def earliest(self, not_before: float = -math.inf) -> tuple[float, Rooms] | None:
        time, batch = max(self._state.now, not_before), self._queue.batch
        for node in self._queue.scope.fitting(self._queue.size, -math.inf):
            self._recount(node, time)
        for later, node, size in self._events():
            if later > time and self._count >= batch and (rooms := self._choose(time)):
                return time, rooms
            time = max(time, later)
            self._give_back(node, size, time)
        return (time, rooms) if (rooms := self._choose(time)) else None

    def at(self, time: float) -> Rooms:
        """The room that can be promised at exactly that time, which is none unless it holds the whole batch."""
        for node in self._queue.scope.fitting(self._queue.size, -math.inf):
            self._recount(node, time)
        for later, node, size in self._events():
            if later > time:
                break
            self._give_back(node, size, time)
        return self._choose(time)

    def _events(self) -> Iterator[Event]:
        state, calendar, nodes = self._state, self._state.calendar, self._state.nodes
        loans = calendar.loans
        ends = (
            (key[0], nodes[each.node.name], each.grant.size)
            for key, each in calendar.ends
            if state.stays(each) and not loans.key_of(each)
        )
        others = [(each.end, each.node, each.size) for demand in state.promised for each in demand.promises]
        for each in filter(state.stays, loans.members):
            recalled = min(state.now + state.notice_of(each.work.spec), each.expected_end)
            others.append((recalled, nodes[each.node.name], each.grant.size))
        for booking in calendar.bookings:
            if booking is not self._ignoring:
                others += [(booking.end, node, NOTHING) for node in booking.rooms]
        self.effort += len(others)
        others = sorted((each for each in others if each[0] < math.inf), key=itemgetter(0))
        return heapq.merge(ends, others, key=itemgetter(0)) if others else ends

    def _give_back(self, node: NodeRoom, size: Resources, time: float) -> None:
        self.effort += 1
        if node in self._returned:
            self._returned[node] += size
        elif self._queue.scope.admits(node):
            self._returned[node] = size
        else:
            return
        self._recount(node, time)

    def _recount(self, node: NodeRoom, time: float) -> None:
        queue, room = self._queue, self._room_from(node, time)
        self.effort += 1
        fits = queue.scope.fits_in(room, queue.size_on(node)) if not queue.whole_nodes or queue.could_use(node) else 0
        if fits > (before := self._fits.get(node, 0)):
            self._fits.pop(node, None)
        self._fits[node], self._count = fits, self._count + fits - before

    def _room_from(self, node: NodeRoom, time: float) -> Resources:
        """The room that the node will have from that time on, for the whole duration."""
        room = node.free + self._returned[node] if node in self._returned else node.free
        own, later = self._ignoring, []
        for step in node.steps:
            if step.booking is own:
                continue
            if step.start <= time < step.booking.end:
                room -= step.booking.rooms[node]
            elif time < step.start < time + self._duration:
                later.append(step)
        for step in later:
            is_counted = own is not None and node in own.rooms and own.start <= step.start < own.end
            room = room.within(node.free + step.change + (own.rooms[node] if own and is_counted else NOTHING))
        return room

    def _choose(self, time: float) -> Rooms:
        """The nodes that come free last. That leaves the most for other work meanwhile."""
        rooms, needed = {}, self._queue.batch
        for node in [each for each, fits in reversed(self._fits.items()) if fits]:
            if any(step.booking is not self._ignoring for step in node.steps):
                self._recount(node, time)  # Since it was counted, the start may have come too near another booking.
            if taken := min(self._fits[node], needed):
                rooms[node] = self._queue.size_on(node) * taken
                if not (needed := needed - taken):
                    return rooms
        return {}
