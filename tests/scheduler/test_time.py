"""Usage, the order, planned starts and backfill, each in a small case with one right answer."""

import math
from collections import Counter
from random import Random

import pytest

from rmbus.cluster.facts import UsageNoted
from rmbus.sim.nodes import parse_nodes
from rmbus.sim.replay import replay
from rmbus.sim.swf import TraceJob
from tests.scheduler.rig import Rig, job

HOUR, DAY = 3600, 86_400
BATCH = "classes.normal = {default = true, preemptable = false}\n"
MIXED = BATCH + "classes.spot = {}\n"


def timed(name, processes=1, hours=1, **fields):
    return job(name, processes, gang=True, time_limit=hours and hours * HOUR, **fields)


def planned(rig, name):
    reason = rig.reason(name)
    return reason.start.timestamp() if reason and reason.code == "planned" else None


def usage(rig, user, cls="normal"):
    return rig.cluster.usages.of(user, cls, rig.now).get("memory_mb", 0) / 1024


def after_using(rig, user, hours):
    rig.run(timed("past", 4, None, user=user))
    rig.wait(hours * HOUR)
    rig.finish("past")


def test_usage_is_the_decayed_average_of_what_was_held_and_survives_a_takeover():
    rig = Rig(BATCH, n1=4)
    after_using(rig, "ann", 7 * 24)
    assert usage(rig, "ann") == pytest.approx(2, rel=1e-3)
    rig.fail_over()
    rig.wait(7 * DAY)
    assert usage(rig, "ann") == pytest.approx(1, rel=1e-3)


def test_usage_follows_a_move_from_its_time_on():
    rig = Rig(MIXED, n1=4)
    rig.run(job("a", 4))
    rig.wait(7 * DAY)
    rig.run(job("a", 4, cls="spot"))
    rig.wait(7 * DAY)
    assert (usage(rig, "a"), usage(rig, "a", "spot")) == pytest.approx((1, 2), rel=1e-3)


@pytest.mark.parametrize(
    ("setting", "is_reset", "winner"),
    [("", False, "new"), ("", True, "old"), ('scheduler.order = "share"', False, "old")],
)
def test_a_newcomer_goes_before_last_weeks_heaviest_user(setting, is_reset, winner):
    rig = Rig(BATCH + setting, n1=4)
    after_using(rig, "old", 24)
    rig.run(timed("full", 4))
    rig.run(timed("old", 4), timed("new", 4))
    if is_reset:
        rig.manager.recorder.record(UsageNoted("old", "normal", rig.now))
    rig.finish("full")
    assert rig.run()[winner] == 4


@pytest.mark.parametrize(("hours", "winner"), [(0.5, "short"), (7, "long")])
def test_a_short_job_goes_first_until_the_long_one_is_overdue(hours, winner):
    rig = Rig(BATCH, n1=4)
    rig.run(timed("full", 4, None))
    rig.run(timed("long", 4, 20, user="ann"), timed("short", 4, 1, user="ann"))
    rig.wait(hours * HOUR)
    rig.finish("full")
    assert rig.run()[winner] == 4


def test_a_short_job_passes_a_waiting_wide_one_and_a_long_one_does_not():
    rig = Rig(BATCH, n1=2, n2=2)
    rig.run(timed("first", 3, 2))
    rig.run(timed("wide", 4, 0.5))
    assert planned(rig, "wide") == pytest.approx(2 * HOUR, abs=2)
    held = rig.run(timed("long", 1, 3), timed("endless", 1, None), timed("short", 1, 1.5))
    assert held == {"first": 3, "wide": 0, "long": 0, "endless": 0, "short": 1}
    assert rig.allocations("short")[0].grant.backfilled


def test_a_long_job_may_use_what_the_plan_leaves():
    rig = Rig(BATCH, n1=2, n2=2)
    rig.run(timed("first", 2, 2))
    assert rig.run(timed("wide", 3), timed("a", 1, None), timed("b", 1, None)) == {
        "first": 2,
        "wide": 0,
        "a": 1,
        "b": 0,
    }


def test_a_plan_moves_earlier_when_a_job_ends_early():
    rig = Rig(BATCH, n1=4)
    rig.run(timed("slow", 2, 9), timed("quick", 2, 2))
    rig.run(timed("wide", 4))
    assert planned(rig, "wide") == pytest.approx(9 * HOUR, abs=2)
    rig.finish("slow")
    rig.run()
    assert planned(rig, "wide") == pytest.approx(2 * HOUR, abs=2)


@pytest.mark.parametrize(("waited", "first"), [(0.5, "new"), (1.5, "wide")])
@pytest.mark.parametrize("takeover", [False, True])
def test_a_plan_is_firm_once_its_job_has_waited_an_hour(waited, first, takeover):
    rig = Rig(BATCH, n1=4)
    after_using(rig, "heavy", 24)
    rig.run(timed("full", 3, 4))
    rig.run(timed("wide", 4, user="heavy"))
    rig.now += waited * HOUR
    rig.run(timed("new", 4))
    if takeover:
        rig.fail_over()
    rig.finish("full")
    assert rig.run()[first] == 4


def test_a_waiting_gpu_job_does_not_leave_a_wide_job_unprotected():
    rig = Rig(BATCH, n1=4)
    rig.node("g1", 2, {"gpu": 1})
    rig.run(timed("training", 1, 9, needs={"gpu": 1}), timed("first", 4, 2))
    assert rig.run(timed("gpu", 1, needs={"gpu": 1}), timed("wide", 5), timed("long", 1, 5))["long"] == 0
    assert (planned(rig, "gpu"), planned(rig, "wide")) == pytest.approx((9 * HOUR, 2 * HOUR), abs=2)


def test_a_job_that_outlives_its_limit_holds_nobody_up():
    rig = Rig(BATCH, n1=2, n2=2)
    rig.run(timed("overrun", 2, 1))
    rig.run(timed("other", 1, 3))
    rig.run(timed("pair", 2))
    assert planned(rig, "pair") == pytest.approx(HOUR, abs=2)
    rig.wait(HOUR + 60)
    assert rig.held["overrun"] == 2 and planned(rig, "pair") == pytest.approx(3 * HOUR, abs=2)


def test_preemptable_work_borrows_planned_room_and_is_evicted_in_time():
    rig = Rig(MIXED.replace("spot = {}", "spot = {priority = 20}"), n1=4)
    rig.run(timed("first", 3, 2))
    assert rig.run(timed("wide", 4), job("spot", cls="spot"))["spot"] == 1
    rig.wait(2 * HOUR - 200)
    assert not rig.evicted
    rig.now = rig.manager.scheduler.wake_at
    rig.run()
    assert rig.evicted == [("spot", "planned_start")] and rig.now < 2 * HOUR - 100 and rig.held["spot"] == 0


def test_usage_gives_no_right_to_evict_and_takes_none_away():
    rig = Rig(MIXED.replace("spot = {}", "spot = {priority = 20}"), n1=4)
    after_using(rig, "heavy", 24)
    assert rig.run(job("spot", 4, cls="spot"))["spot"] == 4
    assert rig.run(timed("heavy", 2)) == {"spot": 2, "heavy": 2}


def test_backfill_does_not_use_up_the_cap_that_a_planned_job_needs():
    rig = Rig(BATCH + 'users.ann.cap = {memory = "3GB"}', n1=4)
    rig.run(timed("first", 2, 2))
    assert rig.run(timed("wide", 3, user="ann"), timed("long", 1, 9, user="ann"))["long"] == 0


def batch_replay(jobs):
    rows = [
        TraceJob(line, at, run, cpus, 0, user, "", None, limit)
        for line, (at, run, cpus, user, limit) in enumerate(jobs)
    ]
    return replay(sorted(rows, key=lambda each: each.submit), parse_nodes(["5:cpu=4"]), BATCH)


@pytest.mark.usefixtures("unvalidated")
@pytest.mark.parametrize(("cpus", "limit"), [(1, HOUR), (20, HOUR), (20, 5 * DAY), (11, None)])
def test_a_newcomer_starts_within_three_hours_of_joining_a_backlog(cpus, limit):
    random = Random(cpus)
    backlog = [(0, HOUR, random.randint(1, 10), f"u{n % 3}", HOUR) for n in range(200)]
    *others, newcomer = batch_replay([*backlog, (DAY, HOUR, cpus, "new", limit)])
    assert newcomer.wait <= 3 * HOUR and max(each.wait for each in others) > 1.5 * DAY


@pytest.mark.usefixtures("unvalidated")
def test_users_with_a_backlog_get_equal_shares_however_long_their_jobs_are():
    hourly, halves = [(0, HOUR, 4, "ann", HOUR)] * 800, [(DAY, 12 * HOUR, 4, "bob", 12 * HOUR)] * 60
    used = Counter()
    for outcome in batch_replay(hourly + halves):
        start, end, cpus, _ = outcome.stretches[0]
        used[outcome.job.user] += cpus * max(min(end, 8 * DAY) - max(start, 3 * DAY), 0)
    assert math.isclose(used.total(), 20 * 5 * DAY) and 0.4 <= used["ann"] / used.total() <= 0.6


def test_a_job_that_starts_a_moment_late_is_not_barred_by_the_plan_that_follows_it():
    rig = Rig(BATCH, n1=2)
    rig.node("g1", 2, {"gpu": 1})
    rig.run(timed("first", 4, 2))
    rig.run(timed("gpu", 1, gb=2, needs={"gpu": 1}), timed("wide", 4))
    rig.wait(2 * HOUR + 1)
    rig.finish("first")
    assert rig.run() == {"gpu": 1, "wide": 0} and planned(rig, "wide") == pytest.approx(3 * HOUR, abs=3)
