"""Signals and warnings for running tasks. They travel in orders, so neither a lost order nor a takeover drops one."""

from rmbus.cluster.app_facts import SIGNALS_KEPT, Signalled
from rmbus.cluster.apps import App, Task
from rmbus.cluster.cluster import Cluster
from rmbus.manager.apps.lookup import require_live
from rmbus.manager.recorder import Recorder
from rmbus.messages.apps import Signal
from rmbus.messages.orders import SIGNALS, TaskOrder
from rmbus.messages.replies import Refused
from rmbus.messages.signals import SignalOrder, WarningOrder

DELIVERY_SECONDS = 5  # A signal stays in its nodes' orders for at least this long.


def send_signal(recorder: Recorder, app: App, request: Signal, task: int | None, now: float) -> str:
    """It reaches the tasks that run now, and none that start later. `task` is the one that its id names."""
    if None not in (task, request.task) and task != request.task:
        raise Refused("invalid", f"{request.id} is task {task}, and not task {request.task}")
    task = request.task if task is None else task
    require_live(app)
    steps = [each for each in app.guests if each.running and each.spec.step and task in (None, each.spec.step.task)]
    own = [app] if request.target != "steps" and _tasks_of(app, task) else []
    reached = own + (steps if request.target != "command" else [])
    if not reached:
        what = "steps" if request.target == "steps" else "tasks" if task is None else f"task {task}"
        raise Refused("conflict", f"{app.id} has no running {what}", about="target" if what == "steps" else None)
    indexes = {each: task if each is app else None for each in reached}  # A step is signalled whole.
    for each, index in indexes.items():
        _check(recorder.cluster, each, index, now)
    for each, index in indexes.items():
        number, to_all = each.signals[-1].number + 1 if each.signals else 1, request.target != "command"
        recorder.record(Signalled(each.id, number, request.signal, to_all, index, each.attempts.total, now))
    count = sum(len(_tasks_of(each, index)) for each, index in indexes.items())
    return f"sent SIG{request.signal} to {count} task{'s' * (count > 1)} of {app.spec.work.kind} {app.id}"


def add_signals(entry: TaskOrder, task: Task, cluster: Cluster) -> None:
    """Tell the task's node of its time limit, and of the signals that it is to get."""
    entry.time_limit = time_limit_of(task)
    if task.app.spec.program.stop_notices:
        entry.stop_cause = task.stopping
    if task.app.signals:
        entry.signals = [
            SignalOrder(each.number, each.signal, each.to_all)
            for each in task.app.signals
            if task.row < each.attempts and each.index in (None, task.start.index)
        ]
    entry.warning = _own_warning(task) or _warning_of_step(task, cluster)
    if entry.warning and task.stopping and not task.app.verdict:
        entry.warn = cluster.allocations[task.start.allocation].eviction is not None


def _tasks_of(app: App, index: int | None) -> list[Task]:
    return list(app.running.values()) if index is None else [app.running[index]] if index in app.running else []


def _check(cluster: Cluster, app: App, index: int | None, now: float) -> None:
    if len(app.signals) == SIGNALS_KEPT and now - app.signals[0].time < DELIVERY_SECONDS:
        raise Refused("too_large", f"{app.id} has had {SIGNALS_KEPT} signals in {DELIVERY_SECONDS} s, the most")
    for name in dict.fromkeys(task.start.node for task in _tasks_of(app, index)):
        runner = cluster.nodes[name].spec.runner
        if not (runner and SIGNALS in runner.features):
            raise Refused("conflict", f"{app.id} runs on {name}, whose supervisor is too old to send signals")


def time_limit_of(task: Task) -> float | None:
    spec = task.app.spec
    return spec.time_limit if task.start.time >= spec.limited_since else None


def _own_warning(task: Task) -> WarningOrder | None:
    if (warning := (task.start.program or task.app.spec.program).warning) is None:
        return None
    limit = time_limit_of(task)
    after = None if limit is None else _time_of_warning(limit, warning.before)
    signal = None if warning.target == "steps" else warning.signal
    return WarningOrder(signal, warning.before, after, to_all=warning.target == "all")


def _warning_of_step(task: Task, cluster: Cluster) -> WarningOrder | None:
    """A step is warned by the clock of its job's script, unless that time had passed when the step started."""
    job = cluster.apps.all.get(task.app.spec.reservation or "")
    warning = job.spec.program.warning if job else None
    if not (job and warning) or warning.target == "command":
        return None
    after = None
    step = task.app.spec.step
    if step and (script := cluster.apps.tasks.get(step.host)) and (limit := time_limit_of(script)):
        after = script.start.time + _time_of_warning(limit, warning.before) - task.start.time
    return WarningOrder(warning.signal, warning.before, after if after and after > 0 else None, to_all=True)


def _time_of_warning(limit: float, before: float) -> float:
    """From the task's start. A signal at the very start would kill a command that has yet to set its handler."""
    return limit - before if before < limit else limit / 2
