"""The scheduler's view of nodes: the room that each will have once all that is decided has happened."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from rmbus.cluster.facts import Constraints, NodeSpec
from rmbus.cluster.model import Node
from rmbus.cluster.resources import NOTHING, Resources
from rmbus.config.ranges import expand
from rmbus.scheduler.state.free_room import FreeRoomIndex


@dataclass(slots=True, eq=False)
class NodeRoom:
    source: Node
    spec: NodeSpec
    pool: "PoolRoom"
    online: bool
    free: Resources = NOTHING  # Capacity, less what stays and what is promised or held. It may be below zero.
    leaving: Resources = NOTHING  # The part of `free` that victims still occupy.
    services: dict[tuple[str, str | None], int] | None = None  # Instances by user and name, until the next change.
    scarce: bool = field(init=False)
    _ready: Resources | None = None
    _soon: Resources | None = None

    def __post_init__(self) -> None:
        self.scarce = bool(self.spec.capacity.gpu or self.spec.capacity.other)

    @property
    def vacant(self) -> bool:
        return self.free == self.spec.capacity

    def is_clear_for(self, size: Resources) -> bool:
        """Whether room that is promised here can be granted without waiting for victims."""
        return self.leaving == NOTHING or self.source.free.holds(size)

    def set_free(self, free: Resources) -> None:
        self.free, self.services = free, None
        if self._ready is not None:
            self.pool.ready[self.scarce].remove(self, self._ready)
        if self._soon is not None:
            self.pool.soon[self.scarce].remove(self, self._soon)
        self._ready = self._soon = None
        if not self.online:
            return
        room = self.free
        if self.leaving != NOTHING:
            room -= self.leaving
            if self.free != NOTHING:
                self._soon = self.free.floored()
                self.pool.soon[self.scarce].add(self, self._soon)
        if room != NOTHING and (room := room.floored()) != NOTHING:
            self._ready = room
            self.pool.ready[self.scarce].add(self, room)


def _plain_and_scarce() -> tuple[FreeRoomIndex[NodeRoom], FreeRoomIndex[NodeRoom]]:
    return FreeRoomIndex(), FreeRoomIndex()


@dataclass(slots=True, eq=False)
class PoolRoom:
    """A pool's own nodes. Those with GPUs or other counted resources are indexed apart, to be tried last."""

    name: str
    top: str
    depth: int  # How many pools are above it.
    nodes: dict[str, NodeRoom] = field(default_factory=dict)
    ready: tuple[FreeRoomIndex[NodeRoom], FreeRoomIndex[NodeRoom]] = field(default_factory=_plain_and_scarce)
    soon: tuple[FreeRoomIndex[NodeRoom], FreeRoomIndex[NodeRoom]] = field(default_factory=_plain_and_scarce)


class Scope:
    """The nodes that an ask may use: those of its pools that meet its constraints."""

    def __init__(self, pools: list[PoolRoom], constraints: Constraints | None) -> None:
        self.pools = pools
        self.constraints = constraints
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

    def fitting(self, size: Resources, *, ready_only: bool = False) -> Iterator[NodeRoom]:
        """Nodes with room for `size`, best first. One whose victims have yet to leave may come twice."""
        if self._permitted:
            return iter(self._fitting_of_permitted(size, ready_only))
        nodes = (node for index in (self._ready if ready_only else self._all) for node in index.fitting(size))
        return filter(self.admits, nodes) if self.constraints else nodes

    def roomiest(self) -> Iterator[NodeRoom]:
        """The nodes that have any free room, those with most first."""
        return filter(self.admits, (node for index in self._ready for node, _ in index))

    def free_sizes(self) -> Iterator[Resources]:
        return (size for index in self._all for size in index.sizes)

    def best_fit(self, size: Resources) -> NodeRoom | None:
        if self.constraints:
            return next(self.fitting(size), None)
        for index in self._all:  # The same, but every placement comes this way, and it is faster.
            for node in index.fitting(size) if index.sizes else ():
                return node
        return None

    def count_fits(self, size: Resources, enough: int) -> int:
        """How many processes of this size the free room holds, counting no further than `enough`."""
        return count_up_to(enough, (node.free.times_over(size) for node in each_once(self.fitting(size))))

    def _fitting_of_permitted(self, size: Resources, ready_only: bool) -> list[NodeRoom]:
        def must_wait(node: NodeRoom) -> bool:
            return not (node.free - node.leaving).holds(size)

        fitting = (node for node in self.nodes() if node.online and node.free.holds(size))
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
