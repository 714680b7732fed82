"""Keeping a job off the nodes where its tasks keep failing.

A node that fails every task at once is always free, so it would take a whole array before one task had ended elsewhere.
But a job's own tasks may be failing anywhere. So a run of failures is weighed against how often the job fails on its
other nodes, where a task that is still running counts as a good one.
"""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from rmbus.cluster.app_facts import NodesAvoided, Streak
from rmbus.cluster.apps import App
from rmbus.cluster.facts import Constraints, WorkSpec
from rmbus.manager.apps.fates import NODES_TRIED, RETRY_PATIENCE
from rmbus.manager.apps.shapes import for_scheduler
from rmbus.manager.quarantine import note_doubt
from rmbus.manager.recorder import Recorder
from rmbus.scheduler import Scheduler

MAX_AVOIDED = 100  # With more such nodes than this, the fault is the job's.
SECONDS_FOR_A_FAILURE = 600  # A job stays off a node for this long for each failure in the run,
LONGEST_AVOIDANCE = 86_400  # up to this.
_UNLIKELY = 0.01  # A run of failures that is less likely than this is no chance.
_MUCH_LONGER = 10  # Times as long as the failures took,
_LEAST_PROOF = 5  # and at least this many seconds, shows that a task that still runs has got further.


def barred_from(spec: WorkSpec, nodes: Iterable[str]) -> WorkSpec:
    constraints = spec.ask.constraints or Constraints()
    blacklist = (*constraints.blacklist, *sorted(nodes))
    return replace(spec, ask=replace(spec.ask, constraints=replace(constraints, blacklist=blacklist)))


class Avoidance:
    def __init__(self, recorder: Recorder, scheduler: Callable[[], Scheduler]) -> None:
        self._recorder = recorder
        self._cluster = recorder.cluster
        self._scheduler = scheduler

    def could_run_without(self, app: App, nodes: Iterable[str]) -> bool:
        """Whether some online node would do, besides these and those that the app avoids already."""
        return self._has_other_nodes(app, {*nodes, *app.avoided})

    def review(self, app: App, now: float) -> None:
        """Bring the nodes that the app avoids up to date."""
        avoided = self._choose(app, now) if 0 < len(app.streaks.suspects) <= MAX_AVOIDED else {}
        if avoided and not self._has_other_nodes(app, avoided.keys()):
            avoided = {}
        if avoided != app.avoided:
            self._recorder.record(NodesAvoided(app.id, avoided))

    def _choose(self, app: App, now: float) -> dict[str, float]:
        suspects, on_node = app.streaks.suspects, self._cluster.apps.on_node
        running_there = sum(task.app is app for node in suspects for task in on_node.get(node, {}).values())
        good = app.succeeded + len(app.running) - running_there
        bad = app.streaks.failures - sum(streak.count for streak in suspects.values())
        chance_of_failing = (bad + 1) / (bad + good + 2)
        avoided = {}
        for node, streak in suspects.items():
            if good and chance_of_failing**streak.count < _UNLIKELY:
                avoided[node] = streak.last + min(SECONDS_FOR_A_FAILURE * streak.count, LONGEST_AVOIDANCE)
                if self._has_done_better(app, streak, now):
                    note_doubt(self._recorder, node, app, streak, now)
            elif not (app.succeeded or bad) and len(suspects) < NODES_TRIED:
                # It has hardly been anywhere else, so it gives another node a moment to show what it can do.
                avoided[node] = streak.first + streak.longest + RETRY_PATIENCE
        return {node: until for node, until in avoided.items() if until > now}

    def _has_done_better(self, app: App, streak: Streak, now: float) -> bool:
        oldest = next((task for task in app.running.values() if task.start.node not in app.streaks.suspects), None)
        proof = max(_MUCH_LONGER * streak.longest, _LEAST_PROOF)
        return bool(app.succeeded or (oldest and now - oldest.start.time > proof))

    def _has_other_nodes(self, app: App, nodes: Iterable[str]) -> bool:
        if app.spec.reservation is None:
            work = for_scheduler(app.spec.work, self._cluster.config)
            return self._scheduler().check(barred_from(work, nodes), self._recorder.now) is None
        places = self._cluster.apps.all[app.spec.reservation].idle
        held = {self._cluster.allocations[each].node.name for each in places}
        return app.kind != "gang" and bool(held.difference(nodes))
