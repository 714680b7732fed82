"""Heads, a journal and nodes that run tasks, on one virtual clock."""

from random import Random

from rmbus.journal.master import SnapshotPolicy
from tests.faults.attempts import AttemptChecker
from tests.faults.committed import CommittedFacts
from tests.faults.judge import MasterJudge
from tests.faults.tasks.machine import HEARTBEAT_SECONDS, Machine
from tests.faults.tasks.network import Network
from tests.faults.world import World

_CONFIG = """
[timing]
init_stability = 0
heartbeat = "{heartbeat}s"
node_stability = 4
lost_grace = "{lost_grace}s"
[classes.normal]
default = true
[classes.urgent]
priority = 1
"""
_PATIENCE = 4 * HEARTBEAT_SECONDS


class TaskWorld(World):
    def __init__(self, seed):
        random = Random(seed)
        super().__init__("ab"[: random.randint(1, 2)], random.random(), SnapshotPolicy(random.choice((40, 9000))))
        self.config = _CONFIG.format(heartbeat=HEARTBEAT_SECONDS, lost_grace=random.choice((1, 4, 20)))
        self.judge = MasterJudge()
        self.network = self.users = Network(self, Random(random.random()))
        self.checker = AttemptChecker(_PATIENCE)
        self.executions, self.machines, self.submitted, self.facts = [], [], [], []
        self.names = [f"n{number}" for number in range(random.choice((1, 2, 3, 4, 6)))]
        for name in self.names:
            self.add_machine(name, Random(random.random()), is_first_release=random.random() < 0.25)
        self._committed, self._entries_read = CommittedFacts(self._see_fact), 0

    def add_machine(self, name, random, **options):
        self.machines.append(Machine(self, name, random, **options))

    def step(self, order=None):
        super().step(order)
        self.network.deliver()
        has_master = any(self.now >= max(each.frozen_until, each.stalled_until) for each in self.masters)
        for machine in self.machines:
            if self.executions and not has_master:
                machine.note_outage()
            machine.step()
        for entry in self.stream.entries[self._entries_read :]:
            self._committed.read(entry.body)
        self._entries_read = len(self.stream.entries)

    def _see_fact(self, fact):
        self.facts.append((self.now, fact))
        self.checker.see_fact(fact)
