"""Whether a line's ask could ever be met, however empty the cluster."""

from collections.abc import Iterable

from msgspec.structs import replace

from rmbus.messages.events import Reason
from rmbus.scheduler.ledger import Ledger
from rmbus.scheduler.lines import Line
from rmbus.scheduler.sites import Reach, Site, count_up_to


def is_possible(ledger: Ledger, line: Line) -> bool:
    """Judges the line again only if nodes have changed."""
    if line.judged_at != ledger.nodes_version:
        line.judged_at, line.impossible = ledger.nodes_version, _obstacle(line)
    return line.impossible is None


def _obstacle(line: Line) -> Reason | None:
    if _room_for(line, (site for site in line.reach.sites() if site.online)) >= line.batch:
        return None
    if reason := _lack_of_features(line):
        return reason
    sites, pool = list(line.reach.sites()), line.account.rules.pool
    ask = f"{line.size}" if line.batch == 1 else f"{line.batch} processes of {line.size} at once"
    if not sites:
        meets = " that meets the work's constraints" if line.reach.constraints else ""
        return Reason("no_matching_node", f"Pool {pool} has no node{meets}.")
    room = _room_for(line, sites)
    if room >= line.batch:
        return Reason("nodes_unavailable", f"The nodes that could hold {ask} are offline, draining, unhealthy or lost.")
    if room:
        return Reason("too_large", f"It needs {ask}, and its nodes could hold only {room} if they were empty.")
    if sufficient := [site.spec.capacity for site in sites if site.spec.capacity.holds(line.size)]:
        rules = line.account.rules
        spare = f"more than the {rules.reserve_overage} MB to spare that class {rules.name} allows"
        return Reason("no_matching_node", f"The smallest node that holds {ask} has {min(sufficient)}, {spare}.")
    wanted = line.size.counts()

    def nearness(site: Site) -> list[float]:
        offered = site.spec.capacity.counts()
        return sorted(offered.get(name, 0) / count for name, count in wanted.items())

    largest = max(sites, key=nearness).spec.capacity
    return Reason("too_large", f"No node could hold {line.size}. The largest on offer is {largest}.")


def _lack_of_features(line: Line) -> Reason | None:
    constraints = line.reach.constraints
    if not (constraints and constraints.features):
        return None
    old_too = Reach(line.reach.pools, replace(constraints, features=()))
    if _room_for(line, line.reach.sites()) >= line.batch or _room_for(line, old_too.sites()) < line.batch:
        return None
    needs = f"It needs nodes with the feature {', '.join(constraints.features)}"
    return Reason("needs_upgrade", f"{needs}. Those that could hold it have an older agent or supervisor.")


def _room_for(line: Line, sites: Iterable[Site]) -> int:
    usable = (site.spec.capacity for site in sites if line.could_use(site))
    return count_up_to(line.batch, (1 if line.whole_nodes else each.times_over(line.size) for each in usable))
