import pytest

from rmbus.messages.fields import moment
from tests.apps.test_dependencies import settle, standing, waiting_for
from tests.support.farm import TIMING, Farm

CLASSES = f'{TIMING}[classes]\nnormal = {{default = true, max_run_time = "2h"}}\nother = {{}}\n'


def signalling_farm(config=CLASSES, cpu=2):
    farm = Farm(config, nodes=0)
    farm.add_agent("n1", {"memory_mb": 8192, "cpu": cpu}, features=("signals",))
    return farm


def test_a_hold_lets_running_tasks_go_on_and_starts_no_more():
    farm = Farm(nodes=1)
    app = farm.submit(tasks=4)
    farm.change("hold", id=app)
    farm.take_over(from_snapshot=True)
    farm.end(app, "0.1")
    assert (list(farm.running(app)), standing(farm, app), len(farm.cluster.allocations)) == (["1.1"], ["held"], 1)
    farm.change("release", id=app)
    assert list(farm.running(app)) == ["1.1", "2.1"]


@pytest.mark.parametrize("shape", [{"tasks": 2, "gang": True}, {"kind": "service"}, {"master": {}}])
def test_any_kind_of_program_can_be_held_and_requeued(shape):
    farm = Farm()
    app = farm.submit(hold=True, **shape)
    assert (farm.cluster.allocations, farm.work(app, "rmbus").reason.code) == ({}, "held")
    farm.change("release", id=app)
    assert farm.change("requeue", id=app, hold=True).ok
    farm.finish_stopping()
    assert (farm.cluster.allocations, standing(farm, app)) == ({}, ["held"])
    farm.change("release", id=app)
    assert (list(farm.running(app)), farm.app(app).restarts) == (["0.2", "1.2"][: shape.get("tasks", 1)], 1)


def test_only_an_admin_lifts_an_admins_hold():
    farm = Farm()
    app = farm.submit(hold=True)
    assert farm.change("release", "bob", id=app).error == "not_authorized"
    farm.change("hold", "head", id=app)
    farm.change("hold", id=app)
    assert farm.change("release", id=app).error == "not_authorized"
    assert farm.change("release", "head", id=app).ok


@pytest.mark.parametrize("task", [None, 0])
def test_a_task_that_requeues_itself_runs_again_though_it_exits_with_0(task):
    farm = Farm()
    app = farm.submit(tasks=2)
    farm.ask("requeue", sender="alice", id=app if task is None else f"{app}.{task}")
    farm.orders.clear()
    farm.take_over(from_snapshot=True)
    farm.end(app, "0.1")
    farm.finish_stopping()
    assert sorted(farm.running(app)) == ["0.2", "1.2" if task is None else "1.1"]
    assert farm.running(app)["0.2"].entries[f"{app}.0.2"].variables["RMBUS_RESTARTS"] == "1"


def test_a_large_array_is_requeued_in_slices_and_only_once(monkeypatch):
    monkeypatch.setattr("rmbus.manager.apps.holds.SLICE", 2)
    farm = Farm(cpu=4)
    app = farm.submit(tasks=7)
    farm.change("requeue", id=app)
    farm.finish_stopping()
    farm.live_through(1)
    assert sorted(farm.running(app)) == [f"{task}.2" for task in range(7)]


def test_what_a_requeue_refuses():
    farm = Farm(cpu=8)
    once, gang, array = farm.submit(requeue=False), farm.submit(tasks=2, gang=True), farm.submit(tasks=2)
    farm.end(array, "0.1")
    for fields, cause in (
        ({"id": once}, "may not be requeued"),
        ({"id": f"{gang}.1"}, "only as a whole"),
        ({"id": f"{array}.0"}, "has already ended (succeeded)"),
        ({"id": f"{array}.2"}, "has no task 2"),
        ({"id": farm.reserve()}, "starts no command"),
    ):
        assert cause in farm.change("requeue", hold=True, **fields).message
    assert not any(app.held_by for app in farm.cluster.apps.live())


def test_an_update_changes_the_tasks_that_have_yet_to_start():
    farm = signalling_farm(cpu=4)
    app = farm.submit(tasks=4, parallel=1, resources={"memory_mb": 1024, "cpu": 0.5})
    assert farm.change("amend", id=app, resources={"memory_mb": 2048}, parallel=2, name="new", priority=3).ok
    farm.take_over(from_snapshot=True)
    sizes = [task.start.size.amounts() for task in farm.cluster.apps.tasks.values()]
    assert sizes == [{"memory_mb": 1024, "cpu": 0.5}, {"memory_mb": 2048, "cpu": 0.5}]
    farm.change("amend", id=app, parallel=0)
    assert (len(farm.running(app)), farm.app(app).name, farm.app(app).priority) == (4, "new", 3)
    assert "has its room already" in farm.change("amend", id=app, resources={"cpu": 1}).message


def test_an_update_joins_notes_to_those_that_it_has_and_can_forbid_a_requeue():
    farm = signalling_farm()
    app = farm.submit(notes={"account": "lab", "comment": "old", "qos": "low"})
    assert farm.change("amend", id=app, notes={"comment": "new", "qos": ""}, requeue=False).ok
    farm.take_over(from_snapshot=True)
    assert farm.app(app).notes == {"account": "lab", "comment": "new"}
    assert "may not be requeued" in farm.change("requeue", id=app).message
    assert farm.change("amend", id=app, notes={f"n{each}": "x" for each in range(15)}).error == "too_large"


def test_a_script_can_be_read_back_by_its_owner_while_it_is_kept():
    farm = Farm(nodes=0)
    farm.add_agent("n1", {"memory_mb": 8192, "cpu": 2}, features=("scripts",))
    app, plain = farm.submit(script="#!/bin/sh\ntrue\n", hold=True), farm.submit()
    assert farm.ask("read_script", sender="alice", id=app).script == "#!/bin/sh\ntrue\n"
    assert farm.ask("read_script", sender="bob", id=app).error == "not_authorized"
    assert "not submitted as a script" in farm.ask("read_script", sender="alice", id=plain).message
    farm.change("cancel", id=app)
    assert "no script is kept" in farm.ask("read_script", sender="alice", id=app).message


def test_a_refused_update_changes_nothing():
    farm = signalling_farm()
    app = farm.submit(hold=True, name="old")
    inside = farm.submit(hold=True, reservation=farm.reserve())
    for target, fields, cause in (
        (app, {"resources": {"memory_mb": 9000}}, "No node"),
        (app, {"blacklist": ["n1"]}, "node"),
        (app, {"time_limit": 7201}, "class normal allows"),
        (app, {"dependencies": {"after": [{"id": "77"}]}}, "no application"),
        (app, {"dependencies": {"after": [{"id": waiting_for(farm, waiting_for(farm, app))}]}}, "wait for itself"),
        (inside, {"resources": {"cpu": 2}}, "does not fit in reservation"),
    ):
        before = farm.cluster.apps.all[target].spec
        assert cause in farm.change("amend", id=target, name="new", **fields).message
        assert farm.cluster.apps.all[target].spec == before


def test_an_owner_shortens_a_running_jobs_limit_and_an_admin_lengthens_it():
    farm = signalling_farm()
    app = farm.submit(time_limit=3600)
    assert farm.change("amend", id=app, time_limit=3601).error == "not_authorized"
    assert farm.change("amend", id=app, time_limit=60).ok
    assert farm.change("amend", "head", id=app, time_limit=10_000).ok
    assert farm.change("amend", id=app, time_limit=9000).ok
    assert farm.app(app).time_limit == farm.cluster.work["rmbus", app].spec.time_limit == 9000


def test_a_limit_that_an_old_node_could_not_follow_is_refused():
    farm = Farm()
    assert "can't follow" in farm.change("amend", id=farm.submit(time_limit=60), time_limit=30).message


def test_dependencies_and_the_begin_time_can_be_replaced():
    farm = Farm()
    a, b = farm.submit(), farm.submit()
    app = waiting_for(farm, a, keep_waiting=True, begin=moment(farm.now + 999).isoformat())
    farm.end(a, "0.1", 1)
    farm.change("amend", id=app, dependencies={"after": [{"id": b}]})
    assert farm.app(app).reason.message == "It waits for job 2 to succeed."
    farm.change("amend", id=app, dependencies={})
    assert standing(farm, app) == ["begin_time"]
    farm.change("amend", id=app, begin=moment(farm.now).isoformat())
    assert (standing(farm, app), farm.cluster.apps.awaited.waiters) == (["running"], {})


def test_selection():
    farm = Farm(CLASSES)
    farm.submit(name="a", nodes=["n1"]), farm.submit("bob", name="a", nodes=["n2"], **{"class": "other"})
    farm.submit(name="b", hold=True)
    farm.end(farm.submit(name="b", nodes=["n2"]), "0.1")
    for fields, numbers in (
        ({"names": ["a"]}, "21"),
        ({"users": ["alice", "carol"], "names": ["a", "b"]}, "431"),
        ({"user": "alice", "users": ["bob"]}, ""),
        ({"classes": ["other"]}, "2"),
        ({"nodes": ["n[2-9]"]}, "42"),
        ({"ids": ["1", "3", "3", "99"], "statuses": ["waiting"]}, "3"),
        ({"after": "3"}, "21"),
    ):
        assert "".join(each.id[-1] for each in farm.ask("query_apps", **fields).apps) == numbers
    assert [each[-1] for each in farm.change("cancel_selected", names=["a", "b"], dry_run=True).ids] == ["3", "1"]
    assert farm.change("cancel_selected", users=["bob"]).error == "not_authorized"
    assert farm.change("cancel_selected").error == "invalid"
    assert len(farm.change("cancel_selected", "head", statuses=["running"]).ids) == 2


def test_a_listing_with_details_has_running_tasks_and_ends_a_page_that_is_full(monkeypatch):
    farm = Farm()
    farm.end(ended := farm.submit(), "0.1")
    array = farm.submit(tasks=2, nodes=["n1"])
    (brief,), (full,) = (farm.ask("query_apps", ids=[array], details=each).apps for each in (False, True))
    assert (brief.tasks, brief.allowed_nodes, brief.command) == ([], [], None)
    assert ([each.task for each in full.tasks], full.allowed_nodes, bool(full.command)) == ([0, 1], ["n1"], True)
    assert farm.ask("query_apps", "bob", ids=[array], details=True).apps[0].command is None
    end = farm.cluster.apps.all[ended].ended
    for since, listed in ((end - 1, [array, ended]), (end + 1, [array])):
        assert [each.id for each in farm.ask("query_apps", ended_since=moment(since).isoformat()).apps] == listed
    monkeypatch.setattr("rmbus.manager.apps.requests._DETAILS_ON_A_PAGE", 1)
    page = farm.ask("query_apps", details=True)
    assert (len(page.apps), page.next) == (1, array)


def test_a_cancel_by_selection_goes_in_slices_and_starts_no_dependent(monkeypatch):
    monkeypatch.setattr("rmbus.manager.apps.selection.CANCELLED_AT_ONCE", 2)
    monkeypatch.setattr("rmbus.manager.apps.selection.LOOKED_AT", 3)
    farm = Farm()
    chain, cancelled, after = [farm.submit(hold=True, name="x")], [], None
    for _ in range(6):
        chain.append(waiting_for(farm, (chain[-1], "end"), name="x"))
    others = [farm.submit(hold=True) for _ in range(4)]
    while len(cancelled) < len(chain):
        page = farm.change("cancel_selected", names=["x"], after=after)
        cancelled, after = cancelled + page.ids, page.next
        farm.take_over()
        settle(farm)
    assert (cancelled[::-1], after, farm.starts, standing(farm, *others)) == (chain, None, {}, ["held"] * 4)


def test_an_update_can_empty_the_list_of_excluded_nodes():
    farm = Farm(nodes=2, cpu=1)
    farm.submit(nodes=["n1"])
    app = farm.submit(blacklist=["n2"])
    assert not farm.running(app) and farm.app(app).blacklist == ["n2"]
    assert farm.change("amend", id=app, blacklist=[]).ok
    assert farm.running(app)


def test_a_misspelled_node_is_pointed_out():
    farm, warning = Farm(), "there is no node named n02"
    for field in ("nodes", "blacklist"):
        reply = farm.change("submit", command=["true"], hold=True, **{field: ["n1,n02"]})
        assert reply.warnings == [warning]
    assert warning in farm.change("amend", id=reply.id, blacklist=["n02"]).message
    refusal = farm.change("submit", command=["true"], nodes=["n02"])
    assert not refusal.ok and warning in refusal.message
    assert farm.change("submit", command=["true"], nodes=["n[1-2]"]).warnings == []


def test_one_task_is_listed_and_explained_by_its_job():
    farm = Farm()
    app = farm.submit(tasks=9, numbered=True)
    for name in ("1.3", f"{app}.3", "5"):
        assert [each.id for each in farm.ask("query_apps", ids=[name]).apps] == [app]
        assert farm.ask("explain", id=name).id == app


@pytest.mark.parametrize(("text", "cause"), [("train", "an id is like 7"), ("1_3", "7.3"), ("9", "too long ago")])
def test_what_is_no_id_is_told_from_an_unknown_one(text, cause):
    assert cause in Farm().change("cancel", id=text).message


def test_a_job_that_is_only_asked_about_has_the_default_size():
    farm = Farm(nodes=1, cpu=1, gpu=1)
    farm.submit()
    work = {"id": "new", "user": "bob", "resources": {"gpu": 1}}
    assert farm.ask("explain", work=work).fits_now == 1
    assert farm.ask("explain", work=work, as_job=True).fits_now == 0
