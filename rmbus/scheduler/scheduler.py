"""The scheduler as the manager sees it."""

import math
from collections.abc import Callable, Mapping

from rmbus.cluster.cluster import Changes, Cluster, Fact
from rmbus.cluster.facts import WorkSpec
from rmbus.cluster.model import Work
from rmbus.messages.events import Reason
from rmbus.scheduler.cycle import Cycle
from rmbus.scheduler.feasibility import is_possible
from rmbus.scheduler.grants import publish
from rmbus.scheduler.holds import Holds, sites_of
from rmbus.scheduler.ledger import Ledger
from rmbus.scheduler.lines import new_line
from rmbus.scheduler.mirror import Mirror, bar_to_entry, new_demand, set_target
from rmbus.scheduler.pacing import Backstop, Pacing
from rmbus.scheduler.preemption import Preemption
from rmbus.scheduler.reasons import STARTING_UP, review
from rmbus.scheduler.revision import hasten_promises


class Scheduler:
    """`record` must apply each fact to the cluster before it returns."""

    _changes: Changes

    def __init__(
        self,
        cluster: Cluster,
        record: Callable[[Fact], None],
        new_id: Callable[[], str],
        investments: Mapping[str, float],
    ) -> None:
        self._cluster = cluster
        self._record = record
        self._new_id = new_id
        self._investments = investments
        self._was_open = cluster.open
        self.reasons: dict[Work, Reason] = {}
        self._start_afresh({work: work.since for work in cluster.work.values() if work.since and not work.held})

    def is_due(self, now: float) -> bool:
        cluster, changes = self._cluster, self._changes
        settings_changed = cluster.config is not self.ledger.config or cluster.open != self._was_open
        return bool(changes.nodes or changes.work) or settings_changed or self.wake_at <= now

    def plan(self, now: float) -> list[Work]:
        """Run a cycle if one is due. Returns the work whose reason's code changed."""
        if not self.is_due(now):
            return []
        ledger = self.catch_up(now)
        self._was_open, self.wake_at = self._cluster.open, math.inf
        if not self._cluster.open:
            return self._note_reasons({demand.work: STARTING_UP for demand in ledger.unexplained})
        self._holds.lift_all()
        if ledger.grown:
            hasten_promises(ledger, sites_of(self._holds.lifted))
        preemption = Preemption(ledger, self._pacing, self._investments, now)
        finished = Cycle(ledger, self._holds, preemption, now).run()
        if not self._publish(now) or not finished:
            self.wake_at = now
            return []
        self._holds.lifted.clear()
        changed = self._note_reasons(dict(review(ledger, self._holds)))
        starving = (due for line in ledger.lines() if (due := self._holds.due_at(line)) > now)
        self.wake_at = min(preemption.retry_at, min(starving, default=math.inf))
        return changed

    def obstacle_to(self, spec: WorkSpec, now: float) -> Reason | None:
        """Why the nodes that are online could not hold such work, even if they were empty."""
        if bar := bar_to_entry(spec, self._cluster.config):
            return bar
        ledger = self.catch_up(now)
        line = new_line(new_demand(ledger, Work(("", ""), spec, 0), now), spec.ask.processes if spec.ask.gang else 1)
        return None if is_possible(ledger, line) else line.impossible

    def catch_up(self, now: float) -> Ledger:
        """Bring the books up to date without deciding anything."""
        if self._cluster.config is not self.ledger.config:
            self._start_afresh({work: each.waiting_since for work, each in self.ledger.demands.items() if each.line})
        if self._changes.nodes or self._changes.work:
            self._holds.lift_all()
            if self._mirror.follow(self._changes, now):
                self._pacing.backstop = Backstop()
            self._changes = self._cluster.changes = Changes()
            self.wake_at = -math.inf
        return self.ledger

    def _start_afresh(self, waiting_since: dict[Work, float]) -> None:
        """Promises and holds are dropped. Room that is being vacated goes to the poorest again, so none is lost."""
        cluster = self._cluster
        self.ledger = Ledger(cluster.config)
        self.wake_at = -math.inf
        self._mirror = Mirror(cluster, self.ledger, waiting_since)
        self._holds = Holds(self.ledger)
        self._pacing = Pacing()
        work = dict.fromkeys([*self.reasons, *cluster.work.values()])
        self._changes = cluster.changes = Changes(dict.fromkeys(cluster.nodes.values()), work)

    def _publish(self, now: float) -> bool:
        """Returns whether every target stands, which one that depends on the processes held may not."""
        publish(self.ledger, self._record, self._new_id, now)
        # The ledger had these facts before the cluster did.
        touched, self._changes = self._changes.work, Changes()
        self._cluster.changes = self._changes
        demands = (self.ledger.demands[work] for work in touched if work.spec.progress)
        return not sum(set_target(self.ledger, demand) for demand in demands)

    def _note_reasons(self, reasons: Mapping[Work, Reason | None]) -> list[Work]:
        changed = []
        for work, reason in (self._mirror.outsiders | dict(reasons)).items():
            before = self.reasons.pop(work, None)
            if reason:
                self.reasons[work] = reason
            if (before and before.code) != (reason and reason.code):
                changed.append(work)
        self._mirror.outsiders.clear()
        return changed
