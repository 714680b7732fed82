"""Reservations with a start time."""

import pytest

from rmbus.config.times import show_time
from rmbus.manager.apps import later
from rmbus.messages.fields import moment
from tests.support.farm import TIMING, Farm

NODE = {"cpu": 2, "memory_mb": 1024}
CAPPED = TIMING + "[classes.only]\ndefault = true\ncap = {cpu = 2}\n"


def book(farm, start, user="alice", **more):
    fields = {"kind": "reservation", "resources": NODE, "time_limit": 30, "grace": 1} | more
    return farm.change("submit", user, start=moment(farm.now + start).isoformat(), **fields)


@pytest.mark.parametrize("whole_nodes", [False, True])
@pytest.mark.parametrize("from_snapshot", [False, True])
def test_it_starts_and_ends_on_time_and_short_work_runs_before_it(from_snapshot, whole_nodes):
    farm = Farm()
    start, booked = farm.now + 20, book(farm, 20, tasks=2, whole_nodes=whole_nodes).id
    farm.take_over(from_snapshot=from_snapshot)
    assert (farm.app(booked).reason.code, farm.app(booked).reason.start) == ("booked", moment(start))
    assert farm.ask("explain", id=booked).reason.code == "booked"
    long, short = farm.submit("bob", time_limit=60), farm.submit("bob", time_limit=10, grace=1)
    inside = farm.submit(reservation=booked)
    assert [farm.app(each).status for each in (long, short, inside)] == ["waiting", "running", "waiting"]
    farm.end(short, "0.1")

    farm.live_through(20)
    assert farm.app(booked).started == moment(start)
    assert farm.running(inside)
    farm.live_through(30)
    farm.finish_stopping()
    assert farm.app(booked).status == "succeeded"
    assert farm.running(long)
    assert not farm.cluster.bookings


def test_what_cant_be_promised_is_refused_with_the_earliest_start():
    farm = Farm(nodes=1)
    job = farm.submit("bob", time_limit=59, grace=1)
    refusal = book(farm, 30)
    assert refusal.error == "conflict"
    assert refusal.message.endswith(f"promised is {show_time(farm.now + 60)}.")
    assert book(farm, 60).ok
    assert book(farm, 70, "bob").error == "conflict"
    farm.ask("add_window", nodes=["n1"], start=moment(farm.now + 200).isoformat(), duration=100)
    assert show_time(farm.now + 300) in book(farm, 190).message
    assert len(farm.cluster.apps.all) == 2
    assert farm.running(job)


def test_work_with_no_limit_leaves_nothing_to_promise():
    farm = Farm(nodes=1)
    farm.submit("bob")
    assert "no time limit" in book(farm, 86_400).message


def test_preemptable_work_borrows_the_room_and_gives_it_back():
    farm = Farm(nodes=1)
    booked, job = book(farm, 200), farm.submit("bob", preemptable=True, grace=1)
    assert farm.running(job)
    for _ in range(200):
        farm.live_through(1)
        farm.finish_stopping()
    assert farm.app(booked.id).status == "running"


def test_two_in_a_row_both_start_on_time():
    farm = Farm(nodes=1)
    first, second = book(farm, 5).id, book(farm, 36, "bob").id
    farm.live_through(5)
    assert farm.app(first).status == "running"
    farm.live_through(31)
    assert farm.app(second).status == "running"


def test_cancelling_frees_the_room():
    farm = Farm(nodes=1)
    booked, job = book(farm, 60).id, farm.submit("bob")
    assert not farm.running(job)
    farm.change("cancel", id=booked)
    assert farm.running(job)


def test_a_booking_moves_off_a_node_that_is_taken_away_or_says_that_it_cant():
    farm = Farm()
    booked = book(farm, 40).id
    (first,) = farm.cluster.bookings[booked].rooms
    farm.ask("vary_off", nodes=[first])
    farm.live_through(11)
    (second,) = farm.cluster.bookings[booked].rooms
    assert second != first
    window = farm.ask("add_window", nodes=[second], duration=999)
    assert [each.id for each in window.affected] == [booked]
    assert farm.app(booked).reason.code == "booking_lost"
    farm.live_through(60)
    assert (farm.app(booked).status, farm.app(booked).reason.code) == ("failed", "expired")


def test_its_part_of_the_class_cap_is_kept_for_it():
    farm = Farm(CAPPED)
    booked = book(farm, 10, **{"class": "only"}).id
    assert "cap" in book(farm, 20, "bob", **{"class": "only"}).message
    job = farm.submit("bob")
    assert not farm.running(job)
    farm.live_through(10)
    assert farm.app(booked).status == "running"
    farm.live_through(31)
    assert farm.running(job)


def test_refusals(monkeypatch):
    farm = Farm()
    assert "past" in book(farm, -3600).message
    assert "days away" in book(farm, 400 * 86_400).message
    assert "start" in book(farm, 60, kind="job", command=["true"]).message
    monkeypatch.setattr(later, "MAX_BOOKED_OF_USER", 1)
    assert [book(farm, start).error for start in (60, 600)] == [None, "too_large"]


def test_a_reservation_is_blamed_for_a_wait_only_if_it_leaves_too_little():
    farm, half = Farm(nodes=1), {"cpu": 1, "memory_mb": 512}
    assert book(farm, 100, resources=half).ok
    farm.ask("add_window", nodes=["n1"], start=moment(farm.now + 200).isoformat(), duration=100)
    jobs = [farm.submit("bob", resources=size, time_limit=500) for size in (NODE, NODE, half)]
    assert [farm.app(each).reason.code for each in jobs] == ["planned", "reserved", "window"]
