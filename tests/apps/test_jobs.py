import pytest

from tests.support.farm import TIMING, Farm


def test_an_array_runs_within_its_limit_and_keeps_only_a_cursor():
    farm = Farm()
    app = farm.submit(tasks=1_000_000, parallel=3)
    assert set(farm.running(app)) == {"0.1", "1.1", "2.1"}
    farm.end(app, "1.1")
    assert set(farm.running(app)) == {"0.1", "2.1", "3.1"}
    assert (farm.app(app).counts.waiting, farm.app(app).reason.code) == (999_996, "parallel")
    assert len(list(farm.cluster.as_facts())) < 25


def test_a_task_is_retried_and_then_fails_the_job_with_its_code():
    farm = Farm()
    app = farm.submit(tasks=2, retries=1)
    farm.end(app, "0.1", 3)
    farm.end(app, "0.2", 4)
    assert farm.app(app).status == "running"
    farm.end(app, "1.1")
    info = farm.app(app)
    assert (info.status, info.exit_code, info.counts.failed, info.counts.succeeded) == ("failed", 4, 1, 1)
    assert (farm.work(app, "rmbus").status, farm.cluster.allocations) == ("failed", {})


def test_a_command_that_cannot_start_ends_the_whole_array_at_once():
    farm = Farm(nodes=1, cpu=4)
    app = farm.submit(tasks=1000, retries=5)
    farm.end(app, "0.1", 127, "unstartable")
    farm.finish_stopping()
    assert (farm.app(app).status, farm.app(app).exit_code, len(farm.starts)) == ("failed", 127, 4)
    assert [task.cause for task in farm.app(app).tasks] == ["unstartable", "failed", "failed", "failed"]


@pytest.mark.parametrize(
    ("config", "opts_in", "preempted"),
    [("", False, False), ("", True, True), ("preemptable = true", False, True), ("preemptable = false", True, False)],
)
def test_submitted_work_is_preempted_only_if_it_or_its_class_opts_in(config, opts_in, preempted):
    farm = Farm(f"{TIMING}[classes.normal]\n{config}")
    first = farm.submit(tasks=4, preemptable=opts_in)
    second = farm.submit("bob", tasks=2)
    farm.finish_stopping()
    assert (len(farm.running(first)), len(farm.running(second))) == ((2, 2) if preempted else (4, 0))


@pytest.mark.parametrize("requeue", [True, False])
def test_preemption_requeues_without_using_a_retry(requeue):
    farm = Farm(nodes=1)
    first = farm.submit(tasks=2, preemptable=True, requeue=requeue, grace=7)
    second = farm.submit("bob")
    (eviction,) = farm.work(first, "rmbus").evicting.values()
    assert eviction.deadline.timestamp() == farm.now + 7
    farm.live_through(200)
    assert not farm.running(second)
    farm.finish_stopping()
    farm.end(second, "0.1")
    assert sorted(task[-1] for task in farm.running(first)) == (["1", "2"] if requeue else ["1"])
    assert farm.app(first).counts.failed == (not requeue)


def test_a_node_that_returns_within_the_grace_keeps_its_tasks():
    farm = Farm()
    app = farm.submit()
    node = farm.running(app)["0.1"]
    node.silent = True
    farm.live_through(600)
    assert farm.picture.nodes[node.name].status == "lost"
    node.silent = False
    farm.end(app, "0.1")
    assert (farm.app(app).status, len(farm.starts)) == ("succeeded", 1)


def test_after_the_grace_a_task_is_requeued_and_its_old_copy_is_ordered_away():
    farm = Farm()
    app = farm.submit()
    node = farm.running(app)["0.1"]
    node.silent = True
    farm.live_through(640)
    assert set(farm.running(app)) == {"0.1", "0.2"}
    node.silent = False
    farm.live_through(1)
    assert set(farm.running(app)) == {"0.2"}


def test_a_new_supervisor_loses_the_tasks_and_an_older_one_is_refused():
    farm = Farm(nodes=1)
    app, node = farm.submit(), farm.nodes["n1"]
    node.restart()
    farm.live_through(1)
    assert [task.cause for task in farm.app(app).tasks] == ["node_restarted", None]
    node.run -= 1
    assert farm.beat(node).error == "conflict"


def test_a_missing_task_is_gone_only_if_the_report_echoes_its_order():
    farm = Farm(nodes=1)
    app, node = farm.ask("submit", command=["true"]).id, farm.nodes["n1"]
    farm.orders.clear()
    farm.live_through(1)
    assert set(farm.running(app)) == {"0.1"}
    node.reports.clear()
    farm.live_through(1)
    assert set(farm.running(app)) == {"0.2"}


def test_a_gang_starts_together_and_runs_again_together():
    farm = Farm()
    blocker = farm.submit("bob", tasks=2)
    app = farm.submit(tasks=3, gang=True, retries=1)
    assert not farm.running(app)
    farm.end(blocker, "0.1")
    nodes = [farm.running(app)[f"{rank}.1"] for rank in range(3)]
    variables = nodes[2].entries[f"{app}.2.1"].variables
    assert (variables["RMBUS_RANK"], variables["RMBUS_PEERS"]) == ("2", ",".join(node.name for node in nodes))
    farm.end(app, "0.1")
    farm.end(app, "1.1", 1)
    farm.finish_stopping()
    assert set(farm.running(app)) == {"0.2", "1.2", "2.2"}
    farm.end(app, "1.2", 9)
    farm.finish_stopping()
    assert (farm.app(app).status, farm.app(app).exit_code) == ("failed", 9)


def test_only_the_owner_and_admins_may_cancel_move_or_see_the_command():
    farm = Farm(TIMING + "[classes.normal]\ndefault = true\n[classes.night]\n[classes.vip]\nusers = ['bob']")
    app = farm.submit(environment={"TOKEN": "hush"})
    for kind, fields in (("cancel", {}), ("move", {"class": "night"}), ("read_logs", {})):
        assert farm.change(kind, "bob", id=app, **fields).error == "not_authorized"
    assert [farm.app(app, sender).command for sender in ("bob", None, "alice")] == [None, None, ["true"]]
    assert farm.change("move", "head", id=app, **{"class": "vip"}).error == "not_authorized"
    assert farm.change("move", id="1", **{"class": "night"}).ok
    assert (farm.work(app, "rmbus").class_name, set(farm.running(app))) == ("night", {"0.1"})
    farm.change("cancel", id="1")
    assert farm.app(app).status == "running"
    farm.finish_stopping()
    assert farm.app(app).status == "cancelled"
    assert "hush" not in repr(farm.states) + repr(list(farm.cluster.as_facts()))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"command": []}, "`command` is empty"),
        ({"command": ["a\0b"]}, "$.command[0]"),
        ({"folder": "here"}, "absolute"),
        ({"class": "nromal"}, "did you mean 'normal'"),
        ({"resources": {"gpu": 1}}, "The largest on offer is 8 GB, 2 cpu"),
        ({"tasks": 5, "gang": True}, "could hold only 4"),
        ({"tasks": 1_000_001}, "$.tasks"),
        ({"labels": {"os": "plan9"}}, "no node"),
        ({"time_limit": 7200}, "allows 1h at most"),
        ({"kind": "service", "retries": 1}, "no meaning for a service"),
        ({"reservation": "9"}, "no application"),
    ],
)
def test_what_could_never_run_is_refused_at_once(fields, cause):
    farm = Farm(TIMING + "[classes.normal]\nmax_run_time = '1h'")
    assert cause in farm.ask("submit", **{"command": ["true"]} | fields).message
    assert not farm.cluster.apps.all


def test_a_class_gives_its_default_run_time():
    farm = Farm(TIMING + "[classes.normal]\ndefault_run_time = '10m'\nmax_run_time = '1h'")
    assert [farm.app(farm.submit(**fields)).time_limit for fields in ({}, {"time_limit": 900})] == [600, 900]


def test_work_goes_only_to_nodes_that_would_run_it():
    farm = Farm(nodes=0)
    farm.add_nodes("for-orchestrators")
    app = farm.submit()
    farm.add_agent("mine", {"memory_mb": 1024, "cpu": 1})
    farm.deliver()
    assert farm.running(app)["0.1"].name == "mine"
    farm.nodes["mine"].single_user = True
    farm.live_through(1)
    assert not farm.ask("submit", sender="alice", command=["true"]).ok
    assert farm.ask("submit", sender="head", command=["true"]).ok


def test_a_repeated_submission_takes_effect_once():
    farm = Farm()
    first = farm.ask("submit", request_id="r", command=["true"])
    farm.take_over()
    assert farm.ask("submit", request_id="r", command=["true"]) == first
    assert farm.ask("submit", command=["true"]).id == first.id[:-1] + "2"


def test_a_waiting_query_is_answered_at_the_next_change_or_its_deadline():
    farm = Farm()
    app = farm.submit(tasks=2)
    assert farm.ask("query_app", id=app, wait=5, version=farm.app(app).version) is None
    farm.end(app, "0.1")
    assert [reply.app.counts.succeeded for reply in farm.late_replies.values()] == [1]
    farm.ask("query_app", id=app, wait=5, version=farm.app(app).version)
    farm.wait(5)
    assert len(farm.late_replies) == 2


def test_ended_work_is_kept_to_a_bound(monkeypatch):
    monkeypatch.setattr("rmbus.cluster.apps.MAX_ENDED_APPS", 2)
    farm = Farm()
    for _ in range(4):
        farm.end(farm.submit(), "0.1")
    first = farm.ask("query_apps", limit=1)
    assert [app.id[-1] for app in first.apps + farm.ask("query_apps", after=first.next).apps] == ["4", "3"]


def test_a_larger_priority_goes_first_among_a_users_own_work():
    farm = Farm(nodes=1, cpu=1)
    first, early, late, bobs = farm.submit(), farm.submit(), farm.submit(), farm.submit("bob", priority=-5)
    farm.change("amend", id=late, priority=1)
    farm.change("cancel", "bob", id=bobs)
    farm.end(first, "0.1")
    assert (bool(farm.running(early)), bool(farm.running(late))) == (False, True)


def test_work_is_cancelled_when_its_lifetime_ends():
    farm = Farm()
    app = farm.submit(lifetime=10)
    farm.live_through(11)
    farm.finish_stopping()
    assert (farm.app(app).status, farm.app(app).reason.code) == ("cancelled", "expired")


def test_an_id_from_before_a_takeover_can_be_submitted_once():
    farm = Farm()
    app = farm.ask("new_app", sender="alice").id
    farm.take_over()
    assert farm.submit(id=app) == farm.submit(id=app, tasks=9) == app
    assert farm.app(app).counts.total == 1
    assert farm.ask("submit", command=["true"], id=app[:-1] + "7").error == "invalid"
