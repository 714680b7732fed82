"""The reconcilers of work whose tasks start together: a gang of ranks, a script with room on several nodes, a step."""

import math
from itertools import islice

from msgspec.structs import replace

from rmbus.cluster.app_facts import GangRequeued, RanksPlaced, Share, Turn
from rmbus.cluster.app_specs import StepSpec
from rmbus.cluster.apps import App
from rmbus.manager.apps import fates
from rmbus.manager.apps.endings import decide, fail_for, stop_tasks
from rmbus.manager.apps.needs import NO_NEED, SLICE, Need, Step, settle
from rmbus.manager.apps.places import Place, places_for
from rmbus.manager.apps.ports import fail_if_short_of_ports, start_task
from rmbus.manager.apps.shapes import allocations_of, places_of_ranks, shares_of
from rmbus.manager.apps.signals import time_limit_of
from rmbus.manager.apps.steps import host_task, place_step
from rmbus.messages.events import Reason

_NODE_TROUBLE = ("node_lost", "node_restarted", "missing", "agent_stopped")
_LOOK_AGAIN_SECONDS = 5  # Nothing wakes a step when a node comes back, or has fewer tasks of other jobs.
_NODES_HEAD_START = 1  # Seconds in which the script's own node can stop it at its time limit, and say so.


def reconcile_gang(step: Step, app: App) -> Need:
    """When one rank fails or is interrupted, the others are stopped, and the gang is judged once all have ended.

    Ranks fail when a peer vanishes, long before its node is known to be lost. Waiting for all shows which came first.
    """
    if app.spec.step:
        return _reconcile_step(step, app, app.spec.step)
    recorder, _, now = step
    is_broken = bool(app.failed or app.turns)
    if is_broken:
        stop_tasks(recorder, islice(app.unstopped.values(), SLICE), "gang", now)
    if app.keeps_places and app.unstopped:
        _stop_script_that_lost_room(step, app)
    if app.running or app.guests:
        work = recorder.cluster.work.get(app.key)
        return Need(work.held if work else 0)
    if is_broken:
        if app.keeps_places:
            recorder.release([recorder.cluster.allocations[each] for each in app.idle], "ended")
        _judge(step, app)
    if app.verdict or settle(step, app):
        return NO_NEED
    barred, wanted = app.first_turn.shuns(now), allocations_of(app.spec.work.ask)
    places = list(islice((each for each in places_for(recorder.cluster, app) if each.node not in barred), wanted))
    if len(places) < wanted:
        return Need(wanted, barred, app.first_turn.choosy_until if barred else math.inf)
    _start(step, app, *_laid_out(app, places))
    return Need(wanted)


def _laid_out(app: App, places: list[Place]) -> tuple[list[Share], list[Place]]:
    """Its share of each node, and a place for each task. A script has all of the first node's."""
    shares = shares_of(app.spec.work.ask, places)
    if app.keeps_places:
        return shares, [Place(shares[0].allocations[0], shares[0].node, shares[0].size, shares[0].devices)]
    on_node: dict[str, list[Place]] = {}
    for place in places:
        on_node.setdefault(place.node, []).append(place)
    return shares, [place for share in shares for place in places_of_ranks(share, on_node[share.node])]


def _start(step: Step, app: App, shares: list[Share], places: list[Place]) -> None:
    """In one go, as each rank is told where all of its peers are."""
    recorder, avoidance, now = step
    tasks = [start_task(recorder, app, index, app.first_turn, place, now) for index, place in enumerate(places)]
    spare_ports = tasks[0].start.ports[app.spec.ports :]
    recorder.record(RanksPlaced(app.id, shares, spare_ports[0] if spare_ports else 0))
    fail_if_short_of_ports(recorder, tasks, avoidance.could_run_without, now)


def _stop_script_that_lost_room(step: Step, app: App) -> None:
    cluster = step.recorder.cluster
    if app.evicting or len(app.idle) < allocations_of(app.spec.work.ask):
        eviction = next((cluster.allocations[each].eviction for each in app.evicting), None)
        stop_tasks(step.recorder, app.unstopped.values(), eviction.cause if eviction else "node_lost", step.now)


def _judge(step: Step, app: App) -> None:
    """A gang that was interrupted runs again for nothing. Otherwise it fares as its first failed rank would alone."""
    turn: Turn | None = max(app.turns.values(), key=lambda each: (each.attempt, each.failures), default=None)
    if turn is None:
        first = app.failures[0]
        case = fates.Case(
            app, replace(app.first_turn, attempt=first.attempt), first, step.avoidance.could_run_without, step.now
        )
        _, turn = fates.RULES["array"][fates.ending_of(first)](case)
    if turn:
        step.recorder.record(GangRequeued(app.id, turn))
    else:
        fail_for(step.recorder, app, app.failures[0])


def _reconcile_step(step: Step, app: App, spec: StepSpec) -> Need:
    """A step runs once. What follows its failure is for the script to say, unless a node is at fault."""
    recorder, _, now = step
    deadline = _watch_host(step, app, spec)
    if cause := _why_host_is_over(step, app, spec):
        stop_tasks(recorder, islice(app.unstopped.values(), SLICE), cause, now)
        if not app.running and app.succeeded < app.size:
            decide(recorder, app, "cancelled", Reason("job_ended", f"Its job {app.spec.reservation} was ending."))
    elif app.failed and not spec.keep_going:
        stop_tasks(recorder, islice(app.unstopped.values(), SLICE), "gang", now)
    if app.running or app.verdict:
        return Need(0, look_at=deadline)
    if app.failed:
        fail_for(recorder, app, app.failures[0])
    elif not settle(step, app):
        shares, places = place_step(recorder.cluster, app)
        if not places:
            return Need(0, look_at=min(deadline, now + _LOOK_AGAIN_SECONDS))
        _start(step, app, shares, places)
        recorder.touch_waiting_steps(spec.host)
    return NO_NEED


def _watch_host(step: Step, app: App, spec: StepSpec) -> float:
    """Stop the step's script if its time is up, or the step has met a node's trouble. Returns when to look again.

    The script would take that trouble for a failure of its own, and the job would not be requeued.
    """
    recorder, _, now = step
    if (script := host_task(recorder.cluster, spec)) is None or script.stopping:
        return math.inf
    deadline = script.start.time + (time_limit_of(script) or math.inf) + _NODES_HEAD_START
    trouble = next((each.cause for each in app.results if each.cause in _NODE_TROUBLE), None)
    if trouble or deadline <= now:
        stop_tasks(recorder, [script], trouble or "time_limit", now)
        return math.inf
    return deadline


def _why_host_is_over(step: Step, app: App, spec: StepSpec) -> str | None:
    if spec.host == app.spec.reservation:  # A reservation cancels its guests itself.
        return None
    script = host_task(step.recorder.cluster, spec)
    return script.stopping if script else "job_ended"
