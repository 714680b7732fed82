"""What dependencies cost the master's core, at two sizes. A cost in proportion to the size gives a ratio of 1."""

import gc
import time

from rmbus.messages import codec, names
from rmbus.messages.apps import Submit
from rmbus.messages.dependencies import After, Dependencies
from tests.bench.live import show
from tests.support.farm import Farm

SMALL, LARGE = 1000, 10_000
MOST_RATIO = 1.5


class TimedFarm(Farm):
    """It counts the processor time of the manager's calls, and leaves out the pretend agents and followers."""

    spent = longest = 0

    def take_over(self, **options):
        super().take_over(**options)
        for name in ("receive", "plan", "take_batch"):
            setattr(self.manager, name, self._timed(getattr(self.manager, name)))

    def _timed(self, call):
        def timed(*arguments, **options):
            started = time.process_time()
            result = call(*arguments, **options)
            seconds = time.process_time() - started
            self.spent, self.longest = self.spent + seconds, max(self.longest, seconds)
            return result

        return timed

    def commit(self, **options):
        """As in a head, a batch is taken after each step."""
        while self.manager.is_due(self.now):
            self.manager.plan(self.now)
            self.orders += self.manager.take_batch(self.now).orders
        batch = self.manager.take_batch(self.now)
        self.orders += batch.orders
        return batch

    def add(self, *after, until="success", **fields):
        request = Submit(["true"], dependencies=Dependencies([After(each, until) for each in after]), **fields)
        return self.receive(names.APPS, codec.encode(request), "alice", None, None).id

    def run_all(self, exit_code=0):
        self.deliver()
        while running := self.running():
            self.end(*next(iter(running)).split(".", 1), exit_code)
        assert not self.cluster.work


def chain(farm, size, exit_code=0):
    first = last = farm.add(hold=True)
    for _ in range(size - 1):
        last = farm.add(last)
    farm.change("release", id=first)
    farm.run_all(exit_code)
    return last


def fan_in(farm, size):
    gate = farm.add(hold=True)
    last = farm.add(*(farm.add(gate) for _ in range(size)))
    farm.change("release", id=gate)
    farm.run_all()
    return last


def same_task(farm, size):
    last = farm.add(farm.add(tasks=size, parallel=2), until="same_task", tasks=size)
    farm.run_all()
    return last


SHAPES = {
    "A chain": (chain, "succeeded"),
    "A chain that its first job's failure cancels": (lambda farm, size: chain(farm, size, 1), "cancelled"),
    "One job after all the others": (fan_in, "succeeded"),
    "An array after the same tasks": (same_task, "succeeded"),
}


def main():
    gc.disable()  # A head keeps the collector from walking the cluster.
    for name, (shape, status) in SHAPES.items():
        costs = {}
        for size in (SMALL, LARGE):
            farm = TimedFarm()
            assert farm.app(shape(farm, size)).status == status
            costs[size] = farm.spent / size
        show(f"{name}: ms for each of {LARGE:,}", costs[LARGE] * 1000, digits=2)
        show(f"  divided by that for each of {SMALL:,}", costs[LARGE] / costs[SMALL], MOST_RATIO, digits=2)
        show("  the longest step, ms", farm.longest * 1000, 100, digits=0)
        gc.collect()
