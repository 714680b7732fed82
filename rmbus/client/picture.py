"""The cluster as the state stream shows it."""

from dataclasses import dataclass, field

from rmbus.messages.events import Eviction, Grant, NodeEntry, OrchestratorEntry, Reason, State, Window, WorkEntry
from rmbus.messages.fields import WorkStatus
from rmbus.messages.parts import join_parts


@dataclass(slots=True)
class WorkPicture:
    """`allocations` includes those under eviction."""

    owner: str
    id: str
    user: str = ""
    class_name: str = ""
    status: WorkStatus = "waiting"
    wanted: int = 0
    held: int = 0
    reason: Reason | None = None
    allocations: dict[str, Grant] = field(default_factory=dict)
    evicting: dict[str, Eviction] = field(default_factory=dict)


class Picture:
    """Feed it each message of `rmbus.state`. It is right while `in_step`, and as it last was otherwise."""

    def __init__(self) -> None:
        self.term = self.seq = 0
        self.in_step = False
        self.work: dict[tuple[str, str], WorkPicture] = {}
        self.nodes: dict[str, NodeEntry] = {}
        self.orchestrators: dict[str, OrchestratorEntry] = {}
        self.windows: dict[str, Window] = {}
        self._parts: list[State] = []

    def apply(self, message: State) -> State | None:
        """Returns the whole state, if this message completed one that applies."""
        if message.term < self.term or (message.term == self.term and message.seq <= self.seq):
            return None
        state = self._join(message)
        if state is None:
            return None
        if state.full:
            self.work, self.nodes, self.orchestrators, self.windows = {}, {}, {}, {}
        elif not self.in_step or (state.term, state.previous) != (self.term, self.seq):
            self.in_step = False
            return None
        self.term, self.seq, self.in_step = state.term, state.seq, True
        for node in state.nodes:
            self.nodes[node.name] = node
            if node.removed:
                del self.nodes[node.name]
        for entry in state.work:
            self._apply_work(entry)
        for orchestrator in state.orchestrators:
            self.orchestrators[orchestrator.name] = orchestrator
            if orchestrator.dropped:
                del self.orchestrators[orchestrator.name]
        for window in state.windows:
            self.windows[window.id] = window
            if window.removed:
                del self.windows[window.id]
        return state

    def _join(self, message: State) -> State | None:
        first = self._parts[0] if self._parts else message
        if message.term < first.term:
            return None
        if (first.term, first.seq) != (message.term, message.seq) or message.part == 1:
            self._parts = []
        if message.part == len(self._parts) + 1:
            self._parts.append(message)
        if len(self._parts) < message.parts:
            return None
        parts, self._parts = self._parts, []
        return join_parts(parts)

    def _apply_work(self, entry: WorkEntry) -> None:
        key = entry.owner, entry.id
        work = self.work.get(key) or self.work.setdefault(key, WorkPicture(*key))
        work.user, work.class_name, work.status = entry.user, entry.class_name, entry.status
        work.wanted, work.held, work.reason = entry.wanted, entry.held, entry.reason
        work.allocations.update((grant.id, grant) for grant in entry.granted)
        work.evicting.update((eviction.id, eviction) for eviction in entry.evicting)
        for ending in entry.ended:
            work.allocations.pop(ending.id, None)
            work.evicting.pop(ending.id, None)
