"""Nodes, and the cluster's totals."""

from collections import Counter

from rmbus.cluster.cluster import Cluster
from rmbus.cluster.model import Node
from rmbus.cluster.resources import NOTHING, Resources, total
from rmbus.manager.readings import Readings
from rmbus.manager.yarn.listing import sources, standing_of
from rmbus.manager.yarn.units import cores, label_text, millis, node_id, size
from rmbus.messages import yarn_shapes as shapes
from rmbus.messages.fields import NodeStatus
from rmbus.messages.masters import DEFAULT_RACK

NODE_STATES: dict[NodeStatus, shapes.NodeState] = {
    "online": "RUNNING",
    "unhealthy": "UNHEALTHY",
    "draining": "DECOMMISSIONING",
    "offline": "DECOMMISSIONED",
    "lost": "LOST",
}


def cluster_mb(cluster: Cluster) -> int:
    """All that is held, and all that could be."""
    return sum(node.booked.memory_mb + _available(node).memory_mb for node in cluster.nodes.values())


def node_report(node: Node, readings: Readings, now: float) -> shapes.NodeReport:
    heard, free = readings.nodes_heard.get(node.name), _available(node)
    return shapes.NodeReport(
        id=node_id(node.name),
        rack="/" + (node.spec.rack or DEFAULT_RACK).removeprefix("/"),
        state=NODE_STATES[node.status],
        node_host_name=node.name,
        health_report=node.complaint or (node.withdrawal.reason if node.withdrawal else ""),
        last_health_update=0 if heard is None else millis(now - max(readings.agents.seconds - heard, 0)),
        num_containers=len(node.allocations),
        used_memory_mb=node.booked.memory_mb,
        avail_memory_mb=free.memory_mb,
        used_virtual_cores=cores(node.booked.millicpu),
        available_virtual_cores=free.millicpu // 1000,
        node_labels=[label_text(*label) for label in node.spec.labels.items()],
        used_resource=size(node.booked),
        available_resource=shapes.Size(free.memory_mb, free.millicpu // 1000),
        total_resource=size(node.spec.capacity),
    )


def metrics(cluster: Cluster) -> shapes.ClusterMetrics:
    apps = Counter(standing_of(each)[0] for each in sources(cluster))
    nodes = Counter(node.status for node in cluster.nodes.values())
    held = total(node.booked for node in cluster.nodes.values())
    free = total(map(_available, cluster.nodes.values()))
    wanting = (work for work in cluster.work.values() if not work.spec.refusal)
    return shapes.ClusterMetrics(
        apps_submitted=apps.total(),
        apps_completed=apps["FINISHED"],
        apps_pending=apps["ACCEPTED"],
        apps_running=apps["RUNNING"],
        apps_failed=apps["FAILED"],
        apps_killed=apps["KILLED"],
        available_mb=free.memory_mb,
        allocated_mb=held.memory_mb,
        total_mb=held.memory_mb + free.memory_mb,
        available_virtual_cores=free.millicpu // 1000,
        allocated_virtual_cores=cores(held.millicpu),
        total_virtual_cores=cores(held.millicpu) + free.millicpu // 1000,
        containers_allocated=len(cluster.allocations),
        containers_pending=sum(max(work.spec.ask.processes - work.held, 0) for work in wanting),
        total_nodes=nodes.total(),
        active_nodes=nodes["online"],
        lost_nodes=nodes["lost"],
        unhealthy_nodes=nodes["unhealthy"],
        decommissioning_nodes=nodes["draining"],
        decommissioned_nodes=nodes["offline"],
    )


def _available(node: Node) -> Resources:
    return node.free if node.status == "online" else NOTHING
