"""The scheduler as the manager sees it."""

import math
from collections.abc import Callable, Iterable, Mapping

from rmbus.cluster.cluster import Changes, Cluster, Fact
from rmbus.cluster.facts import WorkSpec
from rmbus.cluster.model import Work
from rmbus.cluster.resources import Resources
from rmbus.messages.events import Reason
from rmbus.messages.fields import Amounts
from rmbus.messages.replies import ClassLoad, ExplainReply, PoolLoad, TimelineReply
from rmbus.scheduler.admission import Admission, bar_to_entry, target_of
from rmbus.scheduler.cycle import Cycle
from rmbus.scheduler.filling import Filling
from rmbus.scheduler.forecast.forecast import Forecast
from rmbus.scheduler.forecast.room import Steps
from rmbus.scheduler.grants import publish
from rmbus.scheduler.order import ByShare, ByUsage
from rmbus.scheduler.placement import Placement
from rmbus.scheduler.preempt.pacing import Pacing
from rmbus.scheduler.preempt.preemption import Preemption
from rmbus.scheduler.report import agenda, explain, load
from rmbus.scheduler.report.reasons import STARTING_UP, Reasons
from rmbus.scheduler.state import State
from rmbus.scheduler.state.sync import Sync
from rmbus.scheduler.state.validate import validate
from rmbus.scheduler.timeline.holds import Holds
from rmbus.scheduler.timeline.offers import Offer, make_offer
from rmbus.scheduler.timeline.plans import Plans


class Scheduler:
    """`record` must apply each fact to the cluster before it returns."""

    validate = False  # Whether to check the whole state against the cluster after each cycle, which is slow.
    _changes: Changes

    def __init__(
        self, cluster: Cluster, record: Callable[[Fact], None], new_id: Callable[[], str], invested: Mapping[str, float]
    ) -> None:
        self._cluster, self._record, self._new_id, self._invested = cluster, record, new_id, invested
        self._was_open = cluster.open
        self.reasons: dict[Work, Reason] = {}
        self._start_afresh({work: work.since for work in cluster.work.values() if work.since and not work.held})

    def is_due(self, now: float) -> bool:
        cluster, changes = self._cluster, self._changes
        settings_changed = cluster.config is not self._state.config or cluster.open != self._was_open
        return bool(changes) or settings_changed or self.wake_at <= now

    def plan(self, now: float) -> list[Work]:
        """Run a cycle if one is due. Returns the work whose reason's code or planned start changed."""
        if not self.is_due(now):
            return []
        state = self._catch_up(now)
        self._was_open, self.wake_at = self._cluster.open, math.inf
        if not self._cluster.open:
            return self._note_reasons((demand.work, STARTING_UP) for demand in state.stale.reasons)
        placement = Placement(state, self._admission)
        preemption = Preemption(state, self._admission, placement, self._pacing, self._invested, now)
        filling = Filling(self._cluster, state, self._admission, placement, self._holds, self._plans)
        cycle = Cycle(state, self._admission, filling, preemption)
        is_finished = cycle.run() & self._publish(now)
        if self.validate:
            validate(self._cluster, state)
        if not is_finished:
            self.wake_at = now
            return []
        self._holds.lifted.clear()
        self.wake_at = min(cycle.wake_at, state.calendar.next_overrun if state.plans else math.inf)
        return self._note_reasons(self._reasons.review())

    def check(self, spec: WorkSpec, now: float, moved: Iterable[Work] = ()) -> Reason | None:
        """Why such work could not start even on an empty cluster, or can't bring along what `moved` holds."""
        self._catch_up(now)
        return bar_to_entry(spec, self._cluster.config) or self._admission.refusal(spec, moved, now)

    def explain(self, work: Work, now: float) -> tuple[ExplainReply, Steps[None]]:
        """The work need not have been submitted. The steps add the parts that take long on a large cluster."""
        explainer = explain.Explainer(self._catch_up(now), self._admission, self._reasons, self._sync.usage_of)
        return explainer.explain(work, self.reasons.get(work))

    def forecast(self, now: float) -> Forecast:
        return Forecast(self._catch_up(now), self._admission)

    def idle_for_plans(self) -> dict[str, Resources]:
        return agenda.idle_for_plans(self._state)

    def usages(self, now: float) -> dict[str, dict[str, float]]:
        return load.user_usages(self._state, self._cluster.usages, now)

    def offer(self, spec: WorkSpec, start: float, now: float, replacing: str | None = None) -> Offer:
        """The room that could be booked for all of its processes. `replacing` is the id of a booking to leave out."""
        if bar := bar_to_entry(spec, self._cluster.config):
            return Offer(math.inf, {}, bar.message)
        return make_offer(self._catch_up(now), self._admission, spec, start, replacing)

    def load(self, now: float) -> tuple[list[ClassLoad], list[PoolLoad]]:
        state = self._catch_up(now)
        return load.class_loads(state, self._admission, self._cluster.usages), load.pool_loads(state)

    def timeline(self, most_ends: int, now: float) -> TimelineReply:
        return agenda.timeline(self._cluster, self._catch_up(now), most_ends)

    def headroom(self, spec: WorkSpec) -> Amounts:
        return load.headroom(self._state, self._admission, spec)

    def _catch_up(self, now: float) -> State:
        """Bring the state up to date without deciding anything."""
        if self._cluster.config is not self._state.config:
            self._start_afresh({work: each.waiting_since for work, each in self._state.demands.items() if each.queue})
        self._state.now = now
        if self._changes:
            self._holds.lift_all()
            if self._sync.follow(self._changes, now):
                self._pacing.forget_exchanges()
            self._changes = self._cluster.changes = Changes()
            self.wake_at = -math.inf
        self._sync.age(now)
        return self._state

    def _start_afresh(self, waits: dict[Work, float]) -> None:
        """Promises and holds are dropped. Room that is being vacated goes to the poorest again, so none is lost."""
        cluster = self._cluster
        self.wake_at = -math.inf
        self._state = state = State(cluster.config, ByShare(), ByUsage())
        self._sync = Sync(cluster, state, target_of, waits)
        self._admission, self._holds, self._pacing = Admission(state), Holds(state), Pacing()
        self._plans = Plans(cluster, state, self._admission)
        self._reasons = Reasons(state, self._admission)
        timed = {
            each: None for each in cluster.allocations.values() if each.work.spec.time_limit or each.grant.lent_until
        }
        work = dict.fromkeys([*self.reasons, *cluster.work.values()])
        self._changes = cluster.changes = Changes(dict.fromkeys(cluster.nodes.values()), work, timed, bookings=True)

    def _publish(self, now: float) -> bool:
        """Returns whether every target stands, which one that depends on the processes held may not."""
        publish(self._state, self._record, self._new_id, now)
        self._plans.publish(self._record)
        # The state had these facts before the cluster did, apart from the new allocations' ends.
        self._sync.follow_own_grants(self._changes)
        touched, self._changes = self._changes.work, Changes()
        self._cluster.changes = self._changes
        return not sum(self._sync.set_target(self._state.demands[work]) for work in touched if work.spec.progress)

    def _note_reasons(self, reasons: Iterable[tuple[Work, Reason | None]]) -> list[Work]:
        cluster, outsiders, changed = self._cluster, self._sync.outsiders, []
        barred = {
            work: bar_to_entry(work.spec, cluster.config) if cluster.work.get(work.key) is work else None
            for work in outsiders
        }
        for work, reason in (barred | dict(reasons)).items():
            before = self.reasons.pop(work, None)
            if reason:
                self.reasons[work] = reason
            if (before and (before.code, before.start)) != (reason and (reason.code, reason.start)):
                changed.append(work)
        outsiders.clear()
        return changed
