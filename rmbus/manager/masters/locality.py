"""Which nodes an ask group may use. The search starts at its hosts, and widens to its racks and then to anywhere."""

from collections.abc import Collection
from enum import IntEnum

from rmbus.cluster.cluster import Cluster
from rmbus.cluster.masters import AskGroup
from rmbus.cluster.model import Node
from rmbus.messages.masters import ANYWHERE, DEFAULT_RACK


class Level(IntEnum):
    HOST = 0
    RACK = 1
    ANY = 2


def rack_of(node: Node) -> str:
    return "/" + node.spec.rack.lstrip("/") if node.spec.rack else DEFAULT_RACK


def levels_of(group: AskGroup) -> list[Level]:
    """Those at which the group can be served now, narrowest first."""
    wanted = [(place, wish) for place, wish in group.wishes.items() if wish.count > 0 and place != ANYWHERE]
    usable = {
        Level.HOST: any(not place.startswith("/") for place, _ in wanted),
        Level.RACK: any(place.startswith("/") and wish.relax for place, wish in wanted),
        Level.ANY: group.outstanding > 0 and group.wishes[ANYWHERE].relax,
    }
    return [level for level in Level if usable[level] and group.outstanding > 0]


def locations_met(group: AskGroup, node: Node, blacklist: Collection[str], widest: Level) -> list[str] | None:
    """The wishes that a grant on the node would count against, or None if it can't be used."""
    rack_name = rack_of(node)
    if group.outstanding <= 0 or node.name in blacklist or rack_name in blacklist:
        return None
    host, rack = group.wishes.get(node.name), group.wishes.get(rack_name)
    if host and host.count > 0 and (rack is None or rack.count > 0):
        return [node.name, rack_name, ANYWHERE]
    if widest < Level.RACK or (rack and not rack.relax):
        return None
    if rack and rack.count > 0:
        return [rack_name, ANYWHERE]
    return [ANYWHERE] if widest == Level.ANY and group.wishes[ANYWHERE].relax else None


def node_lists(
    cluster: Cluster, group: AskGroup, blacklist: Collection[str], level: Level
) -> tuple[list[str], list[str]]:
    """The only nodes that it may use or, at the widest level, those that it may not."""
    names: Collection[str] = group.wishes
    if level > Level.HOST and (blacklist or any(place.startswith("/") for place in group.wishes)):
        names = cluster.nodes
    elif level == Level.ANY:
        names = ()
    usable = {
        name: bool(locations_met(group, node, blacklist, level)) for name in names if (node := cluster.nodes.get(name))
    }
    listed = [name for name, is_usable in usable.items() if is_usable == (level < Level.ANY)]
    return (listed, []) if level < Level.ANY else ([], listed)


def most_at(group: AskGroup, nodes: list[str], level: Level) -> int:
    if level == Level.ANY:
        return group.outstanding
    places = nodes if level == Level.HOST else [place for place in group.wishes if place != ANYWHERE]
    return min(group.outstanding, sum(group.wishes[place].count for place in places)) if nodes else 0
