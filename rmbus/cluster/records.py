"""The history's record of each kind of ending."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast

from rmbus.cluster.app_facts import AppEnded, TaskEnded
from rmbus.cluster.app_model import App
from rmbus.cluster.facts import Granted, Released, WorkEnded, WorkSpec
from rmbus.cluster.model import Work
from rmbus.cluster.resources import Resources
from rmbus.messages.fields import moment
from rmbus.messages.history import Outcome, Record

if TYPE_CHECKING:
    from rmbus.cluster.cluster import Cluster

Ending = TaskEnded | Released | AppEnded | WorkEnded

MAX_TEXT = 4096  # Characters of a command, or of a folder.
_NODES_LISTED = 100
_amounts_of = lru_cache(maxsize=256)(Resources.amounts)


def record_of(fact: Ending, cluster: "Cluster") -> Record | None:
    """Call this before the fact is applied. What ends with two facts has a record for only one of them."""
    match fact:
        case TaskEnded():
            return _of_task(fact, cluster)
        case Released():
            return _of_allocation(fact, cluster)
        case AppEnded():
            return _of_app(cluster.apps.all[fact.id], fact.time)
        case WorkEnded():
            work = cluster.work.get(fact.work)
            return _of_reported_work(work, fact.time) if work and not work.spec.app else None


def _of_task(fact: TaskEnded, cluster: "Cluster") -> Record:
    task, result = cluster.apps.tasks[fact.task], fact.result
    app = task.app
    # An application master holds a container from its grant, however much later it launches something in it.
    started = cluster.allocations[task.start.allocation].grant.time if app.master else result.started
    return Record(
        level="attempt",
        task=result.index,
        attempt=result.attempt,
        status="cancelled" if fact.fate == "dropped" else fact.fate,
        cause=result.cause,
        message=result.message,
        exit_code=result.exit_code,
        signal=result.signal,
        started=moment(started),
        ended=moment(result.ended),
        nodes=[result.node],
        resources=_amounts_of(task.start.size),
        cpu_seconds=result.cpu_seconds,
        peak_memory_mb=result.peak_memory_mb,
        **_about_app(app),
    )


def _of_allocation(fact: Released, cluster: "Cluster") -> Record | None:
    allocation = cluster.allocations[fact.id]
    app, grant = cluster.app_of(allocation.work), allocation.grant
    if app and not (fact.id in app.idle and _holds_without_a_task(app, grant)):
        return None
    return Record(
        level="attempt",
        allocation=fact.id,
        status="finished",
        cause=allocation.eviction.cause if allocation.eviction else fact.cause,
        started=moment(grant.time),
        ended=moment(max(fact.time or 0, grant.time)),
        nodes=[grant.node],
        resources=_amounts_of(grant.size),
        **(_about_app(app) if app else _about_reported_work(allocation.work)),
    )


def _holds_without_a_task(app: App, grant: Granted) -> bool:
    """A script's own record has its room on the first node. That on its other nodes was held from its start."""
    if app.kind == "gang" and app.keeps_places and app.shares and (app.results or app.running):
        started = app.running[0].start.time if app.running else app.results[-1].started
        return grant.node != app.shares[0].node and grant.time <= started
    return app.kind in ("reservation", "master")


def _of_app(app: App, time: float) -> Record:
    assert app.verdict
    spec, ask, program, reason = app.spec, app.spec.work.ask, app.spec.program, app.verdict.reason
    result = None if app.verdict.status == "succeeded" else app.deciding_result
    return Record(
        level="work",
        status=cast(Outcome, app.verdict.status),
        cause=reason.code if reason else None,
        message=reason.message if reason else None,
        exit_code=result.exit_code if result else 0 if app.results else None,
        signal=result.signal if result else None,
        started=moment(app.started) if app.started else None,
        ended=moment(time),
        nodes=sorted(app.attempts.nodes().union(each.node for each in app.shares))[:_NODES_LISTED],
        resources=_amounts_of(ask.size),
        cpu_seconds=round(app.cpu_seconds, 3) if app.results else None,
        peak_memory_mb=app.peak_memory_mb or None,
        labels=_labels_of(spec.work),
        tasks=app.size,
        succeeded=app.succeeded,
        failed=app.failed,
        attempts=app.attempts.total,
        command=shortened(program.command) or None,
        folder=program.folder and program.folder[:MAX_TEXT],
        output=program.output,
        error=program.error,
        notes=spec.notes or {},
        indexes=str(app.indexes) if app.kind == "array" and app.has_many else None,
        first_number=spec.first_number,
        parent=spec.parent,
        node_count=ask.nodes or None,
        rank_count=app.rank_count,
        resources_per_node=ask.size_is_per_node or None,
        step=app.step_info,
        **_about_app(app),
    )


def _of_reported_work(work: Work, time: float) -> Record:
    refusal = work.spec.refusal
    return Record(
        level="work",
        status="refused" if refusal else "finished",
        cause=refusal.code if refusal else None,
        message=refusal.message if refusal else None,
        ended=moment(time),
        resources=_amounts_of(work.spec.ask.size),
        labels=_labels_of(work.spec),
        **_about_reported_work(work),
    )


def _about_app(app: App) -> dict[str, Any]:
    spec = app.spec
    return {
        "id": app.id,
        "name": spec.name,
        "user": spec.work.user,
        "class_name": spec.work.class_name,
        "kind": "step" if spec.step else spec.work.kind,
        "submitted": moment(spec.submitted),
        "time_limit": spec.time_limit,
        "tags": spec.tags,
        "reservation": spec.reservation,
    }


def _about_reported_work(work: Work) -> dict[str, Any]:
    spec, (owner, work_id) = work.spec, work.key
    return {
        "id": work_id,
        "owner": owner,
        "name": spec.service or work_id,
        "user": spec.user,
        "class_name": spec.class_name,
        "kind": spec.kind,
        "submitted": moment(work.since) if work.since else None,
        "time_limit": spec.time_limit,
    }


def _labels_of(spec: WorkSpec) -> dict[str, str]:
    return dict(spec.ask.constraints.labels) if spec.ask.constraints else {}


def shortened(command: list[str]) -> list[str]:
    room = MAX_TEXT
    for count, argument in enumerate(command):
        if len(argument) > room:
            return [*command[:count], f"{argument[: max(room, 0)]}…"]
        room -= len(argument) + 1
    return command
