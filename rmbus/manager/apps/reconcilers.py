"""One function for each kind of app. It compares what should run with what does, and takes the next step.

Each is called for an app whose outcome is still open, whenever a fact has touched it. It keeps nothing between calls,
so a new master goes on from wherever the last one stopped.
"""

import math
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from rmbus.cluster.app_facts import Turn
from rmbus.cluster.app_model import AppKind
from rmbus.cluster.apps import App, progress_of
from rmbus.manager.apps.endings import fail_for
from rmbus.manager.apps.gangs import reconcile_gang
from rmbus.manager.apps.needs import NO_NEED, SLICE, Need, Step, settle
from rmbus.manager.apps.places import places_for
from rmbus.manager.apps.ports import fail_if_short_of_ports, start_task

_REVIEW_SECONDS = 5  # Tasks that go on running, and nodes that come and go, bear on what a job should avoid.


def reconcile_array(step: Step, app: App) -> Need:
    if settle(step, app):
        return NO_NEED
    step.avoidance.review(app, step.now)
    at_once = app.spec.parallel or app.size
    _start_tasks(step, app, at_once - len(app.running))
    return _need(app, min(app.unfinished, at_once), step.now)


def reconcile_service(step: Step, app: App) -> Need:
    if app.failures:
        fail_for(step.recorder, app, app.failures[0])
        return NO_NEED
    _start_tasks(step, app, app.size)
    resting = [turn.not_before for index, turn in app.turns.items() if index < app.size and turn.not_before > step.now]
    need = _need(app, app.size - len(resting), step.now)
    return need._replace(look_at=min([need.look_at, *resting]))


def reconcile_reservation(step: Step, app: App) -> Need:
    if app.idle and app.started is None:
        step.recorder.record(replace(progress_of(app), started=step.now))
        step.recorder.touch_app(app)  # Its time limit runs from now, and the next step sets the alarm for that.
    for guest in app.guests:
        if len(guest.running) < guest.unfinished:
            step.recorder.touch_app(guest)
    return Need(app.size)


def reconcile_master(step: Step, app: App) -> Need:
    """This runs the application master itself, as a job of one task. Its containers are in `masters.attempts`."""
    if settle(step, app) or app.is_unmanaged:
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


def _start_tasks(step: Step, app: App, most: int) -> None:
    """Give each free place the first task that is ready and does not shun its node."""
    recorder, avoidance, now = step
    left = min(most, SLICE)
    for place in places_for(recorder.cluster, app) if left > 0 else ():
        if place.node in app.avoided:
            continue
        ready = next((each for each in _ready(app, now) if place.node not in each[1].shuns(now)), None)
        if ready:
            index, turn = ready
            task = start_task(recorder, app, index, turn, place, now)
            fail_if_short_of_ports(recorder, [task], avoidance.could_run_without, now)
            left -= 1
        if not (left and any(_ready(app, now))):
            return


def _ready(app: App, now: float) -> Iterator[tuple[int, Turn]]:
    """Tasks that could start now: those that have run before, and then the next one that has not."""
    for index, turn in app.turns.items():
        if (app.listed or index < app.size) and turn.not_before <= now:  # A service may have been scaled down.
            yield index, turn
    if (first := app.next_task) is not None and not (app.waits and app.waits.by_task):
        yield first, app.first_turn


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
