"""The loop that moves apps along.

Every fact about an app marks it as touched. This loop takes the touched apps in turn, and gives each one step: it obeys
evictions, lets the reconciler of the app's kind act, and then asks the scheduler for what the app still needs. A step's
own facts touch the app again, so large work goes on in slices, between other apps and other messages.
"""

import heapq
import math
from collections.abc import Callable
from itertools import islice, takewhile

from msgspec.structs import replace

from rmbus.cluster import facts
from rmbus.cluster.app_facts import AppEnded, AppSealed
from rmbus.cluster.apps import App
from rmbus.manager.apps import later
from rmbus.manager.apps.avoidance import Avoidance, barred_from
from rmbus.manager.apps.bounds import RERUN_SECONDS, is_kept_for_rerun
from rmbus.manager.apps.endings import decide, stop_tasks
from rmbus.manager.apps.gates import Gates, held_back
from rmbus.manager.apps.holds import obey_requeue
from rmbus.manager.apps.needs import NO_NEED, SLICE, Need, Step
from rmbus.manager.apps.reconcilers import RECONCILERS
from rmbus.manager.apps.shapes import for_scheduler
from rmbus.manager.masters.attempts import Attempts
from rmbus.manager.recorder import Recorder
from rmbus.messages.events import Reason
from rmbus.messages.fields import WorkStatus
from rmbus.scheduler import Scheduler

_EFFORT_IN_A_CALL = 3000  # Steps and facts. What is left waits for the next call.


def expiry_of(app: App) -> float | None:
    """When its lifetime ends. A reservation's time limit runs from its booked start, or else its first grant."""
    start = app.spec.start or app.started
    limit = start + app.spec.time_limit if app.kind == "reservation" and start and app.spec.time_limit else None
    return min(filter(None, (limit, app.spec.expires)), default=None)


def _is_in_use(app: App) -> bool:
    """A script keeps all of its room, with or without a task in it, until its last step has ended."""
    return app.kind == "gang" and app.keeps_places and bool(app.running or app.guests)


class Lifecycle:
    def __init__(self, recorder: Recorder, scheduler: Callable[[], Scheduler]) -> None:
        self.attempts = Attempts(recorder)
        self.avoidance = Avoidance(recorder, scheduler)
        self.gates = Gates(recorder)
        self._recorder, self._scheduler = recorder, scheduler
        self._cluster = recorder.cluster
        self._alarms: list[tuple[float, str]] = []
        self._next_alarm: dict[str, float] = {}
        for app in self._cluster.apps.live():
            recorder.touch_app(app)
            if app.evicting:
                recorder.evictions_to_obey[app] = dict(app.evicting)

    def ring_alarms(self, now: float) -> None:
        due = takewhile(lambda app: (app.ended or 0) + RERUN_SECONDS <= now, self._cluster.apps.reopenable)
        for old in list(islice(due, SLICE)):
            self._recorder.record(AppSealed(old.id))
        while self._alarms and self._alarms[0][0] <= now:
            time, app_id = heapq.heappop(self._alarms)
            if self._next_alarm.get(app_id) == time:
                del self._next_alarm[app_id]
            if app := self._cluster.apps.all.get(app_id):
                self._recorder.touch_app(app)

    def advance(self, now: float) -> None:
        recorder, touched = self._recorder, self._recorder.touched_apps
        effort_left = _EFFORT_IN_A_CALL + len(recorder.facts)
        while (touched or self.gates.is_due) and effort_left > len(recorder.facts):
            effort_left -= 1
            if self.gates.is_due:
                self.gates.judge_next()
            if touched and (app := touched.popitem(last=False)[0]).state != "ended":
                with recorder.containing_errors(app):
                    self._step(app, now)
        # These go on in the next call, as their effort doesn't show in facts.
        touched.update(self.attempts.demands.unfinished)
        self.attempts.demands.unfinished.clear()
        self.gates.same_task.end_call()

    def _step(self, app: App, now: float) -> None:
        self._obey_evictions(app, now)
        need = NO_NEED
        if app.state == "active":
            self._watch_lifetime(app, now)
        if app.state == "active":
            self._set_alarm(self.gates.review(app, now), app)
            obey_requeue(self._recorder, app, now)
        if app.master:
            self.attempts.open_next(app, app.master, now)
        if app.state == "active":
            need = held_back(app, RECONCILERS[app.kind](Step(self._recorder, self.avoidance, now), app))
        if app.id in self._cluster.bookings:
            need = later.review(self._recorder, self._scheduler(), app, need, now)
        if app.state == "stopping":
            self._wind_down(app, now)
        if app.master:
            self._set_alarm(self.attempts.advance(app, app.master, now), app)
        if app.state == "stopping" and not app.running and not app.guests:
            self._end(app, now)
        else:
            self._ask(app, need, now)
            self._set_alarm(need.look_at, app)

    def _obey_evictions(self, app: App, now: float) -> None:
        recorder, cluster = self._recorder, self._cluster
        due = recorder.evictions_to_obey.pop(app, None)
        if not due:
            return
        for allocation_id in list(islice(due, SLICE)):
            del due[allocation_id]
            allocation = cluster.allocations.get(allocation_id)
            # A container's application master is given notice first, and `Attempts` keeps that deadline.
            if not (allocation and allocation.eviction) or (app.master and allocation_id in app.master.containers):
                continue
            if tasks := cluster.apps.in_allocation.get(allocation_id):
                stop_tasks(recorder, tasks.values(), allocation.eviction.cause, now)
            elif not _is_in_use(app):
                recorder.release([allocation], "evicted")
        if due:
            recorder.evictions_to_obey.setdefault(app, {}).update(due)
            recorder.touch_app(app)

    def _watch_lifetime(self, app: App, now: float) -> None:
        if (expiry := expiry_of(app) or math.inf) > now:
            self._set_alarm(expiry, app)
        elif app.spec.start and not app.started:
            decide(self._recorder, app, "failed", Reason("expired", "Its time ran out before it got its room."))
        else:
            status: WorkStatus = "succeeded" if app.kind == "reservation" else "cancelled"
            decide(self._recorder, app, status, Reason("expired", "Its time ran out."))

    def _wind_down(self, app: App, now: float) -> None:
        """An application master that has called `finish` is left to exit by itself."""
        assert app.verdict
        status, reason = app.verdict.status, app.verdict.reason
        if not (app.master and app.master.finished):
            # A failed app's reason is the cause of the task that failed, which the others don't share.
            cause = "finished" if app.master else reason.code if reason and status != "failed" else status
            stop_tasks(self._recorder, islice(app.unstopped.values(), SLICE), cause, now)
        for guest in app.guests if app.kind == "reservation" else ():  # A job's steps follow their own tasks.
            if guest.state == "active":
                decide(self._recorder, guest, "cancelled", Reason("reservation_ended", f"Reservation {app.id} ended."))

    def _ask(self, app: App, need: Need, now: float) -> None:
        recorder, work = self._recorder, self._cluster.work.get(app.key)
        spec = for_scheduler(app.spec.work, self._cluster.config)
        wanted = 0 if app.spec.reservation else need.allocations
        ask = replace(spec.ask, processes=wanted)
        asked = replace(spec, ask=ask, app=app.id, time_limit=app.spec.time_limit, grace=app.spec.grace)
        if app.spec.start:
            asked = later.as_booked(asked, app, work, now)
        if need.barred and wanted:
            asked = barred_from(asked, need.barred)
        if work is None or work.spec != asked:
            recorder.record(facts.WorkDescribed(app.key, asked, now))
        # A reservation keeps its room until the work inside has left.
        if work and app.idle and app.kind != "reservation" and not _is_in_use(app):
            idle = (self._cluster.allocations[each] for each in app.idle)
            useless = (
                [each for each in idle if each.work is work and each.node.name in need.barred] if need.barred else []
            )
            recorder.release(useless, "ended")
            unneeded = islice(app.idle, max(work.held - wanted, 0))
            recorder.release((self._cluster.allocations[each] for each in unneeded), "ended")

    def _end(self, app: App, now: float) -> None:
        assert app.verdict
        recorder, spec = self._recorder, app.spec.work
        if work := self._cluster.work.get(app.key):
            recorder.release(work.allocations.values(), "finished")
        recorder.record(facts.WorkEnded(app.key, spec.user, spec.class_name, app.verdict.status, now))
        if app.spec.reservation:
            recorder.touch_app(self._cluster.apps.all[app.spec.reservation])
        self.attempts.forget(app)
        self.gates.same_task.forget(app)
        recorder.readings.nodes_told.pop(app.id, None)
        recorder.evictions_to_obey.pop(app, None)
        recorder.record(AppEnded(app.id, now, is_kept_for_rerun(self._cluster, app)))

    def _set_alarm(self, time: float, app: App) -> None:
        """Only the earliest is needed, as the app sets the next when that one rings."""
        if time < self._next_alarm.get(app.id, math.inf):
            self._next_alarm[app.id] = time
            heapq.heappush(self._alarms, (time, app.id))
