"""Heads, a stream and users on one virtual clock."""

from random import Random

from rmbus.journal.master import SnapshotPolicy
from tests.faults.head import Head
from tests.faults.judge import Judge
from tests.faults.stream import Stream, Wire
from tests.faults.users import Users

STEP = 0.25


class World:
    def __init__(self, names="", seed=0, snapshots=None):
        self.random = Random(seed)
        self.now = 1_800_000_000.0
        self.config = "[timing]\ninit_stability = 0\n"
        self.snapshots = snapshots or SnapshotPolicy()
        self.stream = Stream()
        self.wire = Wire(self.stream, self.random)
        self.judge = Judge(self.stream)
        self.users = Users(self.random, self.judge)
        self.heads = [Head(name, self) for name in names]

    @property
    def masters(self):
        return [head for head in self.heads if head.master]

    def add_head(self, name):
        self.heads.append(Head(name, self))
        return self.heads[-1]

    def step(self, order=None):
        self.now += STEP
        self.wire.deliver(self.now)
        for head in order or self.heads:
            head.step()

    def run(self, seconds):
        for _ in range(round(seconds / STEP)):
            self.step()

    def run_until(self, condition, seconds):
        """Returns whether it came true in time."""
        for _ in range(round(seconds / STEP)):
            if condition():
                return True
            self.step()
        return bool(condition())
