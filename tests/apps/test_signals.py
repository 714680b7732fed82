"""What the master tells nodes about signals, warnings and input."""

import pytest

from rmbus.cluster.app_facts import SIGNALS_KEPT, SecretChosen
from rmbus.manager.apps.permits import read_permit
from rmbus.manager.apps.signals import DELIVERY_SECONDS
from rmbus.messages.orders import FEATURES
from rmbus.messages.signals import WarningOrder, parse_signal
from tests.support.farm import TIMING, Farm


@pytest.fixture
def farm():
    farm = Farm(TIMING + '[classes]\nnormal = {default = true}\nshort = {default_run_time = "1m"}\n', nodes=0)
    farm.add_agent("n1", {"memory_mb": 8192, "cpu": 2}, features=FEATURES)
    return farm


def entry(farm, app, task="0.1"):
    return farm.running(app)[task].entries[f"{app}.{task}"]


def signals(farm, app):
    return {task: [each.signal for each in entry(farm, app, task).signals] for task in farm.running(app)}


def test_a_signal_reaches_the_tasks_that_run_and_none_that_start_later(farm):
    app = farm.submit(tasks=3)
    assert "to 2 tasks" in farm.change("signal", id=app, signal="USR1").message
    assert farm.change("signal", id=f"{app}.1", signal="HUP").ok
    assert farm.change("signal", id=app, signal="HUP", task=2).error == "conflict"
    assert farm.change("signal", "bob", id=app, signal="KILL").error == "not_authorized"
    assert signals(farm, app) == {"0.1": ["USR1"], "1.1": ["USR1", "HUP"]}
    farm.end(app, "0.1")
    assert signals(farm, app) == {"1.1": ["USR1", "HUP"], "2.1": []}


def test_a_new_master_delivers_the_signal_whose_order_was_lost(farm):
    app = farm.submit()
    assert farm.ask("signal", sender="alice", id=app, signal="USR1").ok
    farm.orders.clear()
    farm.take_over()
    farm.live_through(1)
    farm.change("signal", id=app, signal="USR2")
    assert [(each.number, each.signal) for each in entry(farm, app).signals] == [(1, "USR1"), (2, "USR2")]


def test_a_signal_is_refused_rather_than_dropped(farm):
    app = farm.submit()
    replies = [farm.change("signal", id=app, signal="USR1") for _ in range(SIGNALS_KEPT + 1)]
    assert [each.error for each in replies] == [None] * SIGNALS_KEPT + ["too_large"]
    farm.live_through(DELIVERY_SECONDS)
    assert farm.change("signal", id=app, signal="USR1").ok
    farm.add_agent("old", {"memory_mb": 8192, "cpu": 2})
    assert "too old" in farm.change("signal", id=farm.submit(nodes=["old"]), signal="USR1").message
    for needs in ({"warning": {"signal": "USR1"}}, {"stdin": True}):
        assert farm.app(farm.submit(nodes=["old"], **needs)).reason.code == "needs_upgrade"


def test_a_drain_warns_first_and_a_cancel_does_not(farm):
    drained, cancelled = (farm.submit(warning={"signal": "USR1", "before": 30}, time_limit=100) for _ in range(2))
    assert entry(farm, drained).warning == WarningOrder("USR1", 30, after=70)
    farm.change("cancel", id=cancelled)
    farm.change("vary_off", "head", nodes=["n1"], deadline="1s")
    farm.live_through(3)
    assert [(entry(farm, app).stop, entry(farm, app).warn) for app in (drained, cancelled)] == [(1, 1), (1, 0)]


def test_a_lead_that_is_longer_than_the_limit_leaves_time_to_set_a_handler(farm):
    assert entry(farm, farm.submit(warning={"signal": "USR1"}, time_limit=30)).warning.after == 15


def test_steps_can_be_signalled_and_warned_without_their_script(farm):
    job = farm.submit(warning={"signal": "USR2", "before": 30, "target": "steps"}, time_limit=100)
    assert farm.change("signal", id=job, signal="INT", target="steps").error == "conflict"
    farm.live_through(10)
    step = farm.submit(step={"job": job})
    for name, target in (("INT", "steps"), ("HUP", "command"), ("QUIT", "all")):
        farm.change("signal", id=job, signal=name, target=target)
    assert (signals(farm, job), signals(farm, step)) == ({"0.1": ["HUP", "QUIT"]}, {"0.1": ["INT", "QUIT"]})
    assert entry(farm, job).warning.signal is None
    assert entry(farm, step).warning == WarningOrder("USR2", 30, after=pytest.approx(60, abs=0.5), to_all=True)
    farm.change("vary_off", "head", nodes=["n1"], deadline="1s")
    farm.live_through(3)
    assert entry(farm, job).warn and entry(farm, step).warn


def test_a_move_gives_no_limit_to_a_task_that_runs(farm):
    app = farm.submit(tasks=2, parallel=1)
    farm.live_through(1)
    assert farm.change("move", id=app, **{"class": "short"}).ok
    assert entry(farm, app).time_limit is None
    farm.end(app, "0.1")
    assert entry(farm, app, "1.1").time_limit == 60


def test_only_the_owner_gets_a_permit_to_enter(farm):
    farm.manager.recorder.record(SecretChosen(secret := b"key"))
    app = farm.submit()
    for user in ("bob", "head"):
        assert farm.change("open_channel", user, id=app, interactive=True).error == "not_authorized"
    own, admins = farm.change("open_channel", id=app, interactive=True), farm.change("open_channel", "head", id=app)
    assert read_permit(secret, "alice", own.permit, farm.now) == (app, True)
    assert read_permit(secret, "bob", own.permit, farm.now) is None
    assert read_permit(secret, "head", admins.permit, farm.now) == (app, False)


@pytest.mark.parametrize(
    "more", [{"tasks": 2}, {"retries": 1}, {"kind": "service"}, {"pty": {"rows": 1, "columns": 1}}]
)
def test_input_is_refused_for_work_that_could_not_all_have_it(farm, more):
    assert farm.ask("submit", sender="alice", command=["cat"], stdin=True, **more).error == "invalid"


def test_a_signal_is_read_as_people_write_it():
    assert {parse_signal(each) for each in ("TERM", "sigterm", " SIGTERM ", "15", 15)} == {"TERM"}
    for wrong in ("", "0", "USR3", "999"):
        with pytest.raises(ValueError, match="not a signal"):
            parse_signal(wrong)
