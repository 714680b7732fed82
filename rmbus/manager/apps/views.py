"""Apps as their users see them."""

import zlib
from datetime import datetime
from itertools import islice

from rmbus.cluster.apps import NODES_LISTED, RESULTS_KEPT, App
from rmbus.cluster.attempts import Row
from rmbus.cluster.cluster import Cluster
from rmbus.cluster.records import MAX_TEXT, shortened
from rmbus.manager.apps.lifecycle import expiry_of
from rmbus.manager.apps.ports import address_of
from rmbus.manager.apps.standing import counts_of, nodes_of, public_reason, reason_of
from rmbus.manager.apps.task_views import add_task_lists, ended_task, failure_groups, narrow_to_task, running_task
from rmbus.manager.apps.wait_reasons import unmet_dependencies
from rmbus.messages.apps import AppInfo, Attempt, AttemptsReply, AvoidedNode, QueryAttempts, ScriptReply
from rmbus.messages.fields import moment
from rmbus.messages.indexes import MAX_CHOSEN
from rmbus.messages.ranks import Endpoint, NodeRanks
from rmbus.messages.replies import Refused
from rmbus.messages.reports import MAX_GANG
from rmbus.scheduler import Scheduler

_BYTES_OF_AN_ENTRY = 100
_DEPENDENCIES_LISTED, _DEPENDENCIES_IN_BRIEF = 100, 3
ATTEMPTS_ON_A_PAGE = 5000


def app_info(
    cluster: Cluster, scheduler: Scheduler, app: App, task: int | None = None, *, private: bool, with_tasks: bool
) -> AppInfo:
    spec, work = app.spec, app.spec.work
    counts = counts_of(app)
    reason = reason_of(cluster, scheduler.reasons, app, counts.waiting)
    standing = (
        app.status,
        counts,
        work.class_name,
        reason and reason.code,
        app.results and app.results[-1].ended,
        app.attempts.total,
        app.avoided,
    )
    info = AppInfo(
        id=app.id,
        name=spec.name,
        user=work.user,
        kind=work.kind,
        class_name=work.class_name,
        status=app.status,
        version=f"{zlib.crc32(repr(standing).encode()):08x}",
        resources=work.ask.size.amounts(),
        counts=counts,
        nodes=nodes_of(cluster, app),
        tags=spec.tags,
        submitted=moment(spec.submitted),
        started=_moment(app.started),
        ended=_moment(app.ended),
        expires=_moment(expiry_of(app)),
        time_limit=spec.time_limit,
        exit_code=_exit_code(app),
        peak_memory_mb=app.peak_memory_mb or None,
        reason=reason,
        rule=spec.rule,
        reservation=spec.reservation,
        parent=spec.parent,
        attempts=app.attempts.total,
        avoided=[_avoided(app, node, until) for node, until in app.avoided.items()],
        ranks=[NodeRanks(each.node, each.ranks) for each in app.shares[:NODES_LISTED] if app.running],
        has_steps=bool(app.steps),
        node_count=work.ask.nodes or None,
        rank_count=app.rank_count,
        endpoints=_endpoints(cluster, app) if spec.ports else [],
        notes=spec.notes or {},
        first_number=spec.first_number,
        dependencies=unmet_dependencies(app, _DEPENDENCIES_LISTED if with_tasks else _DEPENDENCIES_IN_BRIEF),
        begin=_moment(app.begin),
        held_by=app.held_by,
        restarts=_restarts(app),
        priority=work.priority,
        parallel=spec.parallel,
        stopping=app.state == "stopping",
        resources_per_node=work.ask.size_is_per_node,
        whole_nodes=work.ask.whole_nodes,
        requeue=spec.requeue,
        held=held.amounts() if (held := app.held) else None,
    )
    if spec.step:
        info.step, info.reservation = app.step_info, None
    if with_tasks:
        _add_constraints(info, app)
    if private:
        info.command, info.folder = spec.program.command, spec.program.folder
        info.output, info.error = spec.program.output, spec.program.error
    elif reason:
        info.reason = public_reason(reason)
    if task is not None:
        narrow_to_task(info, app, task, private=private)
        info.item = spec.program.items[task] if private and spec.program.items else None
        return info
    add_task_lists(info, app, is_brief=not with_tasks)
    if with_tasks:
        info.failures = failure_groups(app)
        ended = {(each.index, each.attempt): each for each in (*app.failures, *app.results)}
        tasks = [ended_task(each, private) for each in ended.values()]
        tasks += map(running_task, islice(app.running.values(), RESULTS_KEPT))
        info.tasks = sorted(tasks, key=lambda task: (task.task, task.attempt))
    return info


def add_details(info: AppInfo, cluster: Cluster, app: App) -> int:
    """Fill in a brief description for a listing with `details`. Returns roughly how many bytes that has added."""
    _add_constraints(info, app)
    add_task_lists(info, app, is_brief=False)
    info.dependencies = unmet_dependencies(app, _DEPENDENCIES_LISTED)
    if len(info.nodes) == NODES_LISTED:
        info.nodes = nodes_of(cluster, app, MAX_GANG)
    running = islice(app.running.values(), MAX_CHOSEN if app.kind == "array" else 1)
    info.tasks = list(map(running_task, running))
    if app.ended is not None and app.results and not (app.kind == "array" and app.has_many):
        info.tasks = [ended_task(app.deciding_result or app.results[-1], info.command is not None)]
    info.command, info.folder = info.command and shortened(info.command), info.folder and info.folder[:MAX_TEXT]
    texts = [info.folder, info.output, info.error, info.indexes, info.waiting_tasks, info.cancelled_tasks]
    texts += [*(info.command or ()), *info.nodes, *info.allowed_nodes, *info.blacklist, *info.labels.values()]
    entries = len(info.tasks) + (len(info.dependencies.after) if info.dependencies else 0)
    return sum(map(len, filter(None, texts))) + entries * _BYTES_OF_AN_ENTRY


def _add_constraints(info: AppInfo, app: App) -> None:
    if own := app.spec.work.ask.constraints:
        info.labels, info.allowed_nodes, info.blacklist = dict(own.labels), list(own.nodes), list(own.blacklist)


def script_of(app: App) -> ScriptReply:
    if (script := app.spec.program.script) is None:
        cause = "has ended, and no script is kept for it" if app.ended else "was not submitted as a script"
        raise Refused("conflict", f"{app.id} {cause}")
    return ScriptReply(ok=True, message=f"the script of {app.id}", script=script)


def attempts_page(app: App, request: QueryAttempts) -> AttemptsReply:
    log = app.attempts
    if request.task is None:
        rows = log.rows(request.start, ATTEMPTS_ON_A_PAGE)
        following = max(request.start, log.first) + len(rows)
    else:
        own = (row for number, row in log.of_task(request.task) if number >= request.start)
        rows, following = list(islice(own, ATTEMPTS_ON_A_PAGE))[::-1], log.total
    return AttemptsReply(
        ok=True,
        message=f"attempts listed: {len(rows)}",
        attempts=list(map(_attempt, rows)),
        next=following,
        first=log.first,
        total=log.total,
    )


def _attempt(row: Row) -> Attempt:
    status = "cancelled" if row.fate == "dropped" else row.fate or None
    return Attempt(row.task, row.attempt, row.node, row.cause or None, row.exit_code, status)


def _restarts(app: App) -> int:
    if app.kind == "gang":
        return app.first_turn.restarts
    if app.size > 1:
        return 0
    turn = app.running[0].start.turn if 0 in app.running else app.turns.get(0)
    return turn.restarts if turn else app.results[-1].attempt - 1 if app.results else 0


def _avoided(app: App, node: str, until: float) -> AvoidedNode:
    streak = app.streaks.by_node.get(node)
    return AvoidedNode(node, streak.count if streak else 0, moment(until))


def _exit_code(app: App) -> int | None:
    if app.status == "succeeded" and app.results:
        return 0
    if app.ended is None or not app.results:
        return None
    last = app.deciding_result
    return last.exit_code if last else None


def _endpoints(cluster: Cluster, app: App) -> list[Endpoint]:
    endpoints = []
    for task in islice(app.running.values(), NODES_LISTED):
        host = address_of(cluster.nodes[task.start.node])
        host = f"[{host}]" if ":" in host else host
        endpoints += [Endpoint(task.start.index, f"{host}:{port}") for port in task.start.ports[: app.spec.ports]]
    return sorted(endpoints, key=lambda each: each.task)


def _moment(time: float | None) -> datetime | None:
    return None if time is None else moment(time)
