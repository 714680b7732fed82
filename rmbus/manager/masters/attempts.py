"""A master's life: its attempts, and the deadlines on it and on its containers."""

import math
from collections.abc import Iterable

from rmbus.cluster.apps import App
from rmbus.cluster.masters import AttemptOpened, MasterState
from rmbus.config.units import show_duration
from rmbus.manager.apps.endings import decide, stop_tasks
from rmbus.manager.masters.demands import Demands
from rmbus.manager.recorder import Recorder
from rmbus.messages.events import Reason

_EXIT_SECONDS = 10  # For a master that has finished to exit by itself.


def give_up(recorder: Recorder, allocation_ids: Iterable[str], cause: str, now: float) -> None:
    """Release containers: at once if nothing runs in them, and else once it has stopped."""
    cluster = recorder.cluster
    for allocation_id in list(allocation_ids):
        if tasks := cluster.apps.in_allocation.get(allocation_id):
            stop_tasks(recorder, tasks.values(), cause, now)
        elif allocation := cluster.allocations.get(allocation_id):
            recorder.release([allocation], cause)


class Attempts:
    def __init__(self, recorder: Recorder) -> None:
        self.demands = Demands(recorder)
        self._recorder = recorder
        self._cluster = recorder.cluster
        self._heard: dict[App, float] = {}
        self._since: dict[App, float] = {}  # No deadline is older than this term's first sight of the app.

    def hear(self, app: App, now: float) -> None:
        self._heard[app] = now

    def forget(self, app: App) -> None:
        self._heard.pop(app, None)
        self._since.pop(app, None)

    def open_next(self, app: App, master: MasterState, now: float) -> None:
        """Begin a new attempt if the last has ended, and make containers of what has been granted."""
        turn = app.turns.get(0)
        if turn and turn.attempt > master.attempt:
            self._recorder.record(AttemptOpened(app.id, turn.attempt))
            give_up(
                self._recorder,
                master.undelivered if master.keeps_allocations else master.containers,
                "attempt_ended",
                now,
            )
        self.demands.take_grants(app, master)

    def advance(self, app: App, master: MasterState, now: float) -> float:
        """Returns when it must be looked at again."""
        self._since.setdefault(app, now)
        if app.verdict:
            give_up(self._recorder, master.containers, "finished", now)
        due = min(self._watch_silence(app, master, now), self._watch_containers(app, master, now))
        self.demands.ask(app, master, now)
        return due

    def _watch_silence(self, app: App, master: MasterState, now: float) -> float:
        """A command that never registers is a plain job, and may be silent for as long as it likes."""
        own = app.running.get(0)
        if not ((master.registered and own and not own.stopping) or (app.is_unmanaged and not app.verdict)):
            return math.inf
        patience = _EXIT_SECONDS if master.finished else self._cluster.config.masters.silence
        if (due := self._heard.get(app, self._since[app]) + patience) > now:
            return due
        if own:
            stop_tasks(self._recorder, [own], "finished" if master.finished else "silent", now)
        else:
            decide(
                self._recorder, app, "failed", Reason("silent", f"Its master was silent for {show_duration(patience)}.")
            )
        return math.inf

    def _watch_containers(self, app: App, master: MasterState, now: float) -> float:
        cluster, deadlines = self._cluster, {}
        limit = cluster.config.masters.launch_within
        for allocation_id, container in master.containers.items():
            if container.number not in app.running:
                granted = max(cluster.allocations[allocation_id].grant.time, self._since[app])
                deadlines[allocation_id] = granted + limit, "expired"
                if granted + limit > now:
                    break  # They are in order of age.
        for allocation_id in app.evicting.keys() & master.containers.keys():
            if eviction := cluster.allocations[allocation_id].eviction:
                # A master is told before the kill, unless it never knew of the allocation.
                deadlines[allocation_id] = now if allocation_id in master.undelivered else eviction.deadline, "evicted"
        for allocation_id, (deadline, cause) in deadlines.items():
            if deadline <= now:
                give_up(self._recorder, [allocation_id], cause, now)
        return min((deadline for deadline, _ in deadlines.values() if deadline > now), default=math.inf)
