"""Maintenance windows."""

import random

import pytest

from rmbus.cluster.facts import Booked, Granted
from rmbus.manager import windows
from rmbus.messages.fields import moment
from tests.support.farm import TIMING, Farm

WHOLE_NODE = {"cpu": 2, "memory_mb": 1024}


def add_window(farm, nodes, start, duration, **more):
    start = moment(farm.now + start).isoformat()
    reply = farm.change("add_window", "head", nodes=[nodes], start=start, duration=duration, **more)
    assert reply.ok, reply.message
    return reply


def statuses(farm):
    return [node.status for node in farm.picture.nodes.values()]


@pytest.mark.parametrize("from_snapshot", [False, True])
def test_nodes_close_and_come_back_whoever_is_master(from_snapshot):
    farm = Farm()
    window = add_window(farm, "n1", 10, 10, reason="new disks").window
    assert farm.ask("query_occupancy").nodes[0].next_window == window.start
    farm.take_over(from_snapshot=from_snapshot)
    assert list(farm.picture.windows.values()) == farm.ask("query_windows", sender=None).windows == [window]

    farm.live_through(9)
    assert statuses(farm) == ["online", "online"]
    farm.live_through(1)
    farm.take_over(from_snapshot=from_snapshot)
    off = farm.ask("query_occupancy").nodes[0].varied_off
    assert (off.by, off.reason, off.window, off.until) == ("head", "new disks", window.id, window.end)
    assert statuses(farm) == ["offline", "online"]
    assert farm.picture.windows[window.id].open

    farm.live_through(10)
    assert statuses(farm) == ["online", "online"]
    assert not farm.picture.windows
    assert [each.event for each in farm.notices if "window" in each.event] == ["window_started", "window_ended"]


def test_only_work_that_ends_in_time_starts_before_a_window():
    farm = Farm(nodes=1, cpu=4)
    window = add_window(farm, "n1", 30, 10).window
    endless, long = farm.submit(), farm.submit(time_limit=28, grace=5)
    short = farm.submit(time_limit=25, grace=5)
    assert [farm.app(each).status for each in (endless, long, short)] == ["waiting", "waiting", "running"]
    reasons = {farm.app(each).reason.code: farm.app(each).reason.message for each in (endless, long)}
    assert "after a maintenance window" in reasons["planned"]
    assert "run into a maintenance window on n1" in reasons["window"]
    farm.end(short, "0.1")
    farm.live_through(40)
    assert farm.now == window.end.timestamp()
    assert [farm.app(each).status for each in (endless, long)] == ["running", "running"]


def test_no_room_is_held_for_work_that_the_window_keeps_out():
    farm = Farm(TIMING + "[scheduler]\nhold_after = '1s'\n", nodes=1)
    farm.submit()
    add_window(farm, "n1", 60, 10)
    farm.submit("bob", resources=WHOLE_NODE)
    farm.live_through(3)
    assert farm.running(farm.submit(time_limit=5, grace=1))


def test_the_admin_is_told_what_becomes_of_work_in_the_way():
    farm = Farm(nodes=1, cpu=4)
    endless, fragile = farm.submit(), farm.submit(time_limit=99, requeue=False)
    farm.submit(time_limit=5, grace=1)
    effects = {each.id: each.effect for each in add_window(farm, "n1", 10, 10).affected}
    assert list(effects) == [endless, fragile]
    assert "no time limit" in effects[endless]
    assert "starts again" in effects[endless]
    assert "fails" in effects[fragile]

    farm.live_through(9)
    assert farm.app(endless).status == "running"
    farm.live_through(1)
    farm.finish_stopping()
    assert (farm.app(fragile).status, farm.app(fragile).reason.code) == ("failed", "window")
    farm.live_through(10)
    assert list(farm.running(endless)) == ["0.2"]


def test_preemptable_work_runs_up_to_a_window_and_has_left_by_then():
    farm = Farm(nodes=1)
    add_window(farm, "n1", 300, 10)
    job = farm.submit(preemptable=True, grace=5)
    farm.live_through(200)
    assert farm.running(job)
    farm.live_through(96)
    farm.finish_stopping()
    assert not farm.cluster.allocations


def test_a_cancelled_window_gives_its_nodes_back():
    farm = Farm()
    now, later = add_window(farm, "n1", 0, 99).window, add_window(farm, "n2", 50, 99).window
    job = farm.submit(tasks=2, resources=WHOLE_NODE)
    assert not farm.running(job)
    for count, window in enumerate((later, now), 1):
        assert farm.change("cancel_window", "head", id=window.id).ok
        assert len(farm.running(job)) == count
    assert not farm.picture.windows
    assert farm.ask("cancel_window", id=now.id).error == "not_found"


def test_overlapping_windows_and_the_admins_own_changes():
    farm = Farm(nodes=4)
    add_window(farm, "n[1-4]", 0, 5)
    add_window(farm, "n1", 2, 8)
    farm.ask("vary_off", nodes=["n2"])
    farm.ask("vary_on", nodes=["n3"])
    farm.live_through(1)
    assert statuses(farm) == ["offline", "offline", "online", "offline"]
    farm.live_through(5)
    assert statuses(farm) == ["offline", "offline", "online", "online"]
    farm.live_through(5)
    assert statuses(farm) == ["online", "offline", "online", "online"]


def test_a_window_that_passed_while_there_was_no_master_stops_nothing():
    farm = Farm(nodes=1)
    job = farm.submit()
    add_window(farm, "n1", 5, 5)
    farm.now += 20
    farm.take_over()
    farm.live_through(1)
    assert list(farm.running(job)) == ["0.1"]
    assert not farm.picture.windows


def test_refusals(monkeypatch):
    farm, good = Farm(), {"nodes": ["n1"], "duration": 60}
    for change, error, cause in [
        ({"sender": "alice"}, "not_authorized", "alice"),
        ({"nodes": ["n[1-3]"]}, "not_found", "n3"),
        ({"duration": 1e-9}, "invalid", "duration"),
        ({"start": "2030-01-05T08:00:00"}, "invalid", "timezone"),
        ({"start": "2020-01-05T08:00:00Z"}, "invalid", "past"),
        ({"start": "2999-01-05T08:00:00Z"}, "invalid", "days away"),
    ]:
        reply = farm.ask("add_window", **good | change)
        assert (reply.error, cause in reply.message) == (error, True), reply.message
    assert not farm.cluster.bookings
    monkeypatch.setattr(windows, "MAX_WINDOWS", 1)
    assert [farm.ask("add_window", **good).error for _ in range(2)] == [None, "too_large"]


def test_a_window_too_large_for_one_state_is_cut_and_joined(monkeypatch):
    farm = Farm(nodes=0)
    names = [letter * 100 for letter in "abcdefghijklmnopqrst"]
    farm.add_nodes(*names)
    monkeypatch.setattr("rmbus.messages.parts.MAX_STREAM_BYTES", 1000)
    window = add_window(farm, ",".join(names), 60, 60).window
    assert farm.picture.windows[window.id].nodes == names


def end_what_is_due(farm, ends):
    for app, task in [each for each, end in ends.items() if end <= farm.now]:
        del ends[app, task]
        if task in farm.running(app):
            farm.end(app, task)
    farm.finish_stopping()


@pytest.mark.parametrize("seed", range(12))
def test_no_job_with_a_limit_runs_into_a_window(seed):
    rng, ends, limits, facts = random.Random(seed), {}, {}, []
    classes = "[classes.normal]\ndefault = true\n[classes.urgent]\npriority = 1\n"
    farm = Farm(TIMING + classes, nodes=3, cpu=4, gpu=1)
    seen = 0
    for second in range(1500):
        if second < 80 and rng.random() < 0.4:
            size = {"cpu": rng.choice([1, 2, 4]), "memory_mb": 1024, "gpu": int(rng.random() < 0.2)}
            shape = {"tasks": rng.randint(1, 3), "gang": rng.random() < 0.4, "preemptable": rng.random() < 0.2}
            shape |= {"class": rng.choice(["normal", "urgent"]), "time_limit": rng.randint(2, 20), "grace": 1}
            limits[farm.submit(rng.choice(["alice", "bob"]), resources=size, **shape)] = shape
        if second < 80 and rng.random() < 0.07:
            add_window(farm, rng.choice(["n1", "n[2-3]", "n[1-3]"]), rng.randint(0, 40), rng.randint(1, 15))
        if rng.random() < 0.03:
            facts += farm.journal[seen:]
            farm.take_over(from_snapshot=rng.random() < 0.5)
            seen = len(farm.journal)
        for app, shape in limits.items():
            for task in farm.running(app):
                ends.setdefault((app, task), farm.now + rng.randint(1, shape["time_limit"]))
        farm.live_through(1)
        end_what_is_due(farm, ends)
        if second >= 80 and not farm.cluster.work:
            break

    assert {farm.app(each).status for each in limits} == {"succeeded"}
    known = {}
    for fact in facts + farm.journal[seen:]:
        if isinstance(fact, Booked):
            known[fact.id] = fact
        elif isinstance(fact, Granted) and not (shape := limits[fact.work[1]])["preemptable"]:
            end = fact.time + shape["time_limit"] + shape["grace"]
            assert all(end <= each.start or fact.time >= each.end for each in known.values() if fact.node in each.rooms)
    assert known
