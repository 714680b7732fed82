"""The scheduler's view of nodes: the room that each will have once all that is decided has happened."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from rmbus.cluster.facts import Constraints, NodeSpec
from rmbus.cluster.model import Node, Work
from rmbus.cluster.resources import NOTHING, Resources, total
from rmbus.config.ranges import expand
from rmbus.scheduler.state.free_room import FreeRoomIndex


@dataclass(slots=True, eq=False, kw_only=True)
class Booking:
    """Room that is set aside from `start` to `end`: a planned start, a reservation for later, or a window."""

    start: float = math.inf
    end: float = math.inf
    rooms: dict["NodeRoom", Resources] = field(default_factory=dict)
    is_window: bool = False
    recall_at: float = -math.inf  # When preemptable work may next have to be evicted from its room.
    work: Work | None = None  # Of a reservation for later.


@dataclass(slots=True)
class Step:
    """By `start`, a node's free room will have grown by `change`: by what ends, less what is booked."""

    start: float
    booking: Booking
    change: Resources


@dataclass(slots=True, eq=False)
class NodeRoom:
    source: Node
    spec: NodeSpec
    pool: "PoolRoom"
    online: bool
    free: Resources = NOTHING  # Capacity, less what stays and what is promised or held. It may be below zero.
    leaving: Resources = NOTHING  # The part of `free` that victims still occupy.
    services: dict[tuple[str, str | None], int] | None = None  # Instances by user and name, until the next change.
    steps: list[Step] = field(default_factory=list)  # One for each booking, earliest first.
    scarce: bool = field(init=False)
    _listed: list[tuple[FreeRoomIndex["NodeRoom"], Resources]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.scarce = bool(self.spec.capacity.gpu or self.spec.capacity.other)

    @property
    def vacant(self) -> bool:
        return self.free == self.spec.capacity

    def is_clear_for(self, size: Resources) -> bool:
        """Whether room that is promised here can be granted without waiting for victims."""
        return self.leaving == NOTHING or self.source.free.holds(size)

    def room_until(self, time: float) -> Resources:
        """The free room that no booking needs before that time."""
        room = self.free
        for step in self.steps:
            if step.start < time:
                room = room.within(self.free + step.change)
        return room

    def is_booked_before(self, time: float, *, by_window: bool = False) -> bool:
        return any(step.start < time and (step.booking.is_window or not by_window) for step in self.steps)

    def set_free(self, free: Resources) -> None:
        """Also lists the node in its pool's indexes, under the room that it has for ever and until each booking."""
        self.pool.uncounted.setdefault(self, self.free)
        self.free, self.services, listed = free, None, self._listed
        while listed:
            index, room = listed.pop()
            index.remove(self, room)
        if not self.online:
            return
        ready = free if self.leaving == NOTHING else free - self.leaving
        for step in self.steps:
            if ready != (after := ready.within(free + step.change)):
                self._list(self.pool.gaps[step.start][self.scarce], ready)
                ready = after
        if ready != NOTHING:
            self._list(self.pool.ready[self.scarce], ready)
        if self.leaving != NOTHING:
            self._list(self.pool.soon[self.scarce], self.room_until(math.inf))

    def _list(self, index: FreeRoomIndex["NodeRoom"], room: Resources) -> None:
        if (room := room.floored()) != NOTHING:
            index.add(self, room)
            self._listed.append((index, room))


Indexes = tuple[FreeRoomIndex[NodeRoom], FreeRoomIndex[NodeRoom]]


def _plain_and_scarce() -> Indexes:
    return FreeRoomIndex(), FreeRoomIndex()


@dataclass(slots=True, eq=False)
class PoolRoom:
    """A pool's own nodes. Those with GPUs or other counted resources are indexed apart, to be tried last."""

    name: str
    top: str
    depth: int  # How many pools are above it.
    nodes: dict[str, NodeRoom] = field(default_factory=dict)
    uncounted: dict[NodeRoom, Resources] = field(default_factory=dict)  # Changed nodes, as `_free` last counted them.
    _free: Resources = NOTHING
    ready: Indexes = field(default_factory=_plain_and_scarce)
    soon: Indexes = field(default_factory=_plain_and_scarce)  # With the room that victims have yet to leave.
    # Room that is idle for a booking, by the booking's start. Only work that ends by then may use it.
    gaps: defaultdict[float, Indexes] = field(default_factory=lambda: defaultdict(_plain_and_scarce))

    @property
    def free(self) -> Resources:
        """The sum of its nodes' free room, with no node's below zero. It is read far less often than it changes."""
        while self.uncounted:
            node, counted = self.uncounted.popitem()
            self._free += node.free.floored() - counted.floored()
        return self._free

    def prune_gaps(self) -> None:
        for start in [start for start, (plain, scarce) in self.gaps.items() if not (plain.sizes or scarce.sizes)]:
            del self.gaps[start]


class Scope:
    """The nodes that an ask may use: those of its pools that meet its constraints."""

    def __init__(self, pools: list[PoolRoom], constraints: Constraints | None) -> None:
        self.pools = pools
        self.constraints = constraints
        self.one_per_node = bool(constraints and constraints.one_per_node)
        self._permitted = dict.fromkeys(expand(constraints.nodes)) if constraints else {}
        self._barred = set(expand(constraints.blacklist)) if constraints else set()
        self._ready = [pool.ready[scarce] for scarce in (False, True) for pool in pools]
        self._all = self._ready + [pool.soon[scarce] for scarce in (False, True) for pool in pools]

    def home(self) -> "Scope":
        """The same without the pools that it borrows."""
        return Scope(self.pools[:1], self.constraints)

    def admits(self, node: NodeRoom) -> bool:
        return node.online and not self.objection(node)

    def objection(self, node: NodeRoom) -> str | None:
        """What rules the node out, whatever room it has."""
        if node.pool not in self.pools:
            return "pool"
        if (constraints := self.constraints) is None:
            return None
        if self._permitted and node.source.name not in self._permitted:
            return "nodes"
        runner = node.spec.runner
        if constraints.run_as and not (runner and runner.only_user in (None, constraints.run_as)):
            return "agent"
        if constraints.features and not (runner and set(constraints.features).issubset(runner.features)):
            return "features"
        if node.source.name in self._barred:
            return "blacklist"
        if constraints.racks and node.spec.rack not in constraints.racks:
            return "racks"
        return None if all(node.spec.labels.get(name) == value for name, value in constraints.labels) else "labels"

    def nodes(self) -> Iterator[NodeRoom]:
        """Every known node in scope, online or not."""
        for pool in self.pools:
            for name in self._permitted or pool.nodes:
                if (node := pool.nodes.get(name)) and not self.objection(node):
                    yield node

    def fitting(self, size: Resources, until: float = math.inf, *, ready_only: bool = False) -> Iterator[NodeRoom]:
        """Nodes with room for `size` until that time, best first. A node may come twice."""
        if self._permitted:
            return iter(self._fitting_of_permitted(size, until, ready_only))
        indexes = self._ready if ready_only else self._all
        if until < math.inf and any(pool.gaps for pool in self.pools):
            # Gaps come first, which leaves the room that is free for ever to the work that needs it.
            gaps = [pool.gaps[start] for pool in self.pools for start in sorted(pool.gaps) if start >= until]
            plain = len(self.pools)
            indexes = [*(each[0] for each in gaps), *indexes[:plain], *(each[1] for each in gaps), *indexes[plain:]]
        nodes = (node for index in indexes if index.sizes for node in index.fitting(size))
        return filter(self.admits, nodes) if self.constraints else nodes

    def might_hold(self, amount: Resources) -> bool:
        """Whether its pools have that much free in all. Most work that waits is ruled out by this quick look."""
        return total(pool.free for pool in self.pools).holds(amount)

    def roomiest(self) -> Iterator[NodeRoom]:
        """The nodes that have any free room, those with most first."""
        return filter(self.admits, (node for index in self._ready for node, _ in index))

    def free_sizes(self) -> Iterator[Resources]:
        return (size for index in self._all for size in index.sizes)

    def best_fit(self, size: Resources, until: float = math.inf) -> NodeRoom | None:
        if self.constraints or until < math.inf:
            return next(self.fitting(size, until), None)
        for index in self._all:  # The same, but every placement comes this way, and it is faster.
            if index.sizes and (node := index.best_fit(size)):
                return node
        return None

    def count_fits(self, size: Resources, enough: int, until: float = math.inf) -> int:
        """How many processes of this size the free room holds, counting no further than `enough`."""
        nodes = each_once(self.fitting(size, until))
        return count_up_to(enough, (self.fits_in(node.room_until(until), size) for node in nodes))

    def fits_in(self, room: Resources, size: Resources) -> int:
        """How many processes of this size may go into that much of one node."""
        return int(room.holds(size)) if self.one_per_node else room.times_over(size)

    def _fitting_of_permitted(self, size: Resources, until: float, ready_only: bool) -> list[NodeRoom]:
        def must_wait(node: NodeRoom) -> bool:
            return not (node.free - node.leaving).holds(size)

        fitting = (node for node in self.nodes() if node.online and node.room_until(until).holds(size))
        return sorted(
            (node for node in fitting if not (ready_only and must_wait(node))),
            key=lambda node: (must_wait(node), node.scarce, self.pools.index(node.pool), node.free),
        )


def each_once(nodes: Iterable[NodeRoom]) -> Iterator[NodeRoom]:
    seen = set()
    for node in nodes:
        if node not in seen:
            seen.add(node)
            yield node


def count_up_to(enough: int, counts: Iterable[int]) -> int:
    """The sum of the counts, which are read only until it is `enough`."""
    found = 0
    for count in counts:
        found += count
        if found >= enough:
            return enough
    return found
