"""The scheduler's view of nodes: the room that each will have once all that is decided has happened."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from rmbus.cluster.facts import Constraints, NodeSpec
from rmbus.cluster.model import Node
from rmbus.cluster.resources import NOTHING, Resources
from rmbus.config.ranges import expand
from rmbus.scheduler.holes import Holes

if TYPE_CHECKING:
    from rmbus.scheduler.contenders import Promise


@dataclass(slots=True, eq=False)
class Site:
    node: Node
    spec: NodeSpec
    pool: "PoolRoom"
    online: bool
    prospect: Resources = NOTHING  # Capacity, less what stays and what is promised or held. It may be in debt.
    leaving: Resources = NOTHING  # The part of `prospect` that victims still occupy.
    promises: dict["Promise", None] = field(default_factory=dict)
    scarce: bool = field(init=False)
    _ready: Resources | None = None
    _soon: Resources | None = None

    def __post_init__(self) -> None:
        self.scarce = bool(self.spec.capacity.gpu or self.spec.capacity.other)

    @property
    def vacant(self) -> bool:
        return self.prospect == self.spec.capacity

    def is_clear_for(self, size: Resources) -> bool:
        """Whether room that is promised here can be granted without waiting for victims."""
        return self.leaving == NOTHING or self.node.free.holds(size)

    def reindex(self) -> None:
        """File the site under its present room."""
        if self._ready is not None:
            self.pool.ready[self.scarce].remove(self, self._ready)
        if self._soon is not None:
            self.pool.soon[self.scarce].remove(self, self._soon)
        self._ready = self._soon = None
        if not self.online:
            return
        room = self.prospect
        if self.leaving != NOTHING:
            room -= self.leaving
            if self.prospect != NOTHING:
                self._soon = self.prospect.floored()
                self.pool.soon[self.scarce].add(self, self._soon)
        if room != NOTHING and (room := room.floored()) != NOTHING:
            self._ready = room
            self.pool.ready[self.scarce].add(self, room)


def _plain_and_scarce() -> tuple[Holes[Site], Holes[Site]]:
    return Holes(), Holes()


@dataclass(slots=True, eq=False)
class PoolRoom:
    """A pool's own sites. Those with GPUs or other counted resources are indexed apart, to be tried last."""

    name: str
    top: str
    depth: int  # How many pools are above it.
    sites: dict[str, Site] = field(default_factory=dict)
    ready: tuple[Holes[Site], Holes[Site]] = field(default_factory=_plain_and_scarce)
    soon: tuple[Holes[Site], Holes[Site]] = field(default_factory=_plain_and_scarce)


class Reach:
    """The sites that an ask may use: those of its pools that meet its constraints."""

    def __init__(self, pools: list[PoolRoom], constraints: Constraints | None) -> None:
        self.pools = pools
        self.constraints = constraints
        self._permitted = dict.fromkeys(expand(constraints.nodes)) if constraints else {}
        self._barred = set(expand(constraints.blacklist)) if constraints else set()
        self._ready = [pool.ready[scarce] for scarce in (False, True) for pool in pools]
        self._all = self._ready + [pool.soon[scarce] for scarce in (False, True) for pool in pools]

    def home(self) -> "Reach":
        """The same without the pools that it borrows."""
        return Reach(self.pools[:1], self.constraints)

    def admits(self, site: Site) -> bool:
        return site.online and not self.objection(site)

    def objection(self, site: Site) -> str | None:
        """What rules the site out, whatever room it has."""
        if site.pool not in self.pools:
            return "pool"
        if (constraints := self.constraints) is None:
            return None
        if self._permitted and site.node.name not in self._permitted:
            return "nodes"
        runner = site.spec.runner
        if constraints.run_as and not (runner and runner.only_user in (None, constraints.run_as)):
            return "agent"
        if constraints.features and not (runner and set(constraints.features).issubset(runner.features)):
            return "features"
        if site.node.name in self._barred:
            return "blacklist"
        if constraints.racks and site.spec.rack not in constraints.racks:
            return "racks"
        return None if all(site.spec.labels.get(name) == value for name, value in constraints.labels) else "labels"

    def sites(self) -> Iterator[Site]:
        """Every known site within reach, online or not."""
        for pool in self.pools:
            for name in self._permitted or pool.sites:
                if (site := pool.sites.get(name)) and not self.objection(site):
                    yield site

    def holes(self, size: Resources, *, ready_only: bool = False) -> Iterator[Site]:
        """Sites with room for `size`, best first. One whose victims have yet to leave may come twice."""
        if self._permitted:
            return iter(self._permitted_holes(size, ready_only))
        sites = (site for holes in (self._ready if ready_only else self._all) for site in holes.fitting(size))
        return filter(self.admits, sites) if self.constraints else sites

    def hole_sizes(self) -> Iterator[Resources]:
        return (size for holes in self._all for size in holes.sizes)

    def best_hole(self, size: Resources) -> Site | None:
        if self.constraints:
            return next(self.holes(size), None)
        for holes in self._all:  # The same, but every placement comes this way, and it is faster.
            for site in holes.fitting(size) if holes.sizes else ():
                return site
        return None

    def count_fits(self, size: Resources, enough: int) -> int:
        """How many processes of this size the free room holds, counting no further than `enough`."""
        return count_up_to(enough, (site.prospect.times_over(size) for site in each_once(self.holes(size))))

    def _permitted_holes(self, size: Resources, ready_only: bool) -> list[Site]:
        def must_wait(site: Site) -> bool:
            return not (site.prospect - site.leaving).holds(size)

        fitting = (site for site in self.sites() if site.online and site.prospect.holds(size))
        return sorted(
            (site for site in fitting if not (ready_only and must_wait(site))),
            key=lambda site: (must_wait(site), site.scarce, self.pools.index(site.pool), site.prospect),
        )


def each_once(sites: Iterable[Site]) -> Iterator[Site]:
    seen = set()
    for site in sites:
        if site not in seen:
            seen.add(site)
            yield site


def count_up_to(enough: int, counts: Iterable[int]) -> int:
    """The sum of the counts, which are read only until it is `enough`."""
    found = 0
    for count in counts:
        found += count
        if found >= enough:
            return enough
    return found
