import pytest

from rmbus.head.fair_queue import FairQueue

COST = {"apps": 0.2, "admin": 0.2, "agents": 0.001}


def shares(fair, start, seconds):
    """The part of the time that each queue gets."""
    now, used = start, dict.fromkeys(COST, 0)
    while now < start + seconds:
        if queue := fair.take(now):
            fair.charge(queue, now, now + COST[queue])
            used[queue] += COST[queue] / seconds
        now += COST.get(queue, 0.002)
    return pytest.approx(used, abs=0.03)


def filled(fair, *queues):
    for queue in queues * 30_000:
        fair.add(queue, queue)
    return fair


def test_queues_get_equal_time_however_costly_their_messages():
    assert shares(filled(FairQueue(COST, ["apps"]), *COST), 0, 10) == dict.fromkeys(COST, 1 / 3)


def test_the_rationed_queue_leaves_half_of_the_time():
    assert shares(filled(FairQueue(COST, ["apps"]), "apps"), 0, 10) == {"apps": 0.5, "admin": 0, "agents": 0}


def test_an_idle_queue_saves_up_no_time():
    fair = filled(FairQueue(COST, ["apps"]), "agents")
    shares(fair, 0, 10)
    assert shares(filled(fair, "admin"), 10, 10) == {"apps": 0, "admin": 0.5, "agents": 0.5}


def served(fair, costs, number):
    order = []
    for _ in range(number):
        order.append(fair.take(0))
        fair.charge("apps", 0, costs[order[-1]])
    return order


def test_senders_get_equal_time_and_the_nameless_share_one_turn():
    fair, senders = FairQueue(["apps"], []), {"slow": ("a",), "quick": ("b",), "x": (None, "x"), "y": (None, "y")}
    for name, path in [*senders.items()] * 1000:
        fair.add("apps", name, path)
    order = served(fair, {"slow": 10, "quick": 1, "x": 1, "y": 1}, 420)
    assert [order.count(name) for name in senders] == pytest.approx([20, 200, 100, 100], abs=2)


def test_a_pause_does_not_cancel_what_a_sender_has_spent():
    fair, costs = FairQueue(["apps"], []), {"slow": 10, "quick": 1}
    for name in ["slow"] + ["quick"] * 20:
        fair.add("apps", name, (name,))
    assert served(fair, costs, 2) == ["slow", "quick"]
    fair.add("apps", "slow", ("slow",))
    assert served(fair, costs, 20).index("slow") == 9
    assert not fair and not fair.queues["apps"].lanes


def test_two_rationed_queues_leave_a_third_of_the_time():
    fair = filled(FairQueue(COST, ["apps", "admin"]), "apps", "admin")
    assert shares(fair, 0, 30) == {"apps": 1 / 3, "admin": 1 / 3, "agents": 0}
