"""Keeping work back until what it waits for has happened, and cancelling it if that never can.

Nothing looks at waiting work until a fact about its target makes a dependency due. Its waiters are then judged one at
a time. A waiter that is cancelled or revived makes its own dependents due, so a chain is followed without recursion.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from rmbus.cluster.apps import App
from rmbus.cluster.wait_facts import BeginSet, DependenciesJudged, Dependency, TurnTaken
from rmbus.cluster.waits import DEPENDENCY_FAILED, name_of
from rmbus.manager.apps.conditions import standing_of
from rmbus.manager.apps.endings import decide
from rmbus.manager.apps.needs import Need
from rmbus.manager.apps.reruns import reopen
from rmbus.manager.apps.same_task import SameTask
from rmbus.manager.apps.wait_reasons import why_never
from rmbus.manager.recorder import Recorder
from rmbus.messages.events import Reason
from rmbus.messages.replies import Refused


class Gates:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._apps = recorder.cluster.apps
        self.same_task = SameTask(recorder)
        self._underway: Iterator[tuple[App, Dependency]] | None = None

    @property
    def is_due(self) -> bool:
        return bool(self._underway or self._recorder.due.targets or self._recorder.due.names)

    def judge_next(self) -> None:
        """One waiter of one dependency that is due, or the first in line for one name."""
        due = self._recorder.due
        if due.names:
            first = self._apps.awaited.first_named(*due.names.popitem()[0])
            if first and first.waits and first.waits.turn == "wanted":
                self._recorder.touch_app(first)
            return
        if self._underway is None:
            self._underway = self._waiters_of(due.targets.popitem(last=False)[0])
        for app, dependency in islice(self._underway, 1):
            with self._recorder.containing_errors(app):
                self._judge(app, dependency)
            return
        self._underway = None

    def review(self, app: App, now: float) -> float:
        """Before an active app's reconciler has its step. Returns when it must be looked at again."""
        recorder, waits = self._recorder, app.waits
        if app.begin and app.begin <= now:
            recorder.record(BeginSet(app.id, None))
        if waits and not waits.whole:
            self.same_task.sort(app)
        if waits and not waits.keep_waiting and (waits.is_hopeless or self.same_task.is_stuck(app)):
            decide(recorder, app, "cancelled", Reason(DEPENDENCY_FAILED, why_never(self._apps, waits)))
        elif waits and waits.turn == "wanted" and self._apps.awaited.first_named(*name_of(app)) is app:
            recorder.record(TurnTaken(app.id))
        return app.begin or math.inf

    def _waiters_of(self, due: Dependency | str) -> Iterator[tuple[App, Dependency]]:
        listed = self._apps.awaited.waiters.get(due if isinstance(due, str) else due.target, {})
        for dependency in list(listed) if isinstance(due, str) else [due]:
            key = Dependency(dependency.target, "same_task") if dependency.until == "same_task" else dependency
            for app in list(listed.get(key, ())):
                yield app, dependency

    def _judge(self, app: App, dependency: Dependency) -> None:
        waits = app.waits
        if dependency.until == "same_task":
            self.same_task.look_again(app, dependency.task)
        if not (waits and dependency in waits and self._apps.all.get(app.id) is app):
            return
        standing, was_lost = standing_of(self._apps, dependency), dependency in waits.lost
        if standing == "met" or was_lost != (standing == "lost"):
            self._recorder.record(DependenciesJudged(app.id, **{standing: [dependency]}))
        if app.ended is not None and not waits.is_hopeless and not self.same_task.is_stuck(app):
            with suppress(Refused):  # Its owner is at a limit, or its reservation has ended. It stays cancelled.
                reopen(self._recorder, app)


def held_back(app: App, need: Need) -> Need:
    """Work asks the scheduler for nothing that it could not start."""
    if app.is_held_back and app.kind == "gang":
        return need if app.running or app.guests else need._replace(allocations=0)
    if app.is_held_back:
        running = int(0 in app.running) if app.master else max(len(app.running) - len(app.evicting), 0)
        return need._replace(allocations=min(need.allocations, running))
    if app.waits and app.waits.by_task:
        return need._replace(allocations=min(need.allocations, len(app.running) + len(app.turns)))
    return need
