import pytest

from rmbus.head.fair_queue import FairQueue

COST = {"apps": 0.2, "admin": 0.2, "agents": 0.001}


def shares(turns, start, seconds):
    """The part of the time that each queue gets."""
    now, used = start, dict.fromkeys(COST, 0)
    while now < start + seconds:
        if queue := turns.take(now):
            turns.charge(queue, now, now + COST[queue])
            used[queue] += COST[queue] / seconds
        now += COST.get(queue, 0.002)
    return pytest.approx(used, abs=0.03)


def filled(turns, *queues):
    for queue in queues * 30_000:
        turns.add(queue, queue)
    return turns


def test_queues_get_equal_time_however_costly_their_messages():
    assert shares(filled(FairQueue(COST, "apps"), *COST), 0, 10) == dict.fromkeys(COST, 1 / 3)


def test_the_rationed_queue_leaves_half_of_the_time():
    assert shares(filled(FairQueue(COST, "apps"), "apps"), 0, 10) == {"apps": 0.5, "admin": 0, "agents": 0}


def test_an_idle_queue_saves_up_no_time():
    turns = filled(FairQueue(COST, "apps"), "agents")
    shares(turns, 0, 10)
    assert shares(filled(turns, "admin"), 10, 10) == {"apps": 0, "admin": 0.5, "agents": 0.5}
