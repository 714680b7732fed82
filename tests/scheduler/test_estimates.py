"""Start estimates, the figures of the order, and the limit that would let a job start now."""

import random

import pytest
from msgspec.structs import replace

from rmbus.cluster.facts import Booked
from rmbus.manager import estimates
from rmbus.messages.codec import Decoded
from rmbus.messages.requests import Explain, QueryTimeline
from rmbus.scheduler.forecast import forecast
from tests.scheduler.rig import Rig, job
from tests.support.farm import Farm

BATCH = "classes.batch.preemptable = false\n"


def start_of(rig, work):
    return pytest.approx(rig.explain(work).estimate.start.timestamp(), abs=2)


def blocked():
    """Half of a node is idle for a wide job until 1,000 s."""
    rig = Rig(BATCH, n1=8)
    rig.run(job("first", 1, 4, time_limit=1000))
    rig.run(job("wide", 1, 8, time_limit=100))
    return rig


def test_each_job_is_told_a_start_behind_those_ahead_of_it():
    rig = blocked()
    rig.run(job("long", 1, 4, time_limit=5000), job("longer", 1, 8, time_limit=9000))
    assert [rig.explain(name).estimate.basis for name in ("wide", "long", "longer")] == ["plan", "order", "order"]
    assert [start_of(rig, name) for name in ("wide", "long", "longer")] == [1000, 1100, 6100]
    assert rig.explain("first").estimate is None
    assert rig.manager.scheduler.idle_for_plans()["default"].memory_mb == 4096


def test_work_that_is_not_submitted_gets_an_estimate_and_its_grace_counts():
    rig = blocked()
    new = job("new", 1, 4, time_limit=950)
    assert (rig.explain(new).fits_now, start_of(rig, new)) == (1, 0)
    new.resources["cpu"] = 0  # These nodes offer none, and a job's default is one.
    reply = rig.send(Explain(work=new, as_job=True))
    assert (reply.fits_now, reply.estimate.start.timestamp(), reply.rejected[0].cause) == (0, 1101, "booked")


def test_nothing_is_promised_behind_work_with_no_limit_or_where_no_node_would_do():
    rig = Rig(BATCH, n1=8)
    rig.run(job("endless", 1, 8))
    rig.run(job("next", 1, 8, time_limit=10), job("huge", 1, 9))
    estimate = rig.explain("next").estimate
    assert (estimate.basis, estimate.start, rig.explain("huge").estimate) == ("no_limit", None, None)


def test_a_job_at_its_users_cap_waits_for_their_own_work_to_end():
    rig = Rig(BATCH + 'classes.batch.user_cap = {memory = "4GB"}', n1=16)
    rig.run(*(job(name, 1, 4, user="ann", time_limit=100) for name in "abc"))
    assert [start_of(rig, name) for name in "bc"] == [100, 200]
    assert rig.explain("b").limit_to_start_now is None


def test_a_job_that_would_run_into_a_window_is_told_its_end_and_a_limit_that_avoids_it():
    rig = Rig(BATCH, n1=8)
    rig.manager.recorder.record(Booked("w1", 1000, 2000, {"n1": None}))
    rig.run(job("a", 1, 8, time_limit=1500), job("b", 1, 8, time_limit=1500))
    assert ([start_of(rig, name) for name in "ab"], rig.explain("b").limit_to_start_now) == ([2000, 3500], 900)
    (booking,) = rig.send(QueryTimeline()).bookings
    assert (booking.id, booking.end.timestamp(), booking.resources) == ("w1", 2000, {"memory_mb": 8192})


def test_far_down_the_line_the_estimate_comes_from_sums(monkeypatch):
    monkeypatch.setattr(forecast, "EFFORT_ON_NODES", 300)
    rig = Rig(BATCH, n1=4, n2=4)
    rig.run(*(job(f"j{n}", 1, 4, user="ann", time_limit=100) for n in range(40)))
    estimate = rig.explain("j39").estimate
    assert (estimate.basis, estimate.start.timestamp()) == ("sums", pytest.approx(1900, abs=2))


def test_the_figures_of_the_order_can_be_checked():
    rig = Rig(BATCH + 'scheduler.usage_half_life = "1h"', n1=8)
    rig.run(job("old", 1, 8, user="ann", time_limit=9000))
    rig.wait(3600)
    rig.run(job("mine", 1, 8, user="ann", time_limit=43_200), job("bob", 1, 8))
    reply = rig.explain("mine")
    (ahead,), own = reply.keys_ahead, reply.key
    assert (own.usage, own.duration, own.factor, own.key) == pytest.approx((0.5, 43_200, 0.5, 0.2505), abs=0.001)
    assert (ahead.work, ahead.usage, ahead.factor, ahead.key, reply.position) == ("sim/bob", 0, 1, 0.001, 2)
    assert rig.explain(job("new", 1, 8, user="ann", time_limit=60)).key.key == pytest.approx(0.501 / 20, abs=0.001)


def crowded(seed):
    rng, rig = random.Random(seed), Rig(BATCH, n1=8, n2=8, n3=4)
    for n in range(10):
        limit = rng.randrange(100, 4000, 100)
        rig.run(job(f"j{n}", rng.randint(1, 2), rng.choice([1, 2, 4, 8]), user="ann", gang=True, time_limit=limit))
    return rig


def test_the_shorter_limit_really_starts_it():
    tried = 0
    for seed in range(100):
        rig = crowded(seed)
        limits = ((name, rig.explain(name).limit_to_start_now) for name in rig.jobs)
        for name, limit in [each for each in limits if each[1]][:1]:
            assert not rig.held[name] and limit < rig.jobs[name].time_limit
            rig.wait(10)
            rig.finish(name)
            assert rig.run(replace(rig.jobs[name], id="again", time_limit=limit))["again"], seed
            tried += 1
    assert tried > 15


@pytest.mark.parametrize("seed", range(5))
def test_equal_jobs_start_when_they_were_told(seed):
    rng, rig = random.Random(seed), Rig(BATCH, n1=8, n2=4)
    rig.run(*(job(f"j{n}", 1, 4, user="ann", time_limit=rng.randrange(100, 1000, 100)) for n in range(12)))
    told = {name: start_of(rig, name) for name, held in rig.held.items() if not held}
    started = {}
    while rig.held:
        first = min(rig.cluster.allocations.values(), key=lambda each: each.expected_end)
        rig.now = first.expected_end
        rig.finish(first.work.key[1])
        rig.cycle()
        started = {name: rig.now for name, held in rig.held.items() if held} | started
    assert {name: started[name] for name in told} == told


def test_a_long_answer_is_worked_out_in_slices_while_the_cluster_changes(monkeypatch):
    rig = Rig(BATCH, n1=4)
    rig.run(*(job(f"j{n}", 1, 4, user="ann", time_limit=100) for n in range(30)))
    monkeypatch.setattr(estimates, "SLICE", 100)
    assert rig.manager.receive(Decoded(Explain(id="j29")), "ann", None, rig.now, "ticket") is None
    slices = 0
    while not (replies := rig.manager.take_batch(rig.now).late_replies):
        assert rig.manager.has_news
        if (slices := slices + 1) == 5:
            rig.finish("j20")
            rig.manager.plan(rig.now)
    assert slices > 10
    assert (replies[0][1].position, replies[0][1].estimate.start.timestamp()) == (29, pytest.approx(2850, abs=52))


def test_a_listing_puts_its_estimates_in_the_state_stream():
    farm = Farm(nodes=1, cpu=1)
    ids = [farm.submit(resources={"cpu": 1}, time_limit=100, grace=0) for _ in range(3)]
    farm.app(ids[2])
    planned, later = (farm.app(each).estimate for each in ids[1:])
    assert (planned.basis, (later.start - planned.start).total_seconds()) == ("plan", 100)
    assert [each.estimate for state in farm.states for each in state.work if each.id == ids[2]][-1] == later
