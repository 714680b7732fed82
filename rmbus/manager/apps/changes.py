"""What an owner or an admin can do to an app."""

from msgspec.structs import replace

from rmbus.cluster.app_facts import AppDescribed, TasksCancelled
from rmbus.cluster.apps import App
from rmbus.cluster.wait_facts import WaitsSet
from rmbus.cluster.waits import has_failed_dependency
from rmbus.manager.apps.endings import decide, stop_tasks
from rmbus.manager.apps.lookup import require_live, require_task
from rmbus.manager.apps.submission import permitted_class, refuse_impossible, time_limit_in
from rmbus.manager.recorder import Recorder
from rmbus.messages.events import Reason
from rmbus.messages.indexes import MAX_CHOSEN, Indexes
from rmbus.messages.replies import Refused
from rmbus.scheduler import Scheduler


def cancel(recorder: Recorder, app: App, sender: str, now: float) -> str:
    if app.can_reopen and has_failed_dependency(app) and app.waits:
        recorder.record(WaitsSet(app.id, [], app.waits.given, blocked=sorted(app.blocked)))
        return f"{app.id} had already been cancelled, and now no rerun will revive it"
    if app.ended is not None:
        return f"{app.id} had already ended ({app.status})"
    verb = "released" if app.spec.work.kind == "reservation" else "cancelled"
    decide(recorder, app, "cancelled", Reason("cancelled", f"It was {verb} by {sender}."))
    return f"{verb} {app.id}"


def cancel_tasks(recorder: Recorder, app: App, chosen: Indexes, now: float) -> str:
    if app.kind != "array":
        raise Refused("conflict", f"{app.id} is a {app.kind}, and only an array's tasks can be cancelled singly")
    if len(chosen) == 1:
        require_task(app, chosen.at(0))
    indexes = app.indexes
    unfinished = [
        index
        for index in (chosen if app.state == "active" else ())
        if index in app.running
        or index in app.turns
        or index in app.blocked
        or (index >= app.next_index and index in indexes)
    ]
    tasks = [index for index in unfinished if index not in app.cancelled]
    if len(app.cancelled) + len(tasks) > MAX_CHOSEN:
        raise Refused("too_large", f"at most {MAX_CHOSEN} tasks of an array can be cancelled singly; cancel all of it")
    if not tasks:
        return f"none of those tasks of {app.id} waits or runs"
    recorder.record(TasksCancelled(app.id, tasks))
    stop_tasks(recorder, (app.running[index] for index in tasks if index in app.running), "cancelled", now)
    return f"cancelled {app.id}.{tasks[0]}" if len(tasks) == 1 else f"cancelled {len(tasks)} tasks of job {app.id}"


def move(recorder: Recorder, scheduler: Scheduler, app: App, class_name: str, admin: str | None, now: float) -> str:
    """Running tasks stay where they are, and keep the time limit that they started with."""
    spec = require_live(app).spec
    if spec.reservation:
        raise Refused("conflict", f"{app.id} runs inside {spec.reservation}, and has that reservation's class")
    if app.id in recorder.cluster.bookings:
        raise Refused("conflict", f"{app.id} has room booked in class {spec.work.class_name}; cancel it and book again")
    if spec.moved_by and not admin:
        cause = f"the admin {spec.moved_by} put {app.id} into class {spec.work.class_name}"
        raise Refused("not_authorized", f"{cause}, so only an admin may move it")
    rules = permitted_class(recorder.cluster.config, class_name, spec.work.user)
    work, limit = replace(spec.work, class_name=rules.name), time_limit_in(rules, spec.work.kind, spec.time_limit)
    refuse_impossible(recorder, scheduler, work, now, recorder.cluster.works_of(app))
    since = spec.limited_since if limit == spec.time_limit else now
    recorder.record(
        AppDescribed(app.id, replace(spec, work=work, time_limit=limit, limited_since=since, moved_by=admin))
    )
    return f"moved {app.id} to class {rules.name}"


def scale(recorder: Recorder, app: App, instances: int, now: float) -> str:
    spec = require_live(app).spec
    if spec.work.kind != "service":
        raise Refused("conflict", f"{app.id} is a {spec.work.kind}, and only a service can be scaled")
    recorder.record(
        AppDescribed(app.id, replace(spec, work=replace(spec.work, ask=replace(spec.work.ask, processes=instances))))
    )
    stop_tasks(recorder, (task for index, task in app.running.items() if index >= instances), "scaled_down", now)
    return f"scaled {app.id} to {instances}"
