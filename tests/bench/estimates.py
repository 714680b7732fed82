"""Start estimates for a long line: `python -m tests.bench.estimates [NODES [JOBS [USERS]]]`."""

import random
import sys
import time

from rmbus.head.garbage import short_pauses
from rmbus.messages.codec import Decoded
from rmbus.messages.reports import NodeMetrics, WorkReport
from rmbus.messages.requests import Explain
from rmbus.sim.driver import OWNER, Simulation
from tests.bench.live import show


def crowded(nodes, jobs, users):
    rng, sim = random.Random(1), Simulation("classes.batch.preemptable = false")
    for n in range(nodes):
        sim.send(NodeMetrics(f"n{n}", {"memory_mb": 65_536, "cpu": 16}))
    for first in range(0, jobs, 5000):
        sizes = ({"memory_mb": 1024, "cpu": rng.choice([2, 4, 8, 16])} for _ in range(min(5000, jobs - first)))
        assert sim.report(
            WorkReport(f"j{n}", f"u{rng.randrange(users)}", size, time_limit=rng.randrange(600, 86_400, 600))
            for n, size in enumerate(sizes, first)
        ).ok
    sim.cycle()
    return sim


def measure(name, manager, ask):
    steps, step = [], ask
    while not steps or manager.has_news:
        started = time.thread_time()
        step()
        steps.append(time.thread_time() - started)
        step = lambda: manager.take_batch(0)  # noqa: E731
    show(f"{name}, in {len(steps)} steps, s", sum(steps), digits=2)
    show("  the longest step, ms", max(steps) * 1000, 100, digits=0)


@short_pauses()  # A head collects its garbage in this way too.
def main(nodes=1000, jobs=100_000, users=100):
    sim = crowded(nodes, jobs, users)
    manager, last = sim.manager, f"j{jobs - 1}"
    measure("A forecast of every job", manager, lambda: manager._estimates.refresh(sim.cluster.work[OWNER, last], 0))
    starts = manager.recorder.readings.outlook.starts.values()
    show("  jobs that are forecast on real nodes", sum(each.basis != "sums" for each in starts), digits=0)
    measure("explain", manager, lambda: manager.receive(Decoded(Explain(id=last)), "u1", None, 0, "ticket"))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
