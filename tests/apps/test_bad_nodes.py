import random

import pytest

from tests.support.farm import Farm


def run(farm, app, fails, seconds=5, patience=2000):
    """A task fails at once if `fails(node, index)`, and otherwise succeeds after so many seconds."""
    started = {}
    for _ in range(patience):
        while due := [
            (task, fails(node.name, int(task.split(".")[0])))
            for task, node in farm.running(app).items()
            if fails(node.name, int(task.split(".")[0])) or started.setdefault(task, farm.now) + seconds <= farm.now
        ]:
            for task, failed in due:
                farm.end(app, task, int(failed))
        if farm.cluster.apps.all[app].ended:
            break
        farm.live_through(1)
    return farm.app(app)


def on_n1(node, _index):
    return node == "n1"


@pytest.mark.parametrize("slots", [1, 2, 8])
def test_an_array_with_one_retry_survives_a_black_hole(slots):
    farm = Farm(nodes=10, cpu=slots)
    assert run(farm, farm.submit(tasks=125 * slots, retries=1), on_n1).status == "succeeded"


@pytest.mark.parametrize(("nodes", "slots", "bad"), [(10, 1, 1), (10, 8, 1), (2, 1, 1), (10, 4, 5)])
def test_an_array_with_no_retries_loses_little(nodes, slots, bad):
    farm = Farm(nodes=nodes, cpu=slots)
    info = run(farm, farm.submit(tasks=200), lambda node, _: int(node[1:]) <= bad)
    assert 0 < info.counts.failed <= bad * (2 * slots + 5)


def test_an_array_that_fits_on_the_black_hole_alone_tries_another_node():
    farm = Farm(nodes=2, cpu=4)
    assert run(farm, farm.submit(tasks=40, parallel=2), on_n1).counts.failed <= 5


def test_show_and_nodes_name_the_avoided_node_also_after_a_takeover():
    farm = Farm(nodes=2, cpu=4)
    app = farm.submit(tasks=100)
    run(farm, app, on_n1, patience=8)
    farm.take_over(from_snapshot=True)
    farm.live_through(1)
    info = farm.app(app)
    assert [(each.node, each.failures) for each in info.avoided] == [("n1", info.counts.failed)]
    assert "stays off n1" in info.reason.message
    assert [node.avoided_by for node in farm.ask("query_occupancy").nodes] == [[app], []]


@pytest.mark.parametrize("nodes", [1, 2, 5])
def test_a_script_that_fails_everywhere_ends_at_once_and_takes_no_node(nodes):
    farm = Farm(nodes=nodes, cpu=2)
    for user in ("alice", "bob", "carol"):
        assert run(farm, farm.submit(user, tasks=60), lambda *_: True, patience=1).counts.failed == 60
    assert {node.status for node in farm.picture.nodes.values()} == {"online"}


@pytest.mark.parametrize("seed", range(3))
def test_a_sweep_of_which_half_fails_keeps_its_nodes(seed):
    rng, farm = random.Random(seed), Farm(nodes=5, cpu=2)
    bad, began = {index for index in range(200) if rng.random() < 0.5}, farm.now
    run(farm, farm.submit(tasks=200), lambda _, index: index in bad)
    assert farm.now - began < 1.6 * 5 * (200 - len(bad)) / 10


def test_a_job_goes_back_to_an_avoided_node_when_no_other_is_left():
    farm = Farm(nodes=2, cpu=4)
    app = farm.submit(tasks=100)
    run(farm, app, on_n1, patience=8)
    farm.change("vary_off", "head", nodes=["n2"])
    farm.live_through(6)
    assert "n1" in {node.name for node in farm.running(app).values()}


def test_a_retry_waits_a_little_for_another_node_and_then_makes_do():
    farm = Farm(nodes=2, cpu=1)
    app, _ = farm.submit(retries=1), farm.submit("bob")
    first = farm.running(app)["0.1"]
    farm.end(app, "0.1", 1)
    assert not farm.running(app)
    farm.live_through(11)
    assert farm.running(app) == {"0.2": first}


@pytest.mark.parametrize(("nodes", "tries"), [(1, 1), (2, 2), (5, 3)])
@pytest.mark.parametrize("shape", [{}, {"kind": "service"}, {"gang": True}])
def test_a_command_that_cannot_start_is_tried_on_up_to_three_nodes(nodes, tries, shape):
    farm = Farm(nodes=nodes)
    app = farm.submit(**shape)
    while running := farm.running(app):
        farm.end(app, next(iter(running)), 127, "unstartable")
    info = farm.app(app)
    assert (info.status, info.exit_code, len({task.node for task in info.tasks})) == ("failed", 127, tries)
    assert len(info.tasks) == tries


def test_two_users_put_a_node_out_for_a_growing_time_and_one_never_does():
    farm = Farm(nodes=3, cpu=4)
    for minutes in (10, 20):
        for _ in range(2):
            run(farm, farm.submit("alice", tasks=40), on_n1)
        assert farm.picture.nodes["n1"].status == "online"
        run(farm, farm.submit("bob", tasks=40), on_n1, patience=8)
        farm.take_over(from_snapshot=True)
        (node,) = farm.ask("query_occupancy", status="unhealthy").nodes
        assert (node.name, "alice's" in node.health_note, "bob's" in node.health_note) == ("n1", True, True)
        farm.change("cancel", "bob", id=next(farm.cluster.apps.live()).id)
        farm.finish_stopping()
        farm.live_through(60 * minutes - 10)
        assert farm.picture.nodes["n1"].status == "unhealthy"
        farm.live_through(11)
        assert farm.picture.nodes["n1"].status == "online"


def test_only_a_small_part_of_the_cluster_is_put_out_and_an_admin_can_put_it_back():
    farm = Farm(nodes=6, cpu=4)
    for user in ("alice", "bob"):
        run(farm, farm.submit(user, tasks=80), lambda node, _: node in ("n1", "n2"))
    (node,) = farm.ask("query_occupancy", status="unhealthy").nodes
    assert farm.change("vary_on", "head", nodes=[node.name]).nodes == {node.name: "online"}
