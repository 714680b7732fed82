"""Running the failed tasks of a job again, under the same id."""

from itertools import chain, islice

from msgspec.structs import replace

from rmbus.cluster.app_facts import AppDescribed, AppReopened, GangRequeued, TasksRerun, Turn
from rmbus.cluster.app_specs import AppSpec
from rmbus.cluster.apps import App
from rmbus.cluster.waits import has_failed_dependency
from rmbus.config.ranges import some_of
from rmbus.manager.apps.bounds import check_app
from rmbus.manager.apps.submission import permitted_class, refuse_impossible, size_with_defaults, time_limit_in
from rmbus.manager.recorder import Recorder
from rmbus.messages.apps import Rerun, RerunReply
from rmbus.messages.indexes import MAX_CHOSEN, Indexes
from rmbus.messages.replies import Refused
from rmbus.scheduler import Scheduler

_REVIVED_LISTED = 1000


def rerun(
    recorder: Recorder, scheduler: Scheduler, app: App, chosen: Indexes | None, request: Rerun, now: float
) -> RerunReply:
    _check(app, chosen)
    spec = _revised(recorder, scheduler, app, request, now)
    fact = _rerun_of_gang(app) if app.kind == "gang" else _rerun_of_array(app, chosen)
    count = app.size if isinstance(fact, GangRequeued) else len(fact.turns)
    revived = sorted(each.id for each in recorder.cluster.apps.awaited.revivable_by(app.id))[:_REVIVED_LISTED]
    if app.ended is not None:
        count += 0 if app.kind == "gang" else app.unfinished - _dropped(app)
        reopen(recorder, app)
    if spec != app.spec:
        recorder.record(AppDescribed(app.id, spec))
        recorder.release([recorder.cluster.allocations[each] for each in app.idle], "ended")  # They have the old size.
    recorder.record(fact)
    left = f", and {app.failed} will stay failed" if app.failed else ""
    waiting = f"; revived to wait for it: {some_of(revived, 3)}" if revived else ""
    message = f"{count} {'task' if count == 1 else 'tasks'} of job {app.id} will run again{left}{waiting}"
    return RerunReply(ok=True, message=message, id=app.id, tasks=count, revived=revived)


def reopen(recorder: Recorder, app: App) -> None:
    """Let an app that has ended go on. Raises Refused if it can't."""
    if not app.can_reopen:
        raise Refused(
            "conflict", f"the environment of {app.id} is gone, as it was cancelled or ended long ago; submit it again"
        )
    host = recorder.cluster.apps.all.get(app.spec.reservation or "")
    if app.spec.reservation and (host is None or host.verdict):
        raise Refused("conflict", f"{app.id} ran inside reservation {app.spec.reservation}, which has ended")
    check_app(recorder.cluster, app.spec)
    recorder.record(AppReopened(app.id))


def _check(app: App, chosen: Indexes | None) -> None:
    if app.kind not in ("array", "gang"):
        raise Refused("conflict", f"{app.id} is a {app.kind}, and only a job's tasks can be rerun")
    if app.status == "succeeded":
        raise Refused("conflict", f"{app.id} has succeeded, so there is nothing to rerun")
    if app.state == "stopping" or (app.kind == "gang" and app.state == "active"):
        raise Refused("conflict", f"{app.id} has yet to end; wait for it first")
    if has_failed_dependency(app) and not (app.failed and app.waits and app.waits.count):
        raise Refused("conflict", f"{app.id} was cancelled for a dependency; rerun the job that it waited for")
    if app.spec.step:
        raise Refused("conflict", f"{app.id} is a step; rerun its job, {app.spec.reservation}")
    if app.spec.program.stdin or app.spec.program.pty:
        raise Refused("conflict", f"{app.id} took its input from `rmbus run`, so only that can run it again")
    if app.kind == "gang" and chosen is not None:
        raise Refused("conflict", f"the tasks of {app.id} run together, so it can only be rerun whole")


def _revised(recorder: Recorder, scheduler: Scheduler, app: App, request: Rerun, now: float) -> AppSpec:
    spec, work = app.spec, app.spec.work
    if request.resources and spec.reservation:
        raise Refused("conflict", f"{app.id} runs inside {spec.reservation}; submit it again to change its size")
    if request.resources:
        work = replace(
            work, ask=replace(work.ask, size=size_with_defaults(work.ask.size.amounts() | request.resources))
        )
    rules = permitted_class(recorder.cluster.config, work.class_name, work.user)
    if not spec.reservation:
        refuse_impossible(recorder, scheduler, work, now, recorder.cluster.works_of(app))
    limit = time_limit_in(rules, "job", request.time_limit) if request.time_limit else spec.time_limit
    expires = spec.expires if (spec.expires or 0) > now else None
    since = now if limit != spec.time_limit else spec.limited_since  # Running tasks keep the limit that they have.
    program = replace(spec.program, attended=False) if app.ended else spec.program  # Its reader has left.
    return replace(spec, work=work, program=program, time_limit=limit, limited_since=since, expires=expires)


def _rerun_of_gang(app: App) -> GangRequeued:
    latest = app.attempts.latest(0)
    return GangRequeued(app.id, Turn(latest.attempt + 1 if latest else 1))


def _rerun_of_array(app: App, chosen: Indexes | None) -> TasksRerun:
    """Tasks that the job's own end cut short always go on. One that was cancelled by itself has to be named."""
    log, room = app.attempts, max(MAX_CHOSEN - len(app.turns), 0)
    named = [index for index in app.cancelled if chosen is not None and index in chosen and index not in app.running]
    failed = islice(log.with_fate("failed", chosen), room)
    dropped = ((number, row) for number, row in log.with_fate("dropped") if _goes_on(app, row.task, chosen))
    rows = dict(chain(failed, dropped))
    turns = {index: Turn(app.cancelled[index] + 1) for index in named}
    turns |= {row.task: Turn(row.attempt + 1) for row in rows.values()}
    if not (turns or (app.ended is not None and app.unfinished)):
        raise Refused("conflict", _why_none(app, chosen, room))
    return TasksRerun(app.id, dict(sorted(turns.items())), list(rows))


def _goes_on(app: App, index: int, chosen: Indexes | None) -> bool:
    return index not in app.cancelled or (chosen is not None and index in chosen)


def _dropped(app: App) -> int:
    return sum(row.task not in app.cancelled for _, row in app.attempts.with_fate("dropped"))


def _why_none(app: App, chosen: Indexes | None, room: int) -> str:
    if not room:
        return f"{MAX_CHOSEN} tasks of {app.id} wait to run again, which is the most; rerun the others later"
    if chosen is not None:
        return f"none of those tasks of {app.id} has failed or been cancelled"
    hint = "; name the cancelled ones to rerun those" if app.cancelled else ""
    return f"no task of {app.id} has failed{hint}"
