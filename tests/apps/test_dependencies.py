import pytest

from rmbus.cluster.recent import Recent
from rmbus.messages.fields import moment
from tests.support.farm import Farm


def waiting_for(farm, *after, user="alice", **fields):
    """Each of `after` is an id, or a tuple of an id and a condition."""
    listed = [(each,) if isinstance(each, str) else each for each in after]
    options = {name: fields.pop(name) for name in ("any_one", "keep_waiting", "one_at_a_time") if name in fields}
    targets = [dict(zip(("id", "until"), each, strict=False)) for each in listed]
    return farm.submit(user, dependencies={"after": targets, **options}, **fields)


def standing(farm, *apps):
    infos = [farm.app(each) for each in apps]
    return [info.reason.code if info.reason else info.status for info in infos]


def settle(farm):
    while farm.manager.is_due(farm.now):
        farm.manager.plan(farm.now)
    farm.live_through(1)


@pytest.mark.parametrize("from_snapshot", [False, True])
@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("succeeds", ["running", "running", "dependency_failed"]),
        ("fails", ["dependency_failed", "running", "running"]),
        ("is cancelled", ["dependency_failed", "running", "running"]),
    ],
)
def test_each_condition_before_and_after_the_end(ending, expected, from_snapshot):
    farm = Farm(cpu=8)
    first = farm.submit(hold=True)
    early = [waiting_for(farm, (first, until)) for until in ("success", "end", "failure")]
    beside = waiting_for(farm, (first, "start"))
    assert farm.app(beside).reason.message == "It waits for job 1 to start."
    farm.take_over(from_snapshot=from_snapshot)
    farm.change("release", id=first)
    assert standing(farm, *early, beside) == ["dependency"] * 3 + ["running"]
    farm.change("cancel", id=first) if ending == "is cancelled" else farm.end(first, "0.1", int(ending == "fails"))
    farm.finish_stopping()
    late = [waiting_for(farm, (first, until)) for until in ("success", "end", "failure")]
    assert standing(farm, *early) == standing(farm, *late) == expected


def test_all_or_any_one():
    farm = Farm(cpu=8)
    a, b, c = farm.submit(), farm.submit(), farm.submit()
    both, either = waiting_for(farm, b, c), waiting_for(farm, a, b, c, any_one=True)
    neither = waiting_for(farm, a, (b, "failure"), any_one=True)
    assert farm.ask("explain", id=either).message.startswith("It waits for job 1 to succeed, job 2 to succeed or job 3")
    farm.end(a, "0.1", 1)
    farm.take_over(from_snapshot=True)
    assert standing(farm, both, either, neither) == ["dependency"] * 3
    farm.end(b, "0.1")
    assert standing(farm, both, either, neither) == ["dependency", "running", "dependency_failed"]
    assert [each.id for each in farm.app(both).dependencies.after] == [c]
    farm.end(c, "0.1")
    assert (standing(farm, both), farm.cluster.apps.awaited.waiters.keys()) == (["running"], {a, b})


def test_one_task_is_waited_for_and_not_the_rest():
    farm = Farm(nodes=1, cpu=8)
    array = farm.submit(tasks=3, parallel=2, retries=1)
    waiters = [waiting_for(farm, (f"{array}.{n}", until)) for n, until in enumerate(("success", "failure", "start"))]
    farm.end(array, "1.1", 1)
    assert standing(farm, *waiters) == ["dependency"] * 3
    farm.end(array, "1.2", 1)
    farm.end(array, "0.1")
    assert standing(farm, *waiters) == ["running"] * 3


def test_a_failure_cancels_a_long_chain_and_a_rerun_revives_it():
    farm = Farm()
    chain = [farm.submit()]
    for _ in range(1200):  # Longer than Python could recurse, and than one slice.
        chain.append(waiting_for(farm, chain[-1], environment={"A": "b"}))
    patient, given_up = waiting_for(farm, chain[1], keep_waiting=True), waiting_for(farm, chain[0])
    assert not farm.manager.scheduler.reasons
    farm.end(chain[0], "0.1", 1)
    farm.take_over(from_snapshot=True)
    settle(farm)
    assert standing(farm, chain[1], chain[-1], patient) == ["dependency_failed"] * 2 + ["dependency_lost"]
    assert farm.app(chain[1]).reason.message == "It needs job 1 to succeed, but that job failed."
    farm.change("cancel", id=given_up)
    assert farm.change("rerun", id=chain[0]).ok
    farm.take_over(from_snapshot=True)
    settle(farm)
    assert standing(farm, chain[1], chain[-1], patient, given_up) == ["dependency"] * 3 + ["dependency_failed"]
    farm.end(chain[0], "0.2")
    assert farm.running(chain[1])["0.1"].launches[f"{chain[1]}.0.1"].environment == {"A": "b"}


def test_a_job_that_two_failures_cancelled_needs_both_rerun():
    farm = Farm()
    a, b = farm.submit(), farm.submit()
    last = waiting_for(farm, a, b)
    for each in (a, b):
        farm.end(each, "0.1", 1)
    farm.change("rerun", id=a)
    farm.end(a, "0.2")
    assert standing(farm, last) == ["dependency_failed"]
    farm.change("rerun", id=b)
    farm.end(b, "0.2")
    assert standing(farm, last) == ["running"]


def test_the_same_task_of_another_array():
    farm = Farm(cpu=8)
    first = farm.submit(tasks=4, parallel=3)
    second = waiting_for(farm, (first, "same_task"), tasks=4)
    third = waiting_for(farm, (second, "same_task"), tasks=4)
    assert farm.app(second).reason.message == "It waits for the same tasks of job 1 to succeed."
    farm.end(first, "2.1")
    farm.end(first, "1.1", 1)
    farm.take_over(from_snapshot=True)
    farm.end(second, "2.1")
    assert (list(farm.running(second)), list(farm.running(third))) == ([], ["2.1"])
    for app, tasks in ((first, "30"), (second, "03"), (third, "023")):
        for task in tasks:
            farm.end(app, f"{task}.1")
    assert standing(farm, second, third) == ["dependency_failed"] * 2
    farm.take_over(from_snapshot=True)
    farm.change("rerun", id=first)
    for app, task in ((first, "1.2"), (second, "1.1"), (third, "1.1")):
        assert list(farm.running()) == [f"{app}.{task}"]
        farm.end(app, task)
    assert standing(farm, first, second, third) == ["succeeded"] * 3


def test_a_task_with_no_counterpart_waits_for_the_whole_array():
    farm = Farm(cpu=8)
    first = farm.submit(indexes="1,3")
    second = waiting_for(farm, (first, "same_task"), tasks=6)
    farm.end(first, "3.1")
    assert list(farm.running(second)) == ["3.1"]
    farm.end(first, "1.1")
    assert len(farm.running(second)) == 6


def test_one_job_of_a_name_at_a_time():
    farm = Farm(cpu=8)
    plain, _ = farm.submit(name="x"), farm.submit("bob", name="x")
    a, b, c = (waiting_for(farm, one_at_a_time=True, name="x") for _ in range(3))
    farm.change("cancel", id=f"{a}.0")
    assert farm.app(b).reason.message.endswith("first job 1.")
    farm.end(plain, "0.1")
    farm.change("rerun", id=f"{a}.0")  # It is older, but the turn is taken.
    farm.take_over(from_snapshot=True)
    assert standing(farm, a, b, c) == ["one_at_a_time", "running", "one_at_a_time"]
    farm.end(b, "0.1")
    assert standing(farm, a, c) == ["running", "one_at_a_time"]
    other = farm.submit(name="y")
    farm.change("cancel", id=a)
    farm.change("amend", id=other, name="x")
    farm.finish_stopping()
    assert standing(farm, c) == ["running"]


def test_work_begins_to_wait_for_room_when_its_time_has_come():
    farm = Farm(nodes=1, cpu=1)
    busy, begin = farm.submit(), farm.now + 5
    app = farm.submit(begin=moment(begin).isoformat())
    farm.take_over(from_snapshot=True)
    farm.live_through(4)
    assert (standing(farm, app), farm.app(app).estimate) == (["begin_time"], None)
    farm.live_through(2)
    assert farm.cluster.work["rmbus", app].since >= begin
    farm.end(busy, "0.1")
    assert standing(farm, app) == ["running"]


def test_a_job_that_is_forgotten_can_still_be_depended_on():
    farm = Farm()
    farm.cluster.apps.ended = Recent(1, 10**6, 10**9)
    good, bad, last = (farm.submit(tasks=1) for _ in range(3))
    for app in (good, bad, last):
        farm.end(app, "0.1", int(app == bad))
    farm.take_over(from_snapshot=True)
    assert farm.ask("query_app", id=good).error == "not_found"
    apps = [waiting_for(farm, each) for each in ("1", f"{good}.0", (bad, "failure"), bad)]
    assert standing(farm, *apps) == ["running"] * 3 + ["dependency_failed"]
    refusal = farm.ask("submit", command=["true"], dependencies={"after": [{"id": f"{bad}.0"}]})
    assert "too long ago to tell which tasks" in refusal.message


@pytest.mark.parametrize(
    ("fields", "after", "cause"),
    [
        ({}, [{"id": "99"}], "there is no application '99'"),
        ({}, [{"id": "x_²"}], "there is no application"),
        ({}, [{"id": "1.2"}], "has no task 2"),
        ({}, [{"id": "2.0"}], "only an array's tasks"),
        ({"gang": True}, [{"id": "1", "until": "same_task"}], "only an array can wait"),
        ({}, [{"id": "1.0"}] * 101, "more than 100 single tasks"),
        ({}, [{"id": "1"}] * 10_001, "length <= 10000"),
        ({"kind": "reservation", "command": []}, [{"id": "1"}], "no meaning for a reservation"),
        ({"begin": "2999-01-01T00:00:00Z"}, [], "more than 366 days"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_nothing(fields, after, cause):
    farm = Farm()
    farm.submit(tasks=2), farm.submit(tasks=2, gang=True)
    assert cause in farm.ask("submit", **{"command": ["true"], "dependencies": {"after": after}} | fields).message
    assert len(farm.cluster.apps.all) == 2


def test_a_user_has_a_limit_of_unmet_dependencies(monkeypatch):
    monkeypatch.setattr("rmbus.manager.apps.dependencies.MAX_DEPENDENCIES_OF_USER", 2)
    farm = Farm()
    a, b = farm.submit(), farm.submit()
    waiting_for(farm, a, b)
    assert farm.change("submit", command=["true"], dependencies={"after": [{"id": b}]}).error == "too_large"
    farm.end(a, "0.1")
    assert standing(farm, waiting_for(farm, b)) == ["dependency"]
