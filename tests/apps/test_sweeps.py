"""Index lists, items, single tasks and reruns, on the core."""

import random

import pytest

from rmbus.cluster.cluster import Cluster
from rmbus.manager.apps.bounds import RERUN_SECONDS
from rmbus.messages.indexes import MAX_CHOSEN, Indexes
from rmbus.messages.orders import FEATURES
from rmbus.messages.scripts import with_item
from tests.support.farm import Farm

SECRET = {"TOKEN": "hush" * 200}


def assert_snapshot_is_whole(farm):
    copy = Cluster()
    for fact in farm.cluster.as_facts():
        copy.apply(fact)
    assert list(copy.as_facts()) == list(farm.cluster.as_facts())
    assert copy.apps.footprints == farm.cluster.apps.footprints
    assert copy.apps.ended._totals == farm.cluster.apps.ended._totals


def launches(farm, **fields):
    """What each task of a new job is told, by its index."""
    assert farm.ask("submit", sender="alice", **fields).ok
    tasks = [(task, order.launches[task.launch]) for order in farm.orders for task in order.tasks if task.launch]
    return {int(task.variables["RMBUS_TASK"]): (task, launch) for task, launch in tasks}


def modern_farm():
    farm = Farm(nodes=0)
    farm.add_agent("n1", {"memory_mb": 8192, "cpu": 8}, features=FEATURES)
    return farm


@pytest.mark.parametrize("seed", range(50))
def test_an_index_list_behaves_as_the_set_that_it_names(seed):
    rng = random.Random(seed)
    starts = rng.sample(range(200), rng.randint(1, 4))
    ranges = [range(start, start + rng.randint(1, 40), rng.randint(1, 5)) for start in starts]
    indexes = Indexes.parse(" , ".join(f"{each.start}-{each.stop - 1}:{each.step}" for each in ranges))
    plain, cut, holes = sorted(set().union(*ranges)), rng.randrange(200), set(rng.sample(range(240), 30))
    assert list(indexes) == list(Indexes.parse(str(indexes))) == [indexes.at(n) for n in range(len(indexes))] == plain
    assert [number for number in range(250) if number in indexes] == plain
    assert list(indexes.from_on(cut, holes)) == [each for each in plain if each >= cut and each not in holes]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"indexes": "5-1"}, "ends before it starts"),
        ({"indexes": "1-9:0"}, "step is 0"),
        ({"indexes": "0-9%2"}, "`parallel` limits"),
        ({"indexes": ","}, "not a number"),
        ({"indexes": "0-1000000"}, "the most is 1000000"),
        ({"indexes": "0-99999:2,1-99999:2"}, "overlap"),
        ({"indexes": "0-40000:2,2"}, "overlap and so make 20001 parts"),
        ({"indexes": "1-4", "tasks": 3}, "4 are listed"),
        ({"indexes": "1-4", "gang": True}, "anything but an array"),
        ({"items": ["a"], "kind": "service"}, "anything but an array"),
        ({"items": ["a" * 16_000], "command": ["{}" * 100]}, "would make a command"),
        ({"script": "#!/bin/sh\r\ntrue\r\n"}, "CRLF"),
        ({"script": "\ufeff#!/bin/sh\n"}, "byte order mark"),
        ({"script": "import os\n"}, "names its interpreter"),
        ({"output_mode": "append"}, "without a file"),
    ],
)
def test_refusals_name_their_cause(fields, cause):
    reply = Farm().ask("submit", sender="alice", **{"command": ["true"]} | fields)
    assert reply.error == "invalid" and cause in reply.message


def test_an_item_is_one_argument_and_never_code():
    assert with_item(["gzip"], "a b") == ["gzip", "a b"]
    assert with_item(["cp", "{}", "--to=x/{}.gz"], "$(a)") == ["cp", "$(a)", "--to=x/$(a).gz"]
    assert with_item(["sh", "-c", "echo {}"], "; rm") == ["sh", "-c", "echo {}", "; rm"]
    task, launch = launches(Farm(), command=["echo"], items=["a", "b"])[1]
    assert (launch.command, task.variables["RMBUS_ITEM"]) == (["echo", "b"], "b")


def test_a_script_waits_for_a_node_that_can_run_it_and_stays_private():
    farm = Farm()
    app = farm.submit(command=["job.sh"], script="#!/bin/sh\necho hush\n", items=["hush"])
    assert farm.app(app).reason.code == "needs_upgrade" and farm.app(f"{app}.0", "alice").item == "hush"
    assert "hush" not in repr([farm.app(app, "bob"), farm.app(f"{app}.0", "bob"), farm.states])


@pytest.mark.parametrize(("mode", "is_emptied"), [(None, True), ("append", False), ("truncate", True)])
def test_files_can_be_named_for_a_tasks_own_number(mode, is_emptied):
    fields = {"indexes": "4,9", "numbered": True, "output": "{user}/{id}_{task:03}-{number}", "output_mode": mode}
    task, _ = launches(modern_farm(), command=["true"], **fields)[9]
    assert (task.output, bool(task.emptied)) == ("alice/1_009-3", is_emptied)


def test_a_tasks_own_number_names_it_and_no_other_work():
    farm = Farm()
    array, later = farm.submit(indexes="10-50:10", numbered=True, notes={"account": "lab"}), farm.submit()
    farm.take_over()
    assert later.endswith("_0007") and farm.app(array).notes == {"account": "lab"}
    assert [(farm.app(number).id, farm.app(number).task) for number in ("2", "6")] == [(array, 10), (array, 50)]
    assert farm.change("cancel", id="6").ok and farm.app(array).cancelled_tasks == "50"
    assert "only task 10" in farm.change("amend", id="2", priority=1).message
    assert farm.change("submit", id=array[:-1] + "3", command=["true"]).error == "invalid"


def test_single_tasks_are_cancelled_and_the_rest_go_on():
    farm = Farm(nodes=1)
    app = farm.submit(indexes="1-9:2,20", retries=3)
    assert farm.change("cancel", "bob", id=f"{app}.1").error == "not_authorized"
    assert "its tasks are 1-9:2,20" in farm.change("cancel", id=f"{app}.2").message
    assert farm.change("cancel", id=app, tasks="1,5,9").message == f"cancelled 3 tasks of job {app}"
    assert farm.app(app).waiting_tasks == "7,20"
    assert_snapshot_is_whole(farm)
    farm.take_over()
    farm.finish_stopping()
    for task in ("3.1", "7.1", "20.1"):
        farm.end(app, task)
    ended = farm.app(app)
    assert (ended.status, ended.counts.cancelled, ended.counts.succeeded) == ("cancelled", 3, 3)
    assert [farm.app(f"{app}.{task}").status for task in (1, 3, 5)] == ["cancelled", "succeeded", "cancelled"]
    assert "name the cancelled ones" in farm.change("rerun", id=app).message
    assert farm.change("rerun", id=app, tasks="1-9").tasks == 3
    for task in ("1.2", "5.1", "9.1"):
        farm.end(app, task)
    assert farm.app(app).status == "succeeded"


def test_a_rerun_hours_later_runs_only_the_failed_tasks_with_what_they_had():
    farm = Farm()
    app = farm.submit(tasks=4, environment=SECRET, resources={"cpu": 0.5})
    for task, code, cause in [(0, 137, "memory"), (1, 0, "exited"), (2, 3, "exited"), (3, 137, "memory")]:
        farm.end(app, f"{task}.1", code, cause)
    groups = [(each.cause, each.exit_code, each.tasks) for each in farm.app(app).failures]
    assert groups == [("memory", None, "0,3"), ("exited", 3, "2")]
    assert_snapshot_is_whole(farm)
    farm.now += 8 * 3600
    farm.take_over()
    farm.live_through(2)
    assert farm.change("rerun", "bob", id=app).error == "not_authorized"
    assert farm.change("rerun", id=app, resources={"memory_mb": 99_999}).error == "invalid"
    reply = farm.ask("rerun", sender="alice", id=app, resources={"memory_mb": 2048}, time_limit=60)
    told = [launch for order in farm.orders for launch in order.launches.values()]
    assert (reply.id, reply.tasks) == (app, 3) and {(x.environment["TOKEN"], x.time_limit) for x in told} == {
        (SECRET["TOKEN"], 60)
    }
    farm.deliver()
    assert farm.app(app).resources == {"memory_mb": 2048, "cpu": 0.5}
    assert_snapshot_is_whole(farm)
    for task in ("0.2", "2.2", "3.2"):
        farm.end(app, task)
    assert (farm.app(app).status, farm.app(app).failures, farm.starts.total()) == ("succeeded", [], 7)
    assert not farm.cluster.apps.footprints and "nothing to rerun" in farm.change("rerun", id=app).message


def test_a_cancelled_array_with_failures_goes_on_from_where_it_was():
    farm = Farm(nodes=1)
    app = farm.submit(tasks=4)
    farm.end(app, "0.1", 1)
    farm.change("cancel", id=app)
    farm.finish_stopping()
    assert farm.change("rerun", id=app).tasks == 4
    for task in ("0.2", "1.2", "2.2", "3.1"):
        farm.end(app, task)
    assert farm.app(app).status == "succeeded"


def test_a_gang_is_rerun_whole():
    farm = Farm()
    app = farm.submit(tasks=2, gang=True)
    farm.end(app, "0.1")
    farm.end(app, "1.1", 1)
    assert farm.change("rerun", id=f"{app}.1").error == "conflict"
    assert farm.change("rerun", id=app).ok and set(farm.running(app)) == {"0.2", "1.2"}
    farm.end(app, "1.2")
    farm.end(app, "0.2", 2)
    assert [(each.exit_code, each.tasks) for each in farm.app(app).failures] == [(2, "0")]


def test_a_failed_jobs_environment_goes_after_some_days():
    farm = Farm()
    app = farm.submit(environment=SECRET)
    farm.end(app, "0.1", 1)
    farm.now += RERUN_SECONDS
    farm.live_through(1)
    assert "hush" not in repr(list(farm.cluster.as_facts()))
    assert "submit it again" in farm.change("rerun", id=app).message
    assert_snapshot_is_whole(farm)


def test_only_so_many_tasks_are_cancelled_singly():
    farm = Farm()
    app = farm.submit(tasks=1_000_000)
    assert farm.change("cancel", id=app, tasks=f"4-{MAX_CHOSEN + 3}").ok
    assert farm.change("cancel", id=f"{app}.0").error == "too_large"
    assert farm.app(app).waiting_tasks == f"{MAX_CHOSEN + 4}-999999"


@pytest.mark.parametrize("seed", range(20))
def test_each_task_succeeds_once_through_random_failures_cancels_and_reruns(seed):
    rng, farm, successes = random.Random(seed), Farm(), []
    app = farm.submit(indexes="2-20:3,30-33", environment=SECRET, retries=seed % 2)
    for _ in range(40):
        task, action = rng.choice([*sorted(farm.running(app)), None]), rng.random()
        if task and action < 0.6:
            farm.end(app, task, code := int(action < 0.35))
            successes += [] if code else [task.partition(".")[0]]
        elif action < 0.9:
            farm.change(rng.choice(["cancel", "rerun"]), id=app, tasks=f"{rng.randrange(30)}-33:{rng.randint(1, 4)}")
        else:
            rng.choice([farm.finish_stopping, farm.take_over, lambda: farm.change("rerun", id=app)])()
        assert_snapshot_is_whole(farm)
    for _ in range(40):
        farm.finish_stopping()
        farm.change("rerun", id=app, tasks="0-40")
        farm.live_through(1)
        for task in farm.running(app):
            farm.end(app, task)
            successes.append(task.partition(".")[0])
        if farm.app(app).status == "succeeded":
            break
    assert sorted(map(int, successes)) == [*range(2, 21, 3), 30, 31, 32, 33] and max(farm.starts.values()) == 1
    assert farm.app(app).status == "succeeded"
