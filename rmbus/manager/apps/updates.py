"""Changing work that has been submitted. Every check comes before the first fact, so a refusal changes nothing."""

from msgspec.structs import replace

from rmbus.cluster.app_facts import AppDescribed
from rmbus.cluster.app_specs import AppSpec
from rmbus.cluster.apps import App
from rmbus.cluster.cluster import Cluster
from rmbus.cluster.facts import Constraints, WorkSpec
from rmbus.cluster.footprints import bytes_of
from rmbus.cluster.resources import NOTHING
from rmbus.cluster.wait_facts import Dependency
from rmbus.config.units import show_duration
from rmbus.manager.apps.bounds import check_size
from rmbus.manager.apps.dependencies import checked_waits, refuse_circle, set_waits
from rmbus.manager.apps.lookup import require_live
from rmbus.manager.apps.submission import check_fits_inside, refuse_impossible, size_with_defaults, time_limit_in
from rmbus.manager.node_lists import check_node_list, misspelled_nodes
from rmbus.manager.recorder import Recorder
from rmbus.messages.apps import MAX_LIFETIME, MAX_NOTES, Amend
from rmbus.messages.orders import SIGNALS
from rmbus.messages.patterns import placeholders_in
from rmbus.messages.replies import Refused
from rmbus.scheduler import Scheduler

_NOT_FOR = {
    "array": (),
    "gang": ("parallel",),
    "master": ("parallel",),
    "service": ("parallel", "time_limit"),
    "reservation": ("parallel", "dependencies", "begin"),
}


def amend(recorder: Recorder, scheduler: Scheduler, app: App, request: Amend, now: float, *, is_admin: bool) -> str:
    cluster, old = recorder.cluster, require_live(app).spec
    _refuse_idle_fields(app, request)
    spec = replace(
        old,
        name=_name(app, request.name or old.name),
        work=_work(app, request),
        parallel=old.parallel if request.parallel is None else request.parallel or None,
        time_limit=_time_limit(cluster, app, request.time_limit, is_admin=is_admin),
        expires=_expiry(request, now) or old.expires,
        notes=_notes(old, request),
        requeue=old.requeue if request.requeue is None else request.requeue,
    )
    if request.notes:
        check_size(cluster, spec, bytes_of(spec) - bytes_of(old))
    after = _dependencies(cluster, app, request, now)
    if request.time_limit:
        _require_nodes_follow(cluster, app)
        spec = replace(spec, limited_since=0)
    if spec.work.ask != old.work.ask:
        _admit(recorder, scheduler, app, spec, now)
        recorder.release((cluster.allocations[each] for each in app.idle), "ended")  # No task would fit them now.
    recorder.record(AppDescribed(app.id, spec))
    set_waits(recorder, app, request, after, now)
    return ", but ".join([f"amended {app.id}", *misspelled_nodes(cluster.nodes, request.blacklist or ())])


def _refuse_idle_fields(app: App, request: Amend) -> None:
    if app.spec.step:
        raise Refused("conflict", f"{app.id} is a step; update its job, {app.spec.reservation}")
    fixed = {
        f"a {'job' if app.kind == 'array' else app.kind}": _NOT_FOR[app.kind],
        "an unmanaged master": ("resources", "blacklist", "dependencies", "begin") if app.is_unmanaged else (),
        "work that takes input": ("requeue",) if app.spec.program.stdin or app.spec.program.pty else (),
        "work inside a reservation": ("blacklist",) if app.spec.reservation else (),
        "a reservation for later": ("resources", "blacklist", "time_limit") if app.spec.start else (),
    }
    for what, names in fixed.items():
        for name in names:
            if getattr(request, name) is not None:
                raise Refused("invalid", f"`{name}` can't be changed for {what}")


def _name(app: App, name: str) -> str:
    if name != app.spec.name:
        patterns = filter(None, (app.spec.program.output, app.spec.program.error))
        if app.started and any("name" in placeholders_in(each) for each in patterns):
            raise Refused("conflict", f"{app.id} has started, and its name is part of the names of its output files")
        if app.waits and app.waits.turn:
            raise Refused("conflict", f"{app.id} takes turns with the other work of its name, so it must keep that")
    return name


def _notes(old: AppSpec, request: Amend) -> dict[str, str] | None:
    notes = {key: text for key, text in ((old.notes or {}) | request.notes).items() if text or key not in request.notes}
    if len(notes) > MAX_NOTES:
        raise Refused("too_large", f"that would make {len(notes)} notes, and the most is {MAX_NOTES}")
    return notes or None


def _work(app: App, request: Amend) -> WorkSpec:
    work, ask = app.spec.work, app.spec.work.ask
    if request.resources:
        kept = {} if ask.size == NOTHING else {"cpu": 0, **ask.size.amounts()}  # Nothing stands for a whole place.
        ask = replace(ask, size=size_with_defaults(kept | request.resources))
    if request.blacklist:
        check_node_list("blacklist", request.blacklist)
    if request.blacklist is not None:
        ask = replace(ask, constraints=replace(ask.constraints or Constraints(), blacklist=tuple(request.blacklist)))
    priority = work.priority if request.priority is None else request.priority
    return replace(work, ask=ask, priority=priority, service=work.service and (request.name or work.service))


def _time_limit(cluster: Cluster, app: App, asked: float | None, *, is_admin: bool) -> float | None:
    """Other work has been planned around the limit of what runs. An admin may also go past the class's most."""
    old = app.spec.time_limit
    if asked is None or is_admin:
        return asked or old
    if old and asked > old and (app.running or app.idle):
        cause = f"{app.id} is running, so only an admin may lengthen its limit of {show_duration(old)}"
        raise Refused("not_authorized", cause)
    if old and asked <= old:
        return asked
    return time_limit_in(cluster.config.classes.get(app.spec.work.class_name), app.spec.work.kind, asked)


def _require_nodes_follow(cluster: Cluster, app: App) -> None:
    for node in {task.start.node for task in app.running.values()}:
        if not ((runner := cluster.nodes[node].spec.runner) and SIGNALS in runner.features):
            raise Refused("conflict", f"{app.id} runs on {node}, whose old supervisor can't follow a changed limit")


def _expiry(request: Amend, now: float) -> float | None:
    if request.expires and request.expires.timestamp() <= now:
        raise Refused("invalid", "`expires` is in the past")
    if request.expires and request.expires.timestamp() > now + MAX_LIFETIME:
        raise Refused("invalid", f"`expires` is more than {MAX_LIFETIME // (365 * 86_400):.0f} years away")
    return request.expires.timestamp() if request.expires else None


def _dependencies(cluster: Cluster, app: App, request: Amend, now: float) -> list[Dependency]:
    if (request.dependencies or request.begin) and (app.running or app.verdict):
        raise Refused("conflict", f"{app.id} is running; requeue and hold it before you change what it waits for")
    after = checked_waits(cluster, request, app.spec, now)
    refuse_circle(cluster.apps, app, after)
    return after


def _admit(recorder: Recorder, scheduler: Scheduler, app: App, spec: AppSpec, now: float) -> None:
    """A new size is for the tasks that have yet to start."""
    cluster = recorder.cluster
    has_waiting = app.unfinished > len(app.running) if app.kind in ("array", "service") else app.status == "waiting"
    if not has_waiting or app.verdict or (app.kind == "gang" and app.guests) or (app.master and app.master.containers):
        raise Refused("conflict", f"{app.id} has its room already; requeue and hold it before you change that")
    check_size(cluster, spec, bytes_of(spec) - bytes_of(app.spec))
    if spec.reservation:
        check_fits_inside(cluster, cluster.apps.all[spec.reservation], spec.work.ask)
    else:
        refuse_impossible(recorder, scheduler, spec.work, now)
