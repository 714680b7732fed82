"""What every reconciler is given, and what it answers."""

import math
from collections.abc import Collection
from typing import NamedTuple

from rmbus.cluster.apps import App
from rmbus.manager.apps import fates
from rmbus.manager.apps.avoidance import Avoidance
from rmbus.manager.apps.endings import decide, fail_for
from rmbus.manager.recorder import Recorder
from rmbus.messages.events import Reason

SLICE = 500  # The most tasks that one step starts or stops. Their facts wake the app for the next step.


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


def settle(step: Step, app: App) -> bool:
    """Decide a job whose outcome is known. Returns whether it was."""
    recorder = step.recorder
    if app.failed and app.failures[-1].cause == "unstartable" and not fates.has_got_going(app, step.now):
        fail_for(recorder, app, app.failures[-1])  # The other tasks would only fail in the same way.
    elif app.succeeded == app.size:
        decide(recorder, app, "succeeded", None)
    elif not app.unfinished and app.failed:
        fail_for(recorder, app, app.failures[0])
    elif not app.unfinished:
        cause = f"{len(app.cancelled)} of {app.size} tasks were cancelled."
        decide(recorder, app, "cancelled", Reason("cancelled", cause))
    return app.verdict is not None
