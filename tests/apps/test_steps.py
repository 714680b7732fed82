"""A script that starts steps in its job's room."""

import random

import pytest

from tests.apps.test_ranks import entry, lab, nodes_of, variables


def step(farm, job, task=0, overlap=False, whole=False, keep_going=False, **fields):
    options = {"job": job, "task": task, "overlap": overlap, "whole": whole, "keep_going": keep_going}
    return farm.submit(step=options, **fields)


def finish(farm, app):
    for task in list(farm.running(app)):
        farm.end(app, task)


def test_the_script_runs_once_takes_no_place_and_learns_its_room():
    farm = lab()
    job = farm.submit(node_count=2, ranks=3)
    assert nodes_of(farm, job) == ["n1"]
    wanted = {"RMBUS_NODES": "n1,n2", "RMBUS_RANKS_ON_NODES": "2,1", "RMBUS_RANKS": "3"}
    assert wanted.items() <= variables(farm, job, "0.1").items()
    first = step(farm, job)
    assert nodes_of(farm, first) == ["n1", "n1", "n2"]
    wanted = {"RMBUS_APP": job, "RMBUS_TASK": "0", "RMBUS_STEP": "0", "RANK": "2", "MASTER_ADDR": "10.0.0.1"}
    assert wanted.items() <= variables(farm, first, "2.1").items()
    assert (entry(farm, first, "2.1").room.memory_mb, entry(farm, first, "0.1").memory_mb) == (2048, 1024)
    assert [each.id for each in farm.ask("query_apps").apps] == [job]
    assert [each.id for each in farm.ask("query_apps", steps_of=job).apps] == [first]
    finish(farm, first)
    finish(farm, job)
    assert (farm.app(job).status, farm.app(job).nodes, farm.cluster.allocations) == ("succeeded", ["n1", "n2"], {})


def test_a_round_robin_numbers_ranks_in_turns_until_a_node_is_full():
    farm = lab()
    job = farm.submit(node_count=2, ranks=8)
    own = farm.submit(step={"job": job, "round_robin": True}, ranks=6)
    assert nodes_of(farm, own) == ["n1", "n2", "n1", "n2", "n1", "n1"]
    wanted = {"RMBUS_RANK": "3", "RMBUS_LOCAL_RANK": "1", "RMBUS_NODE_RANK": "1", "RMBUS_PEERS": "n1,n2,n1,n2,n1,n1"}
    assert wanted.items() <= variables(farm, own, "3.1").items()


@pytest.mark.parametrize(
    ("fields", "nodes"),
    [
        ({"node_count": 2}, ["n1", "n2"]),
        ({"ranks": 5}, ["n1"] * 4 + ["n2"]),
        ({"node_count": 2, "ranks": 5}, ["n1"] * 3 + ["n2"] * 2),
        ({"nodes": ["n2"], "ranks": 1}, ["n2"]),
        ({"blacklist": ["n1"]}, ["n2"] * 4),
        ({"ranks": 3, "resources": {"cpu": 2}}, ["n1", "n1", "n2"]),
    ],
)
def test_a_step_can_be_narrowed(fields, nodes):
    farm = lab()
    assert nodes_of(farm, step(farm, farm.submit(node_count=2, ranks=8), **fields)) == nodes


@pytest.mark.parametrize(
    ("sender", "fields", "cause"),
    [
        ("alice", {"ranks": 9}, "9 ranks don't fit"),
        ("alice", {"node_count": 3}, "on 3 nodes don't fit"),
        ("alice", {"nodes": ["n7"]}, "no room on n7"),
        ("alice", {"resources": {"gpu": 1}}, "don't fit"),
        ("alice", {"retries": 1}, "no meaning for a step"),
        ("bob", {}, "belongs to alice"),
        ("head", {}, "belongs to alice"),
    ],
)
def test_a_step_that_could_never_start_is_refused(sender, fields, cause):
    farm = lab()
    job = farm.submit(node_count=2, ranks=8)
    assert cause in farm.ask("submit", sender=sender, command=["true"], step={"job": job}, **fields).message


def test_steps_wait_for_room_in_turn_unless_they_overlap_and_keep_their_numbers_through_a_takeover():
    farm = lab()
    job = farm.submit(node_count=1, ranks=2)
    whole, second, third = step(farm, job, ranks=1, whole=True), step(farm, job), step(farm, job)
    assert (entry(farm, whole, "0.1").cpu, farm.app(second).reason.code) == (2, "job_full")
    farm.take_over(from_snapshot=True)
    farm.live_through(1)
    beside = step(farm, job, overlap=True)
    assert (len(farm.running(beside)), farm.app(beside).step.number) == (2, 3)
    finish(farm, whole)
    assert [len(farm.running(each)) for each in (second, third)] == [2, 0]
    finish(farm, second)
    assert len(farm.running(third)) == 2


@pytest.mark.parametrize("keep_going", [False, True])
def test_a_failed_rank_stops_its_step_unless_that_keeps_going_and_never_its_job(keep_going):
    farm = lab()
    job = farm.submit(ranks=2)
    own = step(farm, job, keep_going=keep_going)
    farm.end(own, "0.1", 3)
    assert entry(farm, own, "1.1").stop != keep_going
    finish(farm, own)
    assert (farm.app(own).status, farm.app(own).exit_code, farm.app(job).status) == ("failed", 3, "running")


@pytest.mark.parametrize("shape", [{}, {"ranks": 2, "node_count": 1}, {"ranks": 2, "node_count": 2}, {"ranks": 6}])
def test_steps_end_with_their_script_and_the_room_is_kept_until_then(shape):
    farm = lab()
    job = farm.submit(**shape)
    running, waiting, held = step(farm, job), step(farm, job), len(farm.cluster.allocations)
    finish(farm, job)
    farm.take_over(from_snapshot=True)
    farm.live_through(1)
    assert (farm.app(waiting).status, len(farm.cluster.allocations)) == ("cancelled", held)
    farm.finish_stopping()
    assert (farm.app(running).status, farm.app(job).status, farm.cluster.allocations) == ("cancelled", "succeeded", {})


def test_each_task_of_an_array_has_its_own_steps_and_files():
    farm = lab()
    job = farm.submit(indexes="4,7", ranks=2)
    assert variables(farm, job, "7.1")["RMBUS_RANKS_ON_NODES"] == "2"
    steps = [step(farm, job, 4), step(farm, f"{job}.7", output="{id}_{task}.{step}.{rank}", folder="/x")]
    assert entry(farm, steps[1], "1.1").emptied == ["1_7.0.1"]
    farm.change("signal", id=job, signal="USR1", target="steps", task=7)
    assert [len(entry(farm, each, "0.1").signals) for each in steps] == [0, 1]
    farm.end(job, "4.1")
    farm.finish_stopping()
    assert [farm.app(each).status for each in steps] == ["cancelled", "running"]


def test_one_node_can_have_one_gpu_for_all_of_its_ranks():
    farm = lab(gpu=1)
    job = farm.submit(node_count=2, ranks=4, resources={"gpu": 1, "cpu": 2}, resources_per_node=True)
    own = step(farm, job, whole=True)
    assert [entry(farm, own, task).gpus for task in farm.running(own)] == [[0]] * 4


def test_a_job_inside_a_reservation_has_steps_in_its_own_place():
    farm = lab()
    held = farm.reserve(resources={"cpu": 2, "memory_mb": 2048})
    own = step(farm, farm.submit(reservation=held, resources={"cpu": 1}))
    assert farm.running(own) and farm.running(farm.submit(reservation=held, resources={"cpu": 1}))


def test_all_the_steps_that_fit_start_when_a_large_one_ends():
    farm = lab(cpu=40)
    job = farm.submit(node_count=1, ranks=40, resources={"memory_mb": 100})
    large, *small = step(farm, job, ranks=1, whole=True), *(step(farm, job, ranks=1) for _ in range(41))
    finish(farm, large)
    assert [len(farm.running(each)) for each in small] == [1] * 40 + [0]


def test_a_job_is_requeued_and_held_with_its_steps():
    farm = lab()
    job = farm.submit(node_count=2, ranks=2)
    own = step(farm, job)
    farm.change("requeue", id=job, hold=True)
    farm.finish_stopping()
    assert (farm.app(own).status, farm.cluster.allocations) == ("cancelled", {})
    farm.change("release", id=job)
    assert list(farm.running(job)) == ["0.2"]


def test_a_reservation_has_steps_too():
    farm = lab()
    held = farm.reserve(node_count=2, tasks=3)
    own = step(farm, held)
    assert nodes_of(farm, own) == ["n1", "n1", "n2"]
    farm.change("cancel", id=held)
    farm.finish_stopping()
    assert (farm.app(own).status, farm.cluster.allocations) == ("cancelled", {})


@pytest.mark.parametrize("how", ["drained", "lost", "lost while idle", "restarted", "failed"])
def test_the_whole_job_runs_again_when_another_node_than_the_scripts_is_in_trouble(how):
    farm = lab(nodes=3)
    job = farm.submit(node_count=2, ranks=2, retries=int(how == "failed"))
    own = step(farm, job, ranks=1 if how == "lost while idle" else 2)
    second = farm.nodes[farm.app(job).nodes[1]]
    if how == "drained":
        farm.change("vary_off", "head", nodes=[second.name], deadline="0s")
    elif how == "restarted":
        second.restart()
    elif how == "failed":
        farm.end(job, "0.1", 1)
    else:
        second.silent, second.reports = True, {}
    if how == "lost":
        farm.end(own, "0.1", 1)
    farm.live_through(7)
    farm.finish_stopping()
    assert list(farm.running(job)) == ["0.2"]
    again = step(farm, job)
    assert (farm.app(again).step.number, variables(farm, again, "1.1")["RMBUS_ATTEMPT"]) == (0, "2")


def test_steps_are_stopped_at_their_jobs_time_limit():
    farm = lab()
    job = farm.submit(ranks=2, node_count=2, time_limit=5)
    own = step(farm, job)
    farm.live_through(7)
    assert entry(farm, own, "1.1").stop
    farm.finish_stopping()
    assert farm.app(job).reason.code == "time_limit"


@pytest.mark.parametrize("seed", range(12))
def test_whatever_happens_no_room_is_left_held_and_nothing_starts_twice(seed):
    chance, farm, jobs = random.Random(seed), lab(nodes=3), []
    shapes = [{}, {"node_count": 2, "tasks": 3}, {"node_count": 2, "ranks": 3}, {"ranks": 5}, {"tasks": 2, "ranks": 2}]
    for _ in range(80):
        node, tasks, move = chance.choice([*farm.nodes.values()]), sorted(farm.running()), chance.randrange(12)
        if move < 2 or not jobs:
            jobs.append(farm.submit(chance.choice("ab"), retries=1, preemptable=True, **chance.choice(shapes)))
        elif move < 6:
            job, how = chance.choice(jobs), chance.choice(["overlap", "whole", "keep_going"])
            owner, ranks = farm.app(job).user, chance.choice([None, 1])
            farm.change("submit", owner, command=["x"], ranks=ranks, step={"job": job, how: True})
        elif move < 8 and tasks:
            farm.end(*chance.choice(tasks).split(".", 1), chance.randrange(2))
        elif move == 8:
            farm.change("vary_off", "head", nodes=[node.name], deadline="0s")
            farm.change("vary_on", "head", nodes=[node.name])
        elif move == 9:
            node.restart()
        elif move == 10:
            farm.take_over(from_snapshot=chance.random() < 0.7)
        farm.finish_stopping() if chance.random() < 0.3 else farm.live_through(1)
        reasons = [app.verdict.reason for app in farm.cluster.apps.all.values() if app.verdict]
        assert "internal_error" not in [each.code for each in reasons if each]
    for job in jobs:
        farm.change("cancel", "head", id=job)
    farm.live_through(2)
    farm.finish_stopping()
    apps = farm.cluster.apps
    assert (farm.cluster.allocations, apps.live_by_user, apps.steps_of, apps.ports) == ({}, {}, {}, {})
    assert max(farm.starts.values()) == 1


def test_ranks_share_part_of_a_node_and_leave_the_rest_to_other_steps():
    farm = lab(gpu=2)
    job = farm.submit(node_count=1, ranks=4, resources={"cpu": 4, "memory_mb": 4096, "gpu": 2}, resources_per_node=True)
    (room,) = farm.ask("query_room", id=job).nodes
    assert (room.node, room.ranks, room.resources) == ("n1", 4, {"memory_mb": 4096, "cpu": 4, "gpu": 2})
    half = {"step": {"job": job, "shared": {"gpu": 1, "memory_mb": 2048}}, "resources": {"memory_mb": 0}, "ranks": 2}
    first, second, third = (farm.submit(**half) for _ in range(3))
    entries = [entry(farm, app, task) for app in (first, second) for task in ("0.1", "1.1")]
    assert [(each.gpus, each.cpu, each.memory_mb) for each in entries] == [([0], 2, 2048)] * 2 + [([1], 2, 2048)] * 2
    farm.end(first, "0.1")
    assert farm.app(third).status == "waiting"
    farm.end(first, "1.1")
    assert entry(farm, third, "1.1").gpus == [0]


def test_ranks_of_a_whole_step_can_each_have_their_own_gpu():
    farm = lab(gpu=2)
    job = farm.submit(node_count=1, ranks=2, resources={"gpu": 1})
    own = farm.submit(step={"job": job, "whole": True, "shared": {}}, resources={"gpu": 1})
    entries = [entry(farm, own, task) for task in ("0.1", "1.1")]
    assert [(each.gpus, each.memory_mb) for each in entries] == [([0], 2048), ([1], 2048)]
    farm.ask("cancel", id=job)
    assert farm.ask("query_room", id=job).nodes == []
