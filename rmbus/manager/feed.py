"""Builds the state stream's deltas and full states."""

from collections.abc import Iterable, Mapping
from itertools import islice

from msgspec.structs import replace

from rmbus.cluster import facts
from rmbus.cluster.app_facts import AppEnded
from rmbus.cluster.cluster import REMEMBER_SECONDS, Cluster, Fact
from rmbus.cluster.facts import WorkKey
from rmbus.cluster.model import Node, Work
from rmbus.manager.entries import News, all_of, ended_entry, live_entry, node_entry, removed_entry
from rmbus.manager.readings import Readings
from rmbus.manager.window_views import WindowViews
from rmbus.messages.events import NodeEntry, OrchestratorEntry, Reason, State, WorkEntry
from rmbus.messages.fields import moment
from rmbus.scheduler import Outlook

ENTRIES_IN_A_SLICE = 2000  # Of a full state: nodes, work and allocations.


class Feed:
    def __init__(self, cluster: Cluster, readings: Readings, term: int) -> None:
        self._cluster = cluster
        self._readings = readings
        self._term = term
        self.seq = 0
        self._full: _FullState | None = None
        self._work: dict[WorkKey, News] = {}
        self._ended: dict[WorkKey, facts.WorkEnded] = {}
        self.changed_apps: dict[str, None] = {}
        self._nodes: dict[str, Node | None] = {}  # A node is kept here only once it has been removed.
        self._orchestrators: dict[str, None] = {}
        self.windows = WindowViews(cluster)
        self.node_changes = 0
        self.node_changed_at: dict[str, int] = {}  # In order.

    @property
    def has_news(self) -> bool:
        return bool(self._work or self._nodes or self._orchestrators or self.windows.changed)

    def note(self, fact: Fact) -> None:
        """Call this before the fact is applied."""
        match fact:
            case facts.Granted():
                self.note_work(fact.work).granted.append(fact)
            case facts.Released():
                self.note_work(self._cluster.allocations[fact.id].work.key).released.append(fact)
            case facts.Resized():
                grant = self._cluster.allocations[fact.id].grant
                self.note_work(grant.work).granted.append(replace(grant, size=fact.size))
            case facts.Evicted():
                self.note_work(self._cluster.allocations[fact.id].work.key).evicted.append(fact)
            case facts.WorkDescribed():
                self.note_work(fact.work)
                self.note_app(fact.spec.app)
            case facts.WorkEnded():
                self.note_work(fact.work)
                self._ended[fact.work] = fact
            case AppEnded():
                self.note_app(fact.id)
            case facts.NodeRemoved():
                self.note_node(fact.node)
                self._nodes[fact.node] = self._cluster.nodes[fact.node]
            case (
                facts.NodeDescribed()
                | facts.NodeLost()
                | facts.NodeVaried()
                | facts.NodeQuarantined()
                | facts.NodeReadmitted()
            ):
                self.note_node(fact.node)
            case facts.OrchestratorHeard() | facts.OrchestratorDropped():
                self.note_orchestrator(fact.name)
            case facts.Booked() | facts.Unbooked():
                self.windows.note(fact)

    def note_work(self, key: WorkKey) -> News:
        news = self._work.get(key)
        if news is None:
            news = self._work[key] = News([], [], [])
        return news

    def note_app(self, app_id: str | None) -> None:
        if app_id:
            self.changed_apps[app_id] = None

    @property
    def has_node_news(self) -> bool:
        return bool(self._nodes)

    def note_node(self, name: str) -> None:
        self._nodes[name] = None
        self.node_changes += 1
        self.node_changed_at.pop(name, None)
        self.node_changed_at[name] = self.node_changes

    def note_orchestrator(self, name: str) -> None:
        self._orchestrators[name] = None

    def delta(self, reasons: Mapping[Work, Reason], now: float) -> State:
        cluster = self._cluster
        work = [
            live_entry(cluster, cluster.work[key], news, reasons, self._readings.outlook)
            if key in cluster.work
            else ended_entry(cluster, self._ended[key], news)
            for key, news in self._work.items()
        ]
        nodes = [removed_entry(gone) if gone else node_entry(cluster.nodes[name]) for name, gone in self._nodes.items()]
        state = self._state(now, work, nodes, self._orchestrators, full=False)
        if self._full:
            self._full.apply(state)
        self.changed_apps = {}
        self._work, self._ended, self._nodes, self._orchestrators = {}, {}, {}, {}
        return state

    @property
    def is_building_full_state(self) -> bool:
        return self._full is not None

    def begin_full_state(self) -> None:
        self._full = self._full or _FullState(self._cluster)

    def continue_full_state(self, reasons: Mapping[Work, Reason], now: float) -> State | None:
        """Builds a slice, and returns the state if that was the last. Take the delta first, if there is news."""
        full = self._full
        if full is None or not full.build_slice(reasons, self._readings.outlook, now):
            return None
        self._full = None
        work, nodes = list(filter(None, full.work.values())), list(filter(None, full.nodes.values()))
        return self._state(now, work, nodes, self._cluster.orchestrators, full=True)

    def _state(
        self, now: float, work: list[WorkEntry], nodes: list[NodeEntry], orchestrators: Iterable[str], *, full: bool
    ) -> State:
        self.seq += 1
        return State(
            term=self._term,
            seq=self.seq,
            previous=self.seq - 1,
            time=moment(now),
            full=full,
            part=1,
            parts=1,
            work=work,
            nodes=nodes,
            orchestrators=[self._orchestrator_entry(name) for name in orchestrators],
            windows=self.windows.all() if full else self.windows.take_changes(),
        )

    def _orchestrator_entry(self, name: str) -> OrchestratorEntry:
        if heard := self._cluster.orchestrators.get(name):
            return OrchestratorEntry(name, heard.run, heard.seq, heard.need_full, self._readings.contacts[name].silent)
        return OrchestratorEntry(name, 0, 0, need_full=True, silent=False, dropped=True)


class _FullState:
    """A full state that is being built. Its entries follow the deltas, so all are up to date when the last is built.

    An entry is None until its turn comes.
    """

    def __init__(self, cluster: Cluster) -> None:
        self.work: dict[WorkKey, WorkEntry | None] = dict.fromkeys(cluster.work) | dict.fromkeys(cluster.ended)
        self.nodes: dict[str, NodeEntry | None] = dict.fromkeys(cluster.nodes)
        self._cluster = cluster
        self._work_left, self._nodes_left = iter(list(self.work)), iter(list(self.nodes))

    def build_slice(self, reasons: Mapping[Work, Reason], outlook: Outlook, now: float) -> bool:
        """Returns whether the state is whole."""
        cluster, effort_left = self._cluster, ENTRIES_IN_A_SLICE
        for name in islice(self._nodes_left, effort_left):
            effort_left -= 1
            if node := cluster.nodes.get(name):
                self.nodes[name] = node_entry(node)
        while effort_left > 0:
            if (key := next(self._work_left, None)) is None:
                return True
            effort_left -= 1
            if work := cluster.work.get(key):
                self.work[key] = live_entry(cluster, work, all_of(work), reasons, outlook)
                effort_left -= len(work.allocations)
            elif (ended := cluster.ended.get(key)) and ended.time > now - REMEMBER_SECONDS:
                self.work[key] = ended_entry(cluster, ended, News([], [], []))
            else:
                del self.work[key]
        return False

    def apply(self, delta: State) -> None:
        self.nodes.update((node.name, None if node.removed else node) for node in delta.nodes)
        for news in delta.work:
            key = news.owner, news.id
            if before := self.work.get(key, replace(news, granted=[], evicting=[])):
                ended = {each.id for each in news.ended}
                granted = {each.id: each for each in (*before.granted, *news.granted) if each.id not in ended}
                evicting = [each for each in (*before.evicting, *news.evicting) if each.id not in ended]
                self.work[key] = replace(news, granted=list(granted.values()), evicting=evicting, ended=[])
