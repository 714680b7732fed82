"""What a master is told."""

from rmbus.cluster.apps import App
from rmbus.cluster.cluster import Cluster
from rmbus.cluster.masters import MasterState
from rmbus.manager.masters.locality import rack_of
from rmbus.messages.fields import moment
from rmbus.messages.masters import Allocated, PreemptionNotice


def allocated(cluster: Cluster, master: MasterState, allocation_id: str) -> Allocated:
    allocation, container = cluster.allocations[allocation_id], master.containers[allocation_id]
    grant = allocation.grant
    place = grant.node, rack_of(allocation.node), grant.size.amounts()
    return Allocated(
        grant.id, container.number, *place, container.priority, container.request_id, container.version, grant.devices
    )


def preemption_notices(cluster: Cluster, app: App, master: MasterState) -> list[PreemptionNotice]:
    evictions = (cluster.allocations[each].eviction for each in app.evicting if each in master.containers)
    return [PreemptionNotice(each.id, moment(each.deadline)) for each in evictions if each]
