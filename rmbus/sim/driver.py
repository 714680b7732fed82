"""The virtual-clock driver: a manager, with an obedient orchestrator and nodes that never fail."""

import time
from collections.abc import Iterable

from msgspec.structs import replace

from rmbus.cluster.cluster import Cluster
from rmbus.cluster.facts import Configured, Opened
from rmbus.manager.manager import Manager
from rmbus.messages import names
from rmbus.messages.codec import Decoded
from rmbus.messages.events import WorkEntry
from rmbus.messages.fields import AllocationState, Message
from rmbus.messages.replies import Refused, Reply
from rmbus.messages.reports import AllocationReport, OrchestratorState, WorkReport

USER = "simulator"
OWNER = "sim"
_MAX_CYCLES = 1000


class NoHost:
    """A simulated master has no file and no backups."""

    def read_config_file(self) -> str:
        raise Refused("invalid", "a simulation has no configuration file; send the text")

    def begin_switch(self, to: str | None) -> str:
        raise Refused("unavailable", "a simulation has no backup head")


class Simulation:
    def __init__(self, config_text: str = "") -> None:
        self.cluster = Cluster()
        self.cluster.apply(Configured(config_text))
        self.cluster.apply(Opened())
        self.manager = Manager(self.cluster, 1, USER, NoHost())
        self.now = 0.0
        self.evictions = 0
        self.plan_seconds = 0.0
        self._entries: dict[str, WorkReport] = {}
        self._seq = 0

    def send(self, message: Message) -> Reply:
        return self.manager.handle(Decoded(message), USER, None, self.now)

    def report(self, work: Iterable[WorkReport] = (), finished: Iterable[str] = ()) -> Reply:
        """Submit, change or finish work."""
        entries, gone = list(work), list(finished)
        self._entries.update((entry.id, entry) for entry in entries)
        for work_id in gone:
            self._entries.pop(work_id, None)
        self._seq += 1
        return self.send(OrchestratorState(OWNER, self._seq, full=self._seq == 1, work=entries, finished=gone))

    def cycle(self) -> list[WorkEntry]:
        """Plan until nothing is left to decide at this moment. Returns the entries of the delta."""
        self.manager.hear_probe(names.ADMIN, self.now)
        while self.manager.scheduler.is_due(self.now):
            started = time.perf_counter()
            self.manager.plan(self.now)
            self.plan_seconds += time.perf_counter() - started
        entries = [entry for state in self.manager.take_batch(self.now).states for entry in state.work]
        self.evictions += sum(len(entry.evicting) for entry in entries)
        return entries

    def obey(self, entries: list[WorkEntry], *, reports_starts: bool = True) -> bool:
        """End what was evicted and start what was granted. Returns whether there was any of either."""
        reports = []
        for entry in entries:
            states: dict[str, AllocationState] = {grant.id: "running" for grant in entry.granted if reports_starts}
            states.update((eviction.id, "ended") for eviction in entry.evicting)
            if states and entry.id in self._entries:
                allocations = [AllocationReport(*item) for item in states.items()]
                reports.append(replace(self._entries[entry.id], allocations=allocations))
        if reports:
            self.report(reports)
        return bool(reports)

    def settle(self, step: float = 0.1) -> bool:
        """Run cycles `step` seconds apart until one changes nothing. Returns False if none does."""
        for _ in range(_MAX_CYCLES):
            self.now += step
            if not self.obey(self.cycle()):
                return True
        return False
