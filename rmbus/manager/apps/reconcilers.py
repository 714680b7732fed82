"""One function for each kind of app. It compares what should run with what does, and takes the next step.

Each is called for an app whose outcome is still open, whenever a fact has touched it. It keeps nothing between calls,
so a new master goes on from wherever the last one stopped.
"""

import math
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from rmbus.cluster.app_facts import GangRequeued, TaskStarted, Turn
from rmbus.cluster.app_model import AppKind
from rmbus.cluster.apps import App, progress_of
from rmbus.manager.apps import fates
from rmbus.manager.apps.avoidance import Avoidance
from rmbus.manager.apps.endings import decide, fail_for, stop_tasks
from rmbus.manager.apps.places import places_for
from rmbus.manager.recorder import Recorder

SLICE = 500  # The most tasks that one step starts or stops. Their facts wake the app for the next step.
_REVIEW_SECONDS = 5  # Tasks that go on running, and nodes that come and go, bear on what a job should avoid.


class Step(NamedTuple):
    recorder: Recorder
    avoidance: Avoidance
    now: float


class Need(NamedTuple):
    """How many allocations the app wants now, the nodes that are of no use to it, and when to look at it again."""

    allocations: int
    barred: Collection[str] = ()
    look_at: float = math.inf


NO_NEED = Need(0)


def reconcile_array(step: Step, app: App) -> Need:
    if _settle(step, app):
        return NO_NEED
    step.avoidance.review(app, step.now)
    at_once = app.spec.parallel or app.size
    _start_tasks(step, app, at_once - len(app.running))
    return _need(app, min(app.size - app.succeeded - app.failed, at_once), step.now)


def reconcile_service(step: Step, app: App) -> Need:
    if app.failures:
        fail_for(step.recorder, app, app.failures[0])
        return NO_NEED
    _start_tasks(step, app, app.size)
    resting = [turn.not_before for index, turn in app.turns.items() if index < app.size and turn.not_before > step.now]
    need = _need(app, app.size - len(resting), step.now)
    return need._replace(look_at=min([need.look_at, *resting]))


def reconcile_gang(step: Step, app: App) -> Need:
    """When one rank fails or is interrupted, the others are stopped, and the gang is judged once all have ended.

    Ranks fail when a peer vanishes, long before its node is known to be lost. Waiting for all shows which came first.
    """
    recorder, _, now = step
    is_broken = bool(app.failed or app.turns)
    if is_broken:
        stop_tasks(recorder, islice(app.unstopped.values(), SLICE), "gang", now)
    if app.running:
        return Need(len(app.running) - len(app.evicting))
    if is_broken:
        _judge_gang(step, app)
    if app.verdict or _settle(step, app):
        return NO_NEED
    barred = app.first_turn.shuns(now)
    places = list(islice((each for each in places_for(recorder.cluster, app) if each.node not in barred), app.size))
    if len(places) < app.size:
        return Need(app.size, barred, app.first_turn.choosy_until if barred else math.inf)
    for index, place in enumerate(places):  # In one step, as each rank is told where all of its peers are.
        recorder.record(TaskStarted(app.id, index, app.first_turn, *place, now))
    return Need(app.size)


def reconcile_reservation(step: Step, app: App) -> Need:
    if app.idle and app.started is None:
        step.recorder.record(replace(progress_of(app), started=step.now))
        step.recorder.touch_app(app)  # Its time limit runs from now, and the next step sets the alarm for that.
    for guest in app.guests:
        if len(guest.running) + guest.succeeded + guest.failed < guest.size:
            step.recorder.touch_app(guest)
    return Need(app.size)


def reconcile_master(step: Step, app: App) -> Need:
    """This runs the application master itself, as a job of one task. Its containers are in `masters.attempts`."""
    if _settle(step, app) or app.is_unmanaged:
        return NO_NEED
    _start_tasks(step, app, 0 if 0 in app.running else 1)
    return _need(app, 1, step.now)


RECONCILERS: dict[AppKind, Callable[[Step, App], Need]] = {
    "array": reconcile_array,
    "gang": reconcile_gang,
    "service": reconcile_service,
    "reservation": reconcile_reservation,
    "master": reconcile_master,
}


def _settle(step: Step, app: App) -> bool:
    """Decide a job whose outcome is known. Returns whether it was."""
    recorder = step.recorder
    if app.failed and app.failures[-1].cause == "unstartable" and not fates.has_got_going(app, step.now):
        fail_for(recorder, app, app.failures[-1])  # The other tasks would only fail in the same way.
    elif app.succeeded == app.size:
        decide(recorder, app, "succeeded", None)
    elif app.succeeded + app.failed == app.size:
        fail_for(recorder, app, app.failures[0])
    return app.verdict is not None


def _judge_gang(step: Step, app: App) -> None:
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


def _start_tasks(step: Step, app: App, most: int) -> None:
    """Give each free place the first task that is ready and does not shun its node."""
    recorder, _, now = step
    left = min(most, SLICE)
    for place in places_for(recorder.cluster, app) if left > 0 else ():
        if place.node in app.avoided:
            continue
        ready = next((each for each in _ready(app, now) if place.node not in each[1].shuns(now)), None)
        if ready:
            index, turn = ready
            recorder.record(TaskStarted(app.id, index, turn, *place, now))
            left -= 1
        if not (left and any(_ready(app, now))):
            return


def _ready(app: App, now: float) -> Iterator[tuple[int, Turn]]:
    """Tasks that could start now: those that have run before, and then the next one that has not."""
    for index, turn in app.turns.items():
        if index < app.size and turn.not_before <= now:
            yield index, turn
    if app.next_index < app.size:
        yield app.next_index, app.first_turn


def _need(app: App, allocations: int, now: float) -> Need:
    """A node is barred if the app avoids it, or every task that is ready shuns it."""
    shunned: set[str] | None = None
    look_at = now + _REVIEW_SECONDS if app.streaks.suspects else math.inf
    for _, turn in _ready(app, now):
        shunned = set(turn.shuns(now)) if shunned is None else shunned.intersection(turn.shuns(now))
        if not shunned:
            break
        look_at = min(look_at, turn.choosy_until)
    return Need(allocations, app.avoided.keys() | (shunned or ()), min([look_at, *app.avoided.values()]))
