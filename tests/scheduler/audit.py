"""Checks each fact as it is recorded, and the cluster once it has settled."""

from rmbus.cluster.facts import Evicted, Granted
from tests.scheduler.rules import Rules

CAUSES = {"fair_share", "defragmentation", "priority", "yielded", "planned_start", "window"}


def check_fact(cluster, fact):
    """Call this before the fact is applied."""
    rules = Rules(cluster)
    if isinstance(fact, Granted):
        work, node = cluster.work[fact.work], cluster.nodes[fact.node]
        assert node.status == "online" and rules.may_use(work, node), f"{fact} is on the wrong node"
        assert node.free.holds(fact.size), f"{fact} overcommits"
        assert not (fact.whole_node and node.allocations), f"{fact} shares its node"
        assert fact.size == rules.size(work, node) and work.held < work.spec.ask.processes, f"{fact} is not wanted"
        _check_devices(node, fact)
    elif isinstance(fact, Evicted):
        victim = cluster.allocations[fact.id]
        assert rules.preemptable(victim.work) and not victim.eviction and fact.cause in CAUSES, f"{fact} is barred"
        assert fact.time >= victim.grant.time + rules.class_of(victim.work).min_run_time, f"{fact} is early"


def _check_devices(node, grant):
    wanted = {name: count for name, count in grant.size.counts().items() if name not in ("memory_mb", "cpu")}
    assert {name: len(set(numbers)) for name, numbers in (grant.devices or {}).items()} == wanted
    for other in node.allocations.values():
        for name, numbers in (other.grant.devices or {}).items():
            assert set(numbers).isdisjoint((grant.devices or {}).get(name, ())), f"{grant} has a device that is in use"


def check_cycle(cluster, facts):
    rules = Rules(cluster)
    granted = {cluster.work[fact.work] for fact in facts if isinstance(fact, Granted)}
    evicted = {cluster.allocations[fact.id].work for fact in facts if isinstance(fact, Evicted)}
    for work in granted:
        assert rules.within_quotas(work), f"{work.name} grew past a quota"
        assert not work.spec.ask.gang or work.held in (0, work.spec.ask.processes), f"{work.name} started in part"
    for work in evicted - granted:
        assert not work.spec.ask.gang or not work.held, f"{work.name} was evicted in part"


def check_reasons(cluster, reasons):
    for work in cluster.work.values():
        barred = work.spec.class_name not in cluster.config.classes
        assert (work in reasons) == (barred or work.held < work.spec.ask.processes), f"{work.name}: {reasons.get(work)}"
    assert all(cluster.work.get(work.key) is work for work in reasons), "finished work still has a reason"


def check_settled(cluster, held_nodes, now):
    """Rules 2 and 4: nobody could use free room, and nobody is owed room."""
    rules = Rules(cluster)
    nodes = [node for node in rules.online if node.name not in held_nodes]
    for work in rules.work:
        assert not rules.fits(work, nodes), f"{work.name} fits into idle room"
        for node in nodes:
            victims = rules.owed_room(work, node, now)
            assert not victims, f"{work.name} is owed the room of {[v.work.name for v in victims]} on {node.name}"
