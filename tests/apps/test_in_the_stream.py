"""What a follower of the state stream learns about submitted work and about nodes that are out of use."""

from tests.support.farm import Farm


def entry_of(farm, app):
    """The latest delta's, which the next full state must repeat."""
    latest = next(work for state in reversed(farm.states) if not state.full for work in state.work if work.id == app)
    whole = farm.commit(full=True).states[-1]
    (again,) = (work for work in whole.work if work.id == app)
    assert (again.name, again.reason, again.nodes, again.tasks) == (
        latest.name,
        latest.reason,
        latest.nodes,
        latest.tasks,
    )
    return latest


def test_a_failed_job_has_its_name_its_cause_and_its_node():
    farm = Farm(nodes=1)
    app = farm.submit(name="sweep", tasks=2)
    farm.end(app, "1.1", 3)
    assert (entry_of(farm, app).status, entry_of(farm, app).tasks.failed) == ("running", 1)
    farm.end(app, "0.1")
    entry = entry_of(farm, app)
    assert (entry.name, entry.status, entry.nodes) == ("sweep", "failed", ["n1"])
    assert entry.reason.message == "1 of 2 tasks failed. Task 1 failed on n1: it exited with 3."


def test_a_failed_start_does_not_name_the_command():
    farm = Farm(nodes=1)
    app = farm.submit(name="secret")
    farm.end(app, "0.1", None, "unstartable")
    assert entry_of(farm, app).reason.message == "Its command could not be started."


def test_work_inside_a_reservation_has_its_nodes_or_its_reason():
    farm = Farm(nodes=1)
    room = farm.reserve()
    first, second = farm.submit(reservation=room), farm.submit(reservation=room)
    assert (entry_of(farm, first).inside, entry_of(farm, first).nodes) == (room, ["n1"])
    assert entry_of(farm, second).reason.code == "reservation_full"
    assert "has no room for it now" in farm.ask("explain", id=second).message


def test_a_service_that_keeps_crashing_says_so():
    farm = Farm(nodes=1)
    app = farm.submit(kind="service")
    farm.end(app, "0.1", 7)
    farm.live_through(2)
    farm.end(app, "0.2", 7)
    assert entry_of(farm, app).reason.message == (
        "Instance 0 ended (exited, code 7), and starts again soon. That is 2 times in a row."
    )


def test_a_node_that_is_out_has_who_why_and_until_when():
    farm = Farm(nodes=1)
    farm.ask("node_metrics", node="sick", capacity={"memory_mb": 1024}, healthy=False, health_note="fan")
    farm.ask("vary_off", nodes=["n1"], reason="disk swap", deadline="1h")
    off = farm.picture.nodes["n1"].varied_off
    assert (off.by, off.reason, (off.deadline - off.time).total_seconds()) == ("head", "disk swap", 3600)
    assert farm.picture.nodes["sick"].health_note == "fan"


def test_a_node_lists_when_its_work_runs_and_what_is_booked():
    farm = Farm(nodes=1)
    farm.submit(time_limit=600, grace=10)
    window = farm.ask("add_window", nodes=["n1"], start="2030-01-01T00:00:00Z", duration=60).window
    (node,) = farm.ask("query_occupancy").nodes
    (held,) = node.allocations
    assert 610 <= (held.end - held.started).total_seconds() <= 611
    assert node.bookings == [window.id]
