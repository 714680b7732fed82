"""What one user can make a head keep is bounded, the bounds survive a takeover, and ended work frees them."""

import pytest

from rmbus.cluster import apps as cluster_apps
from rmbus.manager.apps import bounds
from rmbus.manager.masters import asks
from rmbus.messages.orders import MAX_TASKS_ON_NODE
from tests.support.farm import TIMING, Farm

LONG = ["true", "x" * 100_000]


def refusal(farm, user="alice", **fields):
    reply = farm.ask("submit", sender=user, **{"command": ["true"]} | fields)
    assert reply.error == "too_large"
    return reply.message


def registered(farm, user="alice"):
    app = farm.submit(user, command=[], master={"unmanaged": True})
    assert farm.change("register", user, app=app).ok
    return app


def asking(*request_ids, **more):
    return [{"count": 1, "resources": {"cpu": 2}, "request_id": each, **more} for each in request_ids]


@pytest.mark.parametrize("from_snapshot", [False, True])
def test_a_users_commands_have_a_limit_in_all(monkeypatch, from_snapshot):
    monkeypatch.setattr(bounds, "MAX_BYTES_OF_USER", 250_000)
    farm = Farm(nodes=0)
    first, _ = farm.submit(command=LONG), farm.submit(command=LONG)
    farm.change("amend", id=first, priority=1)
    farm.take_over(from_snapshot=from_snapshot)
    assert "commands and environments" in refusal(farm, command=LONG)
    assert "commands and environments" in refusal(farm, command=["true", *[""] * 1000])
    farm.submit("bob", command=LONG)
    farm.change("cancel", id=first)
    farm.submit(command=LONG)


def test_what_a_master_launches_counts_too(monkeypatch):
    monkeypatch.setattr(bounds, "MAX_BYTES_OF_USER", 150_000)
    farm = Farm()
    app = registered(farm)
    first, second = farm.change("allocate", app=app, response_id=0, asks=asking(1, 2)).allocated
    assert farm.change("launch", app=app, allocation=first.id, command=LONG).ok
    assert farm.change("launch", app=app, allocation=second.id, command=LONG).error == "too_large"
    farm.end(app, next(iter(farm.running(app))))
    assert farm.change("launch", app=app, allocation=second.id, command=LONG).ok


def test_a_node_list_counts_once_however_much_work_has_it(monkeypatch):
    monkeypatch.setattr(bounds, "MAX_NAMES_OF_USER", 250)
    farm = Farm(nodes=0)
    same = [farm.submit(nodes=["n[1-100]"]) for _ in range(3)]
    farm.submit(blacklist=["m[1-100]"])
    for app in same:
        assert "250 names" in refusal(farm, nodes=["x[1-100]"])
        farm.change("cancel", id=app)
    farm.submit(nodes=["x[1-100]"])


def test_submitted_work_and_asks_count_toward_the_clusters_work(monkeypatch):
    monkeypatch.setattr(bounds, "MAX_LIVE_WORK", 2)
    farm = Farm()
    app = registered(farm)
    farm.submit()
    assert "past 2 pieces of work" in refusal(farm, "bob")
    assert farm.change("allocate", app=app, response_id=0, asks=asking(1)).error == "too_large"


def test_a_users_masters_share_their_limits(monkeypatch):
    monkeypatch.setattr(asks, "MAX_ASKS_OF_USER", 3)
    monkeypatch.setattr(asks, "MAX_LOCATIONS_OF_USER", 4)
    farm = Farm(nodes=0)
    first, second, bobs = registered(farm), registered(farm), registered(farm, "bob")
    assert farm.change("allocate", app=first, response_id=0, asks=asking(1, 2)).ok
    assert "3 request ids" in farm.change("allocate", app=second, response_id=0, asks=asking(1, 2)).message
    assert "4 locations" in farm.change("allocate", app=second, response_id=0, blacklist_add=[*"abc"]).message
    assert farm.change("allocate", "bob", app=bobs, response_id=0, asks=asking(1, 2)).ok


def test_ended_work_is_forgotten_sooner_if_it_is_large(monkeypatch):
    monkeypatch.setattr(cluster_apps, "MAX_ENDED_BYTES", 250_000)
    farm = Farm(nodes=0)
    ended = [farm.submit(command=LONG) for _ in range(4)]
    for app in ended:
        farm.change("cancel", id=app)
    assert list(farm.cluster.apps.all) == ended[2:]


def test_tiny_tasks_in_a_reservation_leave_room_in_the_heartbeat():
    farm = Farm(nodes=1)
    place = farm.reserve(resources={"memory_mb": 256})
    farm.submit(reservation=place, tasks=256, resources={"memory_mb": 1, "cpu": 0})
    assert len(farm.running()) == MAX_TASKS_ON_NODE * 256 // 8192


def test_a_master_whose_class_has_gone_may_still_ask():
    farm = Farm(TIMING + "[classes.old]")
    app = registered(farm)
    assert farm.ask("reconfigure", config=TIMING).ok
    assert farm.change("allocate", app=app, response_id=0, asks=asking(1)).allocated == []
    assert farm.change("move", id=app, **{"class": "normal"}).ok
    assert len(farm.change("allocate", app=app, response_id=1).allocated) == 1


def test_a_node_has_a_name_that_a_node_list_can_hold():
    assert "can't be printed" in Farm().ask("node_metrics", node="n\u200b1", capacity={"memory_mb": 1}).message


def test_work_cannot_expire_at_a_time_that_no_reply_could_show():
    farm = Farm()
    app = farm.submit()
    assert "years away" in farm.change("amend", id=app, expires="9999-12-31T23:59:59-01:00").message
    assert farm.app(app).expires is None


@pytest.mark.parametrize("nodes", [["n"] * 20_001, ["n[" + "1," * 2000 + "1]"] * 10, ["[1]" * 250] * 81])
def test_a_node_list_of_too_many_parts_is_refused(nodes):
    assert "use ranges" in refusal(Farm(), nodes=nodes)
