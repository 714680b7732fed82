"""Turning a submission into an app."""

from collections.abc import Iterable
from pathlib import PurePath

from msgspec.structs import astuple, replace

from rmbus.cluster.app_facts import AppDescribed, EnvironmentShared, IdIssued, StepsCounted
from rmbus.cluster.app_specs import AppSpec, MasterSpec, Program, WarningSpec
from rmbus.cluster.apps import App
from rmbus.cluster.cluster import Cluster
from rmbus.cluster.environments import is_worth_sharing, marked_as_patterns
from rmbus.cluster.facts import Ask, Constraints, WorkSpec
from rmbus.cluster.model import Work
from rmbus.cluster.resources import NOTHING, Resources
from rmbus.cluster.wait_facts import HoldSet
from rmbus.config.errors import suggestion
from rmbus.config.model import Config, WorkClass
from rmbus.config.rules import Rule
from rmbus.config.units import show_duration
from rmbus.manager.apps import later
from rmbus.manager.apps.bounds import check_app
from rmbus.manager.apps.dependencies import checked_waits, set_waits
from rmbus.manager.apps.lookup import find_app, full_id, require_live
from rmbus.manager.apps.shapes import ask_of, for_scheduler
from rmbus.manager.apps.steps import describe_step
from rmbus.manager.node_lists import check_node_list, misspelled_nodes
from rmbus.manager.rank_variables import without_torch_names
from rmbus.manager.recorder import Recorder
from rmbus.manager.roles import TaskSender
from rmbus.manager.vary import start_time
from rmbus.messages.apps import Submit, SubmitReply
from rmbus.messages.fields import Amounts, WorkKind
from rmbus.messages.ranks import RANK_VARIABLES
from rmbus.messages.replies import Refused
from rmbus.scheduler import Scheduler

# The submitter may be a task itself, whose rank, peers and token are not those of the new work.
_NEVER_PASSED_ON = {"RMBUS_BROKER", "RMBUS_MASTER_TOKEN", "RMBUS_ITEM", "RMBUS_TASK_NUMBER", *RANK_VARIABLES}
_DEFAULT_SIZE = {"memory_mb": 1024, "cpu": 1.0}


def submit(recorder: Recorder, scheduler: Scheduler, request: Submit, sender: str, now: float) -> SubmitReply:
    user = str(sender)
    if request.id and (known := recorder.cluster.apps.all.get(request.id)):
        if known.spec.work.user != user:
            raise Refused("not_authorized", f"{known.id} belongs to {known.spec.work.user}")
        return SubmitReply(ok=True, message=f"{known.id} was submitted before", id=known.id, warnings=[])
    if request.id:
        _require_issued(recorder.cluster, request.id)
    spec, warnings = checked_spec(recorder, scheduler, request, user, now)
    if isinstance(sender, TaskSender):
        spec = replace(spec, parent=sender.job)
    after = checked_waits(recorder.cluster, request, spec, now)
    rooms = later.rooms_for(recorder.cluster, scheduler, spec, now) if spec.start else None
    if request.dry_run:
        app_id = request.id or _shown(_next_id(recorder.cluster, now))
        return SubmitReply(ok=True, message="it would be accepted", id=app_id, warnings=warnings)
    app_id = request.id or issue_id(recorder, now)
    if request.numbered:
        spec = replace(spec, first_number=_issue_numbers(recorder, request.tasks))
    if is_worth_sharing(spec.program):
        number = recorder.cluster.apps.environments_of(user).next_number
        recorder.record(EnvironmentShared(user, number, spec.program.environment))
        spec = replace(spec, program=replace(spec.program, environment={}, shared=number))
    recorder.record(AppDescribed(app_id, spec))
    set_waits(recorder, recorder.cluster.apps.all[app_id], request, after, now)
    if request.hold:
        recorder.record(HoldSet(app_id, user))
    if spec.step and spec.reservation:
        recorder.record(StepsCounted(spec.reservation, spec.step.task, spec.step.number + 1))
    message = later.book(recorder, recorder.cluster.apps.all[app_id], rooms, now) if rooms else f"submitted {app_id}"
    return SubmitReply(ok=True, message=message, id=app_id, warnings=warnings)


def issue_id(recorder: Recorder, now: float) -> str:
    recorder.record(issued := _next_id(recorder.cluster, now))
    return _shown(issued)


def _next_id(cluster: Cluster, now: float) -> IdIssued:
    last = cluster.apps.last_id or IdIssued(int(now * 1000), 0)
    return IdIssued(last.epoch, last.number + 1)


def _shown(issued: IdIssued) -> str:
    return f"application_{issued.epoch}_{issued.number:04}"


def _issue_numbers(recorder: Recorder, count: int) -> int:
    """Returns the first. They are taken from the ids, so that a number names either an app or a task."""
    last = recorder.cluster.apps.last_id
    assert last
    recorder.record(IdIssued(last.epoch, last.number + count))
    return last.number + 1


def largest_offer(cluster: Cluster) -> Amounts:
    """The most of each resource that any node has."""
    largest: Amounts = {"memory_mb": 0}
    for capacity in {node.spec.capacity for node in cluster.nodes.values() if node.spec.runner}:
        largest |= {name: amount for name, amount in capacity.amounts().items() if amount > largest.get(name, 0)}
    return largest


def _require_issued(cluster: Cluster, app_id: str) -> None:
    last, number = cluster.apps.last_id, app_id.rpartition("_")[2]
    if not (
        last
        and number.isascii()
        and number.isdecimal()
        and 0 < int(number) <= last.number
        and full_id(cluster.apps, number) == app_id
        and not cluster.apps.numbers.find(int(number))
    ):
        raise Refused("invalid", f"{app_id} is not an id that `new_app` gave out")


def checked_spec(
    recorder: Recorder, scheduler: Scheduler, request: Submit, user: str, now: float
) -> tuple[AppSpec, list[str]]:
    """The spec and any warnings. It changes nothing, and raises Refused."""
    cluster = recorder.cluster
    rule, warnings = cluster.apps.rules.match(request.host or "", user)
    host, step = require_live(find_app(cluster, request.reservation)) if request.reservation else None, None
    if request.step:
        host, work, step = describe_step(cluster, request, user, _program_of(request).features)
    else:
        work = _work_inside(cluster, host, request, user) if host else _work_of(cluster.config, request, user, rule)
    spec = AppSpec(
        name=request.name or _default_name(request),
        work=work,
        program=cluster.apps.environments_of(user).shortened(_program_of(request)),
        submitted=now,
        parallel=request.parallel,
        retries=request.retries,
        time_limit=time_limit_in(cluster.config.classes.get(work.class_name), request.kind, request.time_limit),
        grace=request.grace,
        requeue=request.requeue and not (request.stdin or request.pty),  # Input can't be given twice.
        reservation=host.id if host else None,
        tags=list(dict.fromkeys([*request.tags, *(rule.tags if rule else ())])),
        rule=str(rule) if rule else None,
        app_type=request.app_type,
        expires=now + request.lifetime if request.lifetime else None,
        master=_master_of(request, rule),
        start=start_time(request.start, now, later.FURTHEST_START_DAYS) if request.start else None,
        ports=request.ports,
        step=step,
        indexes=request.indexes,
        notes=request.notes or None,
    )
    if host and step:
        # Its job's limit and grace bound it, and when its ranks are interrupted the job is requeued instead.
        spec = replace(spec, time_limit=request.time_limit, grace=min(spec.grace, host.spec.grace), requeue=False)
    check_app(cluster, spec)
    if not host and not (request.master and request.master.unmanaged):
        for ranges in (request.nodes, request.blacklist):
            warnings = [*warnings, *misspelled_nodes(cluster.nodes, ranges)]
        refuse_impossible(recorder, scheduler, work, now)
    return spec, warnings


def permitted_class(config: Config, name: str, user: str, source: str = "") -> WorkClass:
    rules = config.classes.get(name)
    if rules is None:
        raise Refused(
            "not_found", f"there is no class {name!r}{source}; {suggestion(name, config.classes)}", about="class"
        )
    if not rules.permits(user):
        raise Refused("not_authorized", f"class {name}{source} does not permit user {user}", about="class")
    return rules


def time_limit_in(rules: WorkClass | None, kind: WorkKind, asked: float | None) -> float | None:
    if rules is None or kind == "service":
        return asked
    if asked and rules.max_run_time and asked > rules.max_run_time:
        raise Refused(
            "invalid",
            f"class {rules.name} allows {show_duration(rules.max_run_time)} at most, not {show_duration(asked)}",
        )
    limit = asked or rules.default_run_time or rules.max_run_time
    return float(limit) if limit else None


def refuse_impossible(
    recorder: Recorder, scheduler: Scheduler, spec: WorkSpec, now: float, moved: Iterable[Work] = ()
) -> None:
    """Every way in comes through here: a submission, a move, an update, a rerun and an application master's ask."""
    obstacle = scheduler.check(for_scheduler(spec, recorder.cluster.config), now, moved)
    # Nodes may come back or be upgraded, and work whose class has gone waits to be moved.
    if obstacle is None or obstacle.code in ("nodes_unavailable", "needs_upgrade", "unknown_class"):
        return
    # A cluster with no node that runs tasks may be starting, so there the work waits too.
    is_limit = obstacle.code in ("class_cap", "user_cap", "allotment")
    if is_limit or any(node.spec.runner for node in recorder.cluster.nodes.values()):
        named = spec.ask.constraints.nodes if spec.ask.constraints else ()
        hints = "".join(f" Note that {each}." for each in misspelled_nodes(recorder.cluster.nodes, named))
        raise Refused("invalid", obstacle.message + hints, about=None if is_limit else "resources")


def _program_of(request: Submit) -> Program:
    return Program(
        command=request.command,
        folder=request.folder,
        environment={
            name: value
            for name, value in without_torch_names(request.environment).items()
            if name not in _NEVER_PASSED_ON and name not in request.variables
        }
        | marked_as_patterns(request.variables),
        umask=request.umask,
        limits=dict(request.limits.items()),
        output=request.output,
        error=request.error or request.output,
        attended=request.attended,
        script=request.script,
        items=tuple(request.items),
        output_mode=request.output_mode,
        input=request.input,
        stop_notices=request.stop_notices or None,
        warning=WarningSpec(*astuple(request.warning)) if request.warning else None,
        stdin=request.stdin,
        pty=(request.pty.rows, request.pty.columns) if request.pty else None,
    )


def _master_of(request: Submit, rule: Rule | None) -> MasterSpec | None:
    if (options := request.master) is None:
        return None
    label = "=".join(rule.label) if rule and rule.label else options.label
    return MasterSpec(options.unmanaged, options.keep_allocations, options.failures_count_for, label)


def _work_of(config: Config, request: Submit, user: str, rule: Rule | None) -> WorkSpec:
    if rule and rule.class_name:
        rules = permitted_class(config, rule.class_name, user, f", which the submission rule on line {rule.line} sets,")
    else:
        rules = permitted_class(config, request.class_name or _default_class(config, request), user)
    for field, ranges in (("nodes", request.nodes), ("blacklist", request.blacklist)):
        if ranges:
            check_node_list(field, ranges)
    labels = request.labels | dict([rule.label] if rule and rule.label else [])
    places = tuple(request.racks), tuple(request.nodes), tuple(request.blacklist)
    constraints = Constraints(tuple(sorted(labels.items())), *places, user, _program_of(request).features)
    ask = ask_of(request, size_with_defaults(request.resources), constraints)
    service = request.name or _default_name(request) if request.kind == "service" else None
    return WorkSpec(
        user, rules.name, ask, request.kind, service, preemptable=request.preemptable, priority=request.priority
    )


def _work_inside(cluster: Cluster, host: App, request: Submit, user: str) -> WorkSpec:
    reserved = for_scheduler(host.spec.work, cluster.config)
    if reserved.kind != "reservation" or host.verdict:
        raise Refused("conflict", f"{host.id} is not a reservation, or is being released")
    if reserved.user != user:
        raise Refused("not_authorized", f"reservation {host.id} belongs to {reserved.user}")
    size = size_with_defaults(request.resources) if request.resources else NOTHING  # Nothing stands for a whole place.
    ask = Ask(size, request.tasks, request.gang)
    check_fits_inside(cluster, host, ask)
    return replace(reserved, ask=ask, kind=request.kind)


def check_fits_inside(cluster: Cluster, host: App, ask: Ask) -> None:
    reserved, size, needed = for_scheduler(host.spec.work, cluster.config), ask.size, ask.processes if ask.gang else 1
    places = [cluster.allocations[each].grant.size for each in host.idle]
    if (
        len(places) == host.size or not reserved.ask.whole_nodes
    ):  # The size of a whole node is known once it is granted.
        places += [reserved.ask.size] * (host.size - len(places))
        if sum(1 if size == NOTHING else place.times_over(size) for place in places) < needed:
            raise Refused("invalid", f"it does not fit in reservation {host.id}, which has {host.size} x {max(places)}")


def size_with_defaults(resources: Amounts) -> Resources:
    size = Resources.of(_DEFAULT_SIZE | resources)
    if not size.memory_mb:
        raise Refused("invalid", "`resources.memory_mb` is 0, and no task can run without memory")
    return size


def _default_class(config: Config, request: Submit) -> str:
    """A class that reserves would give whole nodes, so a reservation gets one only by asking for them."""
    kind = "reservation" if request.whole_nodes else "service" if request.kind == "reservation" else request.kind
    rules = config.default_class(kind)
    if rules is None:
        raise Refused("invalid", f"no class is the default; name one of {', '.join(config.classes)}")
    return rules.name


def _default_name(request: Submit) -> str:
    program = PurePath(request.command[0]).name[:80] if request.command else ""
    return program if program and program.isprintable() else request.kind
