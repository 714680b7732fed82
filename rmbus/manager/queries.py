"""Questions about the cluster. They change nothing."""

from msgspec.structs import replace

from rmbus.cluster.cluster import Cluster
from rmbus.cluster.model import Allocation, Node, Work
from rmbus.config.errors import suggestion
from rmbus.manager.apps.booked_room import reason_of_booking
from rmbus.manager.apps.lookup import job_named
from rmbus.manager.apps.standing import counts_of, public_reason, reason_of
from rmbus.manager.apps.submission import size_with_defaults
from rmbus.manager.apps.wait_reasons import reason_to_wait
from rmbus.manager.entries import varied_off
from rmbus.manager.recorder import Recorder
from rmbus.manager.vary import node_names
from rmbus.manager.work_specs import SpecReader, WorkRefused, refused_spec
from rmbus.messages.apps import APPS_OWNER
from rmbus.messages.fields import moment, moment_by
from rmbus.messages.replies import ExplainReply, LoadReply, NodeOccupancy, OccupancyReply, Occupant, Refused
from rmbus.messages.requests import Explain, QueryOccupancy
from rmbus.scheduler import Scheduler, Steps

_ALLOCATIONS_ON_A_PAGE = 20_000


def load(cluster: Cluster, scheduler: Scheduler, now: float) -> LoadReply:
    classes, pools = scheduler.load(now)
    return LoadReply(
        ok=True,
        message=f"nodes: {len(cluster.nodes)}, work: {len(cluster.work)}, allocations: {len(cluster.allocations)}",
        ready=cluster.open,
        quantum_mb=int(cluster.config.scheduler.quantum),
        classes=classes,
        pools=pools,
    )


def occupancy(recorder: Recorder, request: QueryOccupancy) -> OccupancyReply:
    cluster = recorder.cluster
    if request.pool and request.pool not in cluster.config.pools:
        raise Refused(
            "not_found", f"there is no pool {request.pool!r}; {suggestion(request.pool, cluster.config.pools)}"
        )
    names = cluster.nodes.keys() & node_names(request.nodes) if request.nodes else cluster.nodes.keys()
    page: list[NodeOccupancy] = []
    allocations, after = 0, None
    avoiders: dict[str, list[str]] = {}
    for app in cluster.apps.avoiding:
        for name in app.avoided:
            avoiders.setdefault(name, []).append(app.id)
    for name in sorted(name for name in names if name > (request.after or "")):
        node = cluster.nodes[name]
        if not _matches(node, request):
            continue
        if len(page) == request.limit or allocations > _ALLOCATIONS_ON_A_PAGE:
            after = page[-1].name
            break
        page.append(_occupancy_of(recorder, node, avoiders.get(name, [])))
        allocations += len(node.allocations)
    return OccupancyReply(ok=True, message=f"nodes listed: {len(page)}", ready=cluster.open, nodes=page, next=after)


def explanation(
    cluster: Cluster, scheduler: Scheduler, request: Explain, now: float
) -> tuple[ExplainReply, Steps[None]]:
    if request.work is None:
        work = _find_work(cluster, request.id or "", request.owner)
        if (app := cluster.app_of(work)) and app.spec.reservation:
            own = reason_of(cluster, scheduler.reasons, app, counts_of(app).waiting)
            waiting = f". {public_reason(own).message}" if own else ""
            raise Refused("conflict", f"{app.id} runs inside {app.spec.reservation}; ask about that instead{waiting}")
        reply, steps = scheduler.explain(work, now)
        if app:
            reply.reason = reason_of_booking(cluster, app) or reason_to_wait(cluster.apps, app) or reply.reason
        return reply, steps
    report = request.work
    if request.as_job:
        report = replace(report, resources=size_with_defaults(report.resources).amounts())
    try:
        spec = SpecReader(cluster.config).read(report, None)
        if request.as_job:
            spec = replace(spec, preemptable=False, grace=request.grace)
    except WorkRefused as refusal:
        spec = refused_spec(refusal.reason, report)
    return scheduler.explain(Work(("", request.work.id), spec, cluster.arrivals + 1, now), now)


def _find_work(cluster: Cluster, work_id: str, owner: str | None) -> Work:
    keys = [(owner, work_id)] if owner else [(each, work_id) for each in cluster.orchestrators]
    if not owner and not any(key in cluster.work for key in keys):
        first, _, rest = work_id.partition("/")
        keys.append((first, rest))
    if owner in (None, APPS_OWNER) and not any(key in cluster.work for key in keys):
        keys.append((APPS_OWNER, job_named(cluster.apps, work_id)))
    found = [cluster.work[key] for key in keys if key in cluster.work]
    if len(found) > 1:
        raise Refused("conflict", f"several owners use that id; name one of {', '.join(each.name for each in found)}")
    if not found:
        ended = any(key in cluster.ended for key in keys)
        raise Refused("not_found", f"work {work_id!r} has finished" if ended else f"there is no work {work_id!r}")
    return found[0]


def _matches(node: Node, request: QueryOccupancy) -> bool:
    users = (allocation.work.spec.user for allocation in node.allocations.values())
    return (
        request.pool in (None, node.pool)
        and request.status in (None, node.status)
        and (request.user is None or request.user in users)
    )


def _occupancy_of(recorder: Recorder, node: Node, avoided_by: list[str]) -> NodeOccupancy:
    bookings = [each for each in recorder.cluster.bookings.values() if node.name in each.rooms]
    next_start = min((each.start for each in bookings if not (each.work or each.has_begun)), default=None)
    return NodeOccupancy(
        name=node.name,
        pool=node.pool,
        status=node.status,
        capacity=node.spec.capacity.amounts(),
        free=node.free.amounts(),
        used=recorder.readings.used.get(node.name, {}),
        labels=node.spec.labels,
        allocations=[_occupant(allocation) for allocation in node.allocations.values()],
        rack=node.spec.rack,
        health_note=node.complaint,
        varied_off=varied_off(node),
        limits=node.spec.runner.limits if node.spec.runner else None,
        features=list(node.spec.runner.features) if node.spec.runner else [],
        avoided_by=avoided_by,
        next_window=None if next_start is None else moment(next_start),
        address=node.spec.address,
        bookings=[each.id for each in bookings],
    )


def _occupant(allocation: Allocation) -> Occupant:
    grant, spec = allocation.grant, allocation.work.spec
    return Occupant(
        grant.id,
        *grant.work,
        spec.user,
        spec.class_name,
        grant.size.amounts(),
        grant.devices or {},
        allocation.state,
        allocation.eviction is not None,
        moment(grant.time),
        moment_by(allocation.expected_end) if spec.time_limit else None,
    )
