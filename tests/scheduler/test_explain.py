"""The answers to `explain` and `query_load`."""

import pytest

from rmbus.messages.replies import FreeRoom, Holder, Rejection
from rmbus.messages.requests import QueryTimeline, ResetUsage, VaryOff
from tests.scheduler.rig import GB, Rig, job

BATCH = "classes.batch.preemptable = false\n"


def memory(gb):
    return {"memory_mb": gb * GB}


def test_explain_gives_what_work_wants_holds_and_is_entitled_to():
    rig = Rig(BATCH, n1=8)
    rig.run(job("a", 6))
    rig.run(job("b", 99))
    reply = rig.explain("b")
    assert (reply.wanted, reply.held, reply.entitled, reply.reason.code) == (99, 2, 4, "fair_share")


def test_explain_gives_the_place_in_line_and_who_holds_the_room():
    rig = Rig(BATCH, n1=8)
    rig.run(job("ann", 6), job("bob", 2))
    rig.run(job("first"), job("second", gb=2), job("third"))
    reply = rig.explain("third")
    assert (reply.position, reply.ahead) == (3, ["sim/first", "sim/second"])
    assert reply.holders == [Holder("ann", "batch", memory(6), False), Holder("bob", "batch", memory(2), False)]


def test_explain_counts_rejected_nodes_by_cause_with_requested_beside_available():
    rig = Rig(BATCH + 'pools.apart.nodes = ["far"]', busy1=8, busy2=8, small=2, off=8, barred=8, far=8)
    rig.send(VaryOff(["off"]))
    rig.run(job("x", 1, 5, nodes=["busy1"]), job("y", 1, 7, nodes=["busy2"]))
    rig.run(job("a", 1, 4, blacklist=["barred"]))
    assert rig.explain("a").rejected == [
        Rejection("free:memory_mb", 2, memory(4), memory(3)),
        Rejection("capacity:memory_mb", 1, memory(4), memory(2)),
        Rejection("offline", 1),
        Rejection("blacklist", 1),
        Rejection("pool", 1),
    ]


@pytest.mark.parametrize(
    ("work", "fits_now", "entitled", "code"),
    [
        (job("new", 2), 2, 2, None),
        (job("new", 99), 2, 4, "fair_share"),
        (job("new", 3, gang=True), 0, 3, "fair_share"),
        (job("new", 1, 9), 0, 0, "too_large"),
        (job("new", 9, user="capped"), 1, 1, "user_cap"),
        (job("new", 9, items_left=1), 1, 1, "work_items"),
        (job("new", cls="missing"), 0, 0, "unknown_class"),
    ],
)
def test_explain_says_how_new_work_would_fare_and_changes_nothing(work, fits_now, entitled, code):
    rig = Rig(BATCH + 'users.capped.cap = {memory = "1GB"}', n1=8)
    rig.run(job("a", 6))
    reply = rig.explain(work)
    assert (reply.fits_now, reply.entitled, reply.reason and reply.reason.code) == (fits_now, entitled, code)
    assert not rig.manager.scheduler.is_due(rig.now) and rig.run() == {"a": 6}


def test_explain_tells_new_work_when_it_would_have_to_preempt():
    rig = Rig(n1=8)
    rig.run(job("a", 99))
    reply = rig.explain(job("new", 2))
    assert (reply.fits_now, reply.entitled, reply.reason.code) == (0, 2, "needs_preemption")


def test_explain_finds_work_with_or_without_its_owner_and_says_when_it_has_finished():
    rig = Rig(n1=8)
    rig.run(job("a"), job("b"))
    rig.finish("b")
    assert rig.explain("a") == rig.explain("sim/a")
    assert [rig.explain(name).message for name in "bc"] == ["work 'b' has finished", "there is no work 'c'"]


def test_load_gives_wanted_held_and_entitled_for_each_class_and_user():
    rig = Rig("classes.light = {weight = 1, preemptable = false}\nclasses.heavy.weight = 3", n1=8)
    rig.run(job("ann", 8, cls="light"))
    rig.run(job("bob", 1, cls="heavy"), job("cy", 20, cls="heavy"))
    light, heavy = rig.load().classes
    figures = [(each.name, each.wanted, each.held, each.entitled) for each in (light, heavy, *heavy.users)]
    assert figures == [
        ("light", memory(8), memory(8), memory(2)),
        ("heavy", memory(21), memory(0), memory(6)),
        ("bob", memory(1), memory(0), memory(1)),
        ("cy", memory(20), memory(0), memory(5)),
    ]


def test_entitlements_add_up_to_the_pool_with_extreme_weights():
    rig = Rig(f"classes.a.weight = 1\nclasses.b.weight = {10**18}", n1=8)
    rig.run(job("a", 99, cls="a"), job("b", 2, cls="b"))
    assert [each.entitled for each in rig.load().classes] == [memory(6), memory(2)]


def test_load_gives_each_pools_free_room_by_size():
    rig = Rig('pools.own.nodes = ["n4"]', n1=4, n2=8, n3=8, n4=2)
    rig.run(job("a", 3))
    assert {pool.name: pool.free_by_size for pool in rig.load().pools} == {
        "default": [FreeRoom(memory(8), 2), FreeRoom(memory(1), 1)],
        "own": [FreeRoom(memory(2), 1)],
    }


def test_load_keeps_a_users_usage_after_their_work_until_an_admin_resets_it():
    rig = Rig(BATCH + 'scheduler.usage_half_life = "1h"', n1=8)
    rig.run(job("ann", 4))
    rig.wait(3600)
    rig.finish("ann")
    assert [(each.name, round(each.usage, 3)) for each in rig.load().classes[0].users] == [("ann", 0.25)]
    assert [rig.send(each).error for each in (ResetUsage("bob"), ResetUsage("ann", "other"))] == ["not_found"] * 2
    assert rig.send(ResetUsage("ann")).ok
    rig.fail_over()
    assert rig.load().classes[0].users == []


def test_the_timeline_has_planned_starts_and_expected_ends():
    rig = Rig(BATCH, n1=4, n2=4)
    rig.run(job("a", 1, 4, time_limit=100), job("b", 1, 4, time_limit=200))
    rig.run(job("wide", 2, 4, gang=True, time_limit=50))
    reply = rig.send(QueryTimeline(limit=1))
    (plan,) = reply.plans
    assert (plan.id, plan.nodes, plan.start.timestamp(), plan.end.timestamp()) == ("wide", ["n1", "n2"], 201, 251)
    assert ([(each.work, each.end.timestamp()) for each in reply.ends], reply.later_ends) == ([("a", 101)], 1)
