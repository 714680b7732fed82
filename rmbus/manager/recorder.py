"""The one way that a master changes the cluster."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from rmbus.cluster import app_facts, facts, masters
from rmbus.cluster.apps import App, Task
from rmbus.cluster.cluster import Cluster, Fact
from rmbus.cluster.ledger import HistoryBegun
from rmbus.cluster.model import Allocation, Work
from rmbus.cluster.records import Ending
from rmbus.cluster.snapshot import Snapshot
from rmbus.cluster.wait_facts import WaitFact
from rmbus.manager.due import Due
from rmbus.manager.feed import Feed
from rmbus.manager.readings import Readings
from rmbus.messages.events import Reason
from rmbus.messages.orders import LogOrder

_INTERNAL_ERROR = Reason("internal_error", "rmbus failed while it handled this work. The master's log has the details.")
_ARRIVALS = app_facts.AppDescribed, app_facts.AppReopened
_STEPS_WOKEN = 16
_OF_ALLOCATIONS = facts.Granted, facts.Evicted, facts.Released, facts.Resized, masters.GrowthAsked


class Notice(NamedTuple):
    """A system event, less what only the head knows."""

    event: str
    node: str | None = None
    user: str | None = None
    request: str | None = None
    ok: bool | None = None
    error: str | None = None
    message: str | None = None


class Recorder:
    """Applies facts at once, and keeps them and their notices until they are taken for the journal."""

    def __init__(self, cluster: Cluster, term: int) -> None:
        self.cluster = cluster
        self.readings = Readings()
        self.feed = Feed(cluster, self.readings, term)
        self.snapshot: Snapshot | None = None  # Set while one is being read out.
        self.now = 0.0
        self.keeps_history = False  # Only a head that sends the records turns this on.
        self._term = term
        self.facts: list[Fact] = []
        self.notices: list[Notice] = []
        self.orders: list[LogOrder] = []
        self.touched_apps: OrderedDict[App, None] = OrderedDict()  # Those that may have a next step to take.
        self.due = Due(cluster.apps)
        self.touched_nodes: dict[str, None] = {}  # Those that are due a new order.
        self.evictions_to_obey: dict[App, dict[str, None]] = {}
        self.errors: list[tuple[str, Exception]] = []  # Each with its app's id, until the head has logged it.

    def record(self, fact: Fact) -> None:
        self.cluster.check(fact)
        if self.keeps_history and self.cluster.ledger.term != self._term and isinstance(fact, Ending):
            self.record(HistoryBegun(self._term))
        app = self._note_consequences(fact) if self.cluster.apps.live_by_user else None
        if app and isinstance(fact, facts.Evicted):
            self.evictions_to_obey.setdefault(app, {})[fact.id] = None
            is_container = app.master and fact.id in app.master.containers
            fact = replace(
                fact,
                deadline=fact.time
                + (self.cluster.config.masters.preemption_notice if is_container else app.spec.grace),
            )
        self.feed.note(fact)
        self.due.note(fact)
        if self.snapshot:
            self.snapshot.preserve(fact)
        self.cluster.apply(fact)
        self.facts.append(fact)
        if app := app or (self.cluster.apps.all[fact.id] if isinstance(fact, _ARRIVALS) else None):
            self.touch_app(app)
            self.feed.note_app(app.id)
            if not isinstance(fact, _OF_ALLOCATIONS):
                self.feed.note_work(app.key)

    def touch_app(self, app: App) -> None:
        self.touched_apps[app] = None

    def touch_waiting_steps(self, host: str) -> None:
        """Only the first few, as a script may have a thousand. Each that starts wakes more, and all have alarms."""
        waiting = (each for each in self.cluster.apps.steps_of[host] if each.started is None)
        self.touched_apps.update(dict.fromkeys(islice(waiting, _STEPS_WOKEN)))

    def note_vacancy(self, place: Allocation) -> None:
        """A task has left this place, of a reservation or of a script's room."""
        if reservation := self.cluster.app_of(place.work):
            self.touch_app(reservation)
            if place.eviction:
                self.evictions_to_obey.setdefault(reservation, {})[place.grant.id] = None

    @contextmanager
    def containing_errors(self, app: App) -> Iterator[None]:
        """An exception fails this app alone. If it ended the term, each new master would meet the app and fall too."""
        try:
            yield
        except Exception as error:
            self.errors.append((app.id, error))
            if app.state == "active":
                self.record(app_facts.AppDecided(app.id, app_facts.Verdict("failed", _INTERNAL_ERROR)))
            else:
                self.touched_apps.pop(app, None)  # Trying again at once would only fail again.

    def release(
        self, allocations: Iterable[Allocation], cause: str, exit_code: int | None = None, note: str | None = None
    ) -> None:
        for allocation in list(allocations):
            self.readings.investments.pop(allocation.grant.id, None)
            self.record(facts.Released(allocation.grant.id, cause, self.now, exit_code, note))

    def evict(self, allocations: Iterable[Allocation], cause: str, now: float) -> None:
        """A gang is evicted whole."""
        deadline = now + self.cluster.config.timing.eviction_timeout
        for allocation in list(allocations):
            work = allocation.work
            if not allocation.eviction:
                for each in work.allocations.values() if work.spec.ask.gang else (allocation,):
                    if not each.eviction:
                        self.record(facts.Evicted(each.grant.id, cause, now, deadline))

    def finish(self, work: Work, cause: str, now: float) -> None:
        self.release(work.allocations.values(), cause)
        self.readings.listed_live.pop(work.key, None)
        self.record(facts.WorkEnded(work.key, work.spec.user, work.spec.class_name, "finished", now))

    def _touch_nodes_of(self, app: App) -> None:
        self.touched_nodes.update((task.start.node, None) for task in app.running.values())

    def _touch_steps_around(self, task: Task) -> None:
        """A task's steps end with it. And when a step's task ends, a step that waits for room may start."""
        self.touched_apps.update(self.cluster.apps.steps_of.get(task.id, {}))
        if step := task.app.spec.step:
            self.touch_waiting_steps(step.host)

    def _note_consequences(self, fact: Fact) -> App | None:
        """Note the nodes and apps that a fact is about to affect. Returns the app that it is about."""
        cluster = self.cluster
        match fact:
            case facts.Granted():
                return cluster.app_of(cluster.work[fact.work])
            case facts.Evicted() | facts.Released():
                return cluster.app_of(cluster.allocations[fact.id].work)
            case facts.Resized():
                allocation = cluster.allocations[fact.id]
                self.touched_nodes[allocation.node.name] = None
                return cluster.app_of(allocation.work)
            case masters.Registered() | masters.GrowthAsked():
                return cluster.apps.all[fact.app]
            case app_facts.Signalled():
                self._touch_nodes_of(cluster.apps.all[fact.id])
            case app_facts.AppDescribed() if app := cluster.apps.all.get(fact.id):
                if fact.spec.time_limit != app.spec.time_limit:
                    for each in (app, *app.guests):  # Steps are warned by their job's limit.
                        self._touch_nodes_of(each)
                        self.touch_app(each)
            case app_facts.TaskStarted():
                self.touched_nodes[fact.node] = None
                return cluster.apps.all[fact.app]
            case app_facts.TaskStopping() | app_facts.TaskEnded():
                task = cluster.apps.tasks[fact.task]
                self.touched_nodes[task.start.node] = None
                self._touch_steps_around(task)
                return task.app
            case app_facts.AppDecided() | app_facts.GangRequeued() | app_facts.NodesAvoided():
                return cluster.apps.all[fact.id]
            case app_facts.TasksCancelled() | app_facts.TasksRerun():
                return cluster.apps.all[fact.id]
            case _ if isinstance(fact, WaitFact) and cluster.apps.all[fact.id].ended is None:
                return cluster.apps.all[fact.id]
            case facts.NodeDescribed() if fact.node not in cluster.nodes:
                for each in cluster.apps.with_masters:  # It may be a host that one wants, or in a rack that one names.
                    self.touch_app(each)
            case facts.NodeDescribed() | facts.NodeVaried() | facts.NodeReadmitted():
                for allocation in cluster.nodes[fact.node].allocations.values():
                    if app := cluster.app_of(allocation.work):
                        self.touch_app(app)
        return None
