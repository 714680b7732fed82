from tests.support.farm import Farm


def test_a_service_is_spread_restarted_with_backoff_and_scaled():
    farm = Farm(cpu=4)
    app = farm.submit(kind="service", tasks=2)
    assert {node.name for node in farm.running(app).values()} == {"n1", "n2"}
    for attempt, pause in ((1, 1), (2, 2), (3, 4)):
        farm.end(app, f"0.{attempt}", 1)
        farm.live_through(pause - 1)
        assert (set(farm.running(app)), farm.app(app).reason.code) == ({"1.1"}, "backoff")
        farm.live_through(1)
    farm.change("scale", id=app, instances=1)
    farm.change("scale", id=app, instances=3)
    farm.finish_stopping()
    assert set(farm.running(app)) == {"0.4", "1.2", "2.1"}
    farm.change("scale", id=app, instances=0)
    farm.finish_stopping()
    assert (farm.running(app), farm.cluster.allocations, farm.app(app).ended) == ({}, {}, None)


def test_work_inside_a_reservation_shares_its_room_and_its_gpus():
    farm = Farm(nodes=1, cpu=4, gpu=4)
    farm.submit("bob", resources={"gpu": 1})
    held = farm.reserve(resources={"cpu": 3, "memory_mb": 4096, "gpu": 2})
    assert not farm.running(farm.submit("bob"))
    app = farm.submit(tasks=3, reservation=held, resources={"gpu": 1})
    assert [farm.nodes["n1"].entries[f"{app}.{task}"].gpus for task in farm.running(app)] == [[1], [2]]
    assert farm.app(app).reason.code == "reservation_full"
    farm.end(app, "0.1")
    assert farm.nodes["n1"].entries[f"{app}.2.1"].gpus == [1]
    assert farm.ask("submit", sender="bob", command=["true"], reservation=held).error == "not_authorized"
    too_large = farm.ask("submit", sender="alice", command=["true"], reservation=held, resources={"gpu": 3})
    assert "does not fit" in too_large.message
    assert "has no output" in farm.ask("read_logs", sender="alice", id=held).message


def test_a_reservation_of_a_whole_node_expires_and_ends_its_work_first():
    farm = Farm(nodes=1)
    held = farm.reserve(whole_nodes=True, time_limit=60)
    inside, outside = farm.submit(reservation=held), farm.submit("bob")
    assert farm.nodes["n1"].entries[f"{inside}.0.1"].memory_mb == 8192
    assert not farm.ask("submit", sender="alice", command=["true"], reservation=held, resources={"cpu": 3}).ok
    farm.take_over()
    farm.live_through(61)
    assert not farm.running(outside)
    farm.finish_stopping()
    assert (farm.app(held).reason.code, farm.app(inside).reason.code) == ("expired", "reservation_ended")
    assert farm.running(outside)


def test_a_reservation_that_nothing_uses_expires():
    farm = Farm(nodes=1)
    held = farm.reserve(time_limit=60)
    farm.live_through(59)
    assert farm.app(held).status == "running"
    farm.live_through(2)
    assert (farm.app(held).status, farm.app(held).reason.code) == ("succeeded", "expired")


def test_a_drain_moves_a_reservation_with_the_work_inside():
    farm = Farm()
    held = farm.reserve()
    app = farm.submit(reservation=held)
    (first,) = farm.app(held).nodes
    farm.change("vary_off", "head", nodes=[first], deadline="0s")
    farm.finish_stopping()
    assert farm.running(app)["0.2"].name == farm.app(held).nodes[0] != first
