"""Random days of submitted arrays and gangs that keep their limits, with GPUs, two classes, windows and takeovers."""

from random import Random

import pytest

from rmbus.cluster.facts import Booked, Granted, Unbooked
from tests.support.farm import Farm

CONFIG = """
timing = {init_stability = 0, node_stability = 10000, heartbeat = "1h"}
classes = {normal = {default = true}, other = {weight = 300}}
"""
MINUTE = 60


class Day:
    def __init__(self, seed, preemptable):
        self.preemptable = preemptable
        self.random = random = Random(seed)
        self.farm = farm = Farm(CONFIG, nodes=0)
        for number in range(random.randint(2, 5)):
            farm.add_agent(f"n{number}", {"memory_mb": 8192, "cpu": random.choice([2, 4]), "gpu": 2 * (number == 0)})
        self.ends, self.apps, self.windows = {}, [], []
        self.promised = {}  # The start that each firm plan has been given.

    def submit(self):
        random = self.random
        resources = {"cpu": random.choice([1, 1, 2]), "gpu": int(random.random() < 0.2)}
        fields = {"tasks": random.randint(1, 6), "gang": random.random() < 0.5, "resources": resources}
        fields |= {"time_limit": random.choice([5, 20, 60, 200]) * MINUTE, "grace": 10}
        fields |= {"class": random.choice(["normal", "other"]), "preemptable": random.random() < self.preemptable}
        if fields["gang"] and random.random() < 0.5:
            fields["node_count"] = min(fields["tasks"], random.choice([2, 3]))
        reply = self.farm.ask("submit", sender=f"u{random.randrange(3)}", command=["true"], **fields)
        self.apps += [reply.id] if reply.ok else []

    def add_window(self):
        """It starts after all that runs has ended, and its nodes stay online, so only the scheduler keeps to it."""
        start = max([self.farm.now, *(each.expected_end for each in self.farm.cluster.allocations.values())]) + 600
        window = Booked(f"w{len(self.windows)}", start, start + 1800, {self.random.choice([*self.farm.nodes]): None})
        self.windows.append(window)
        self.farm.manager.recorder.record(window)
        self.promised.clear()

    def step(self, seconds):
        """Go on to the next event, but for no longer than this."""
        farm = self.farm
        closing = [each.end for each in farm.cluster.bookings.values()]
        seen = len(farm.journal)
        until = min(
            [farm.now + seconds, *self.ends.values(), *closing, max(farm.manager.scheduler.wake_at, farm.now + 1)]
        )
        farm.now = until
        for window in [each for each in farm.cluster.bookings.values() if each.end <= until]:
            farm.manager.recorder.record(Unbooked(window.id))
        for task, node in farm.running().items():
            if self.ends.get(task, until + 1) <= until:
                node.end(task, 0, "exited")
        farm.finish_stopping()
        farm.commit()
        farm.finish_stopping()
        self.check([fact for fact in farm.journal[seen:] if isinstance(fact, Granted)])

    def check(self, grants):
        farm, cluster = self.farm, self.farm.cluster
        for grant in grants:
            self.promised.pop(grant.work, None)
        self.ends = {task: self.ends.get(task) or self.choose_end(task) for task in farm.running()}
        for allocation in cluster.allocations.values():
            assert allocation.node.spec.capacity.holds(allocation.node.booked)
            for window in self.windows:
                if allocation.node.name in window.rooms and allocation.grant.time < window.end:
                    is_preemptable = allocation.work.spec.preemptable
                    assert (farm.now if is_preemptable else allocation.expected_end) <= window.start
        for app in cluster.apps.live():
            assert not (app.running and app.spec.work.ask.nodes) or len(app.shares) == app.spec.work.ask.nodes
        for key, start in self.promised.items():
            assert farm.now <= start, f"{key} was to start by {start}"
        for work in cluster.firm:
            start = cluster.firm[work].start
            assert start <= self.promised.get(work.key, start), f"the plan of {work.name} became later"
            self.promised[work.key] = start

    def choose_end(self, task_id):
        task = self.farm.cluster.apps.tasks[task_id]
        return task.start.time + round(task.app.spec.time_limit * self.random.choice([0.1, 0.5, 1]))

    def play(self):
        farm, random = self.farm, self.random
        for _ in range(40):
            seen, luck = len(farm.journal), random.random()
            if luck < 0.6:
                self.submit()
            elif luck < 0.66:
                farm.take_over(from_snapshot=luck < 0.63)
                seen = len(farm.journal)
            elif luck < 0.7:
                self.add_window()
            farm.commit()
            farm.deliver()
            self.check([fact for fact in farm.journal[seen:] if isinstance(fact, Granted)])
            self.step(random.choice([1, 10, 40]) * MINUTE)
        for _ in range(400):
            if farm.cluster.work:
                self.step(300 * MINUTE)
        assert {farm.app(app).status for app in self.apps} == {"succeeded"}


@pytest.mark.parametrize("seed", range(25))
def test_no_plan_is_delayed_no_window_is_entered_and_all_work_ends(seed):
    Day(seed, preemptable=0.1 * (seed % 2)).play()
