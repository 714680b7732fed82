"""A cycle's cost follows what changed. These tests count steps, since time is not repeatable."""

import math
import sys

import pytest

from rmbus.messages.reports import NodeMetrics
from rmbus.scheduler.preempt import preemption
from rmbus.sim.driver import Simulation
from tests.bench import scale, users
from tests.scheduler.rig import Rig, job

pytestmark = pytest.mark.usefixtures("unvalidated")


def calls_of(action):
    calls = []
    sys.setprofile(lambda *_: calls.append(None))
    try:
        assert action()
    finally:
        sys.setprofile(None)
    return len(calls)


def calls_to_settle(simulation, submitted=(), finished=()):
    simulation.report(submitted, finished)
    return calls_of(simulation.settle)


def test_a_free_slot_costs_the_same_with_any_number_of_users_waiting():
    def calls(count):
        farm = users.full_cluster(count)
        return calls_of(lambda: [users.end_one_task(farm) for _ in range(10)])

    assert calls(100) < 1.5 * calls(10)


def test_a_cold_fill_grows_with_the_cluster_and_one_more_job_does_not():
    def calls(nodes):
        simulation = scale.empty_cluster(nodes)
        return [calls_to_settle(simulation, *phase) for phase in scale.phases(nodes)]

    (small_fill, small_idle, _, small_job), (large_fill, large_idle, _, large_job) = calls(200), calls(1000)
    assert large_fill < 6 * small_fill
    assert large_idle == small_idle
    assert large_job < 2 * small_job


def test_the_end_of_one_job_does_not_go_through_the_whole_queue_of_a_user_at_a_cap():
    def calls(queued):
        simulation = Simulation('users.ann.cap = {memory = "2GB"}')
        simulation.send(NodeMetrics("n1", {"memory_mb": 8192}))
        calls_to_settle(simulation, [job(f"j{n}", user="ann") for n in range(queued)])
        return calls_to_settle(simulation, finished=["j0"])

    assert calls(500) < 2 * calls(5)


@pytest.mark.parametrize("config", ["", 'classes.normal.min_run_time = "1h"'])
def test_finding_that_a_gang_cannot_be_taken_does_not_cost_the_square_of_its_size(config):
    def calls(members):
        simulation = Simulation(config)
        for number in range(members):
            simulation.send(NodeMetrics(f"n{number}", {"memory_mb": 1024}))
        calls_to_settle(simulation, [job("gang", members, user="ann", gang=True)])
        return calls_to_settle(simulation, [job("new")])

    assert calls(200) < 12 * calls(20)


def test_one_cycle_places_only_a_slice_of_a_flood():
    rig = Rig(n1=10_000)
    rig.submit(job("a", 10_000))
    rig.manager.plan(rig.now)
    assert 0 < rig.held["a"] < 10_000 and rig.manager.scheduler.is_due(rig.now)


def test_lines_whose_searches_fail_do_not_keep_waking_each_other(monkeypatch):
    monkeypatch.setattr(preemption, "_LONG_SEARCH", 0)
    rig = Rig('classes.normal.default = true\nclasses.fixed.policy = "fixed_share"', n1=8)
    rig.run(job("a", 4), job("fixed", 4, cls="fixed"))
    rig.run(job("x", 1, 6), job("y", 1, 7))
    rig.run(job("a", 5))
    for _ in range(3):
        rig.wait(1000)
    assert rig.manager.scheduler.wake_at == math.inf
