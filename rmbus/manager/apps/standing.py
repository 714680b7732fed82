"""How an app stands: its tasks, its nodes and its reason. Replies and the state stream both take them from here."""

from collections.abc import Mapping
from itertools import islice

from rmbus.cluster.apps import NODES_LISTED, App
from rmbus.cluster.cluster import Cluster
from rmbus.cluster.model import Work
from rmbus.config.ranges import some_of
from rmbus.manager.apps.booked_room import reason_of_booking
from rmbus.manager.apps.wait_reasons import reason_to_wait
from rmbus.messages.events import Reason, TaskCounts


def counts_of(app: App) -> TaskCounts:
    running = len(app.idle) if app.spec.work.kind == "reservation" else len(app.running)
    waiting = 0 if app.verdict or app.is_unmanaged else max(app.unfinished - running, 0)
    cancelled = app.size - app.unfinished - app.succeeded - app.failed
    return TaskCounts(app.size, waiting, running, app.succeeded, app.failed, cancelled)


def nodes_of(cluster: Cluster, app: App, most: int = NODES_LISTED) -> list[str]:
    if app.spec.work.kind == "reservation":
        return sorted({cluster.allocations[each].node.name for each in islice(app.idle, most)})
    if app.keeps_places and app.shares and (app.running or app.ended is not None):
        return [each.node for each in app.shares[:most]]
    if app.ended is not None and app.results:
        return sorted({each.node for each in islice(reversed(app.results), most)})
    return sorted({task.start.node for task in islice(app.running.values(), most)})


def reason_of(cluster: Cluster, reasons: Mapping[Work, Reason], app: App, waiting: int) -> Reason | None:
    """Why it has ended, or else why `waiting` of its tasks don't run. `reasons` are the scheduler's."""
    if app.verdict or not waiting:
        return app.verdict.reason if app.verdict else None
    if own := reason_of_booking(cluster, app) or reason_to_wait(cluster.apps, app):
        return own
    work = cluster.work.get(app.key)
    if work and (reason := reasons.get(work)):
        return _with_barred_nodes(reason, app, work)
    if app.spec.parallel and len(app.running) >= app.spec.parallel:
        return Reason("parallel", f"It may run {app.spec.parallel} tasks at once.")
    if app.spec.work.kind == "service" and app.results and any(turn.not_before for turn in app.turns.values()):
        return _backoff(app)
    if app.spec.step:
        return Reason("job_full", f"Other steps have the room of {app.spec.reservation} that it needs.")
    if app.spec.reservation and _lacks_features(cluster, app):
        return Reason("needs_upgrade", f"No node of {app.spec.reservation} has {', '.join(app.spec.program.features)}.")
    if app.spec.reservation:
        return Reason("reservation_full", f"Reservation {app.spec.reservation} has no room for it now.")
    return None


def public_reason(reason: Reason) -> Reason:
    """The details of a failed start name the command, which is private."""
    return Reason(reason.code, "Its command could not be started.") if reason.code == "unstartable" else reason


def _backoff(app: App) -> Reason:
    last = app.results[-1]
    failures = app.turns[last.index].failures if last.index in app.turns else 0
    streak = f" That is {failures} times in a row." if failures > 1 else ""
    ending = f"Instance {last.index} ended ({last.cause}, code {last.exit_code})"
    return Reason("backoff", f"{ending}, and starts again soon.{streak}")


def _with_barred_nodes(reason: Reason, app: App, work: Work) -> Reason:
    """The scheduler takes the nodes that the app stays off for part of its blacklist, and doesn't mention them."""
    own, asked = app.spec.work.ask.constraints, work.spec.ask.constraints
    if own and asked and (barred := asked.blacklist[len(own.blacklist) :]):
        return Reason(reason.code, f"It stays off {some_of(barred, 3)} for now, having failed there. {reason.message}")
    return reason


def _lacks_features(cluster: Cluster, app: App) -> bool:
    needed, places = set(app.spec.program.features), cluster.apps.all[app.spec.reservation or ""].idle
    runners = (cluster.allocations[each].node.spec.runner for each in places)
    return bool(needed and places) and not any(runner and needed.issubset(runner.features) for runner in runners)
