"""The manual's examples and the Python helpers, on the kit."""

from contextlib import aclosing

import pytest

from rmbus.client import Allocated, ApplicationMaster, Apps, RequestFailed, Work
from tests.manual.examples import blocks

SHELL, KIT_TEST = blocks("docs/masters.md", "python")


def defined_by(text):
    names = {"__name__": "example"}
    exec(text, names)
    return names


def test_the_manuals_test(rmbus_kit):
    defined_by(KIT_TEST)["test_work_survives_a_lost_node"](rmbus_kit)
    assert rmbus_kit.picture.nodes["n2"].status == "lost"


async def test_the_distributed_shell_runs_more_tasks_than_fit_at_once(rmbus_kit):
    rmbus_kit.add_node("n1", {"memory_mb": 1024, "cpu": 1})
    launched = []
    rmbus_kit.exit_code_of = lambda launch: launched.append(launch.command) or 0
    app = rmbus_kit.submit_master().id
    async with ApplicationMaster(rmbus_kit.client("alice"), app) as master:
        await defined_by(SHELL)["shell"](master, 7, ["hostname"])
    assert (rmbus_kit.app(app).status, launched) == ("succeeded", [["hostname"]] * 7)
    assert len(SHELL.splitlines()) < 50


async def test_the_helper_resizes_through_a_restart_and_reports_a_refusal(rmbus_kit):
    rmbus_kit.add_node("n1")
    async with ApplicationMaster(rmbus_kit.client("alice"), rmbus_kit.submit_master().id) as master:
        events = master.events()
        master.ask(1, {"memory_mb": 1024}, places=["n1"])
        first = await anext(events)
        rmbus_kit.restart_head()
        master.resize(first.id, {"memory_mb": 2048})
        grown = await anext(events)
        assert (type(grown), grown.id, grown.version) == (Allocated, first.id, 1)
        master.ask(1, {"gpu": 1})
        with pytest.raises(RequestFailed, match="largest on offer"):
            await anext(events)


def test_a_wait_fails_with_the_schedulers_reason(rmbus_kit):
    rmbus_kit.add_node("n1")
    master = rmbus_kit.submit_master()
    master.register()
    master.ask(2, {"memory_mb": 8192})
    with pytest.raises(AssertionError, match=r"1 of 2 allocations came in 5 s. The nodes .* full: none has 8 GB"):
        master.wait_for_allocations(2, seconds=5)


async def test_an_orchestrator_runs_on_the_kit_and_never_hangs(rmbus_kit, monkeypatch):
    monkeypatch.setattr("rmbus.testing.clients.PATIENCE", 20)
    rmbus_kit.add_node("n1")
    orchestrator = rmbus_kit.orchestrator("main")
    orchestrator.want(Work("a", "alice", {"memory_mb": 8192}, processes=2))
    async with aclosing(orchestrator.updates()) as updates:
        assert len((await anext(updates)).granted) == 1
        with pytest.raises(AssertionError, match=r"a: The nodes .* full: none has 8 GB"):
            await anext(updates)


async def test_the_helper_withdraws_blacklists_releases_and_stops(rmbus_kit):
    for name in ("n1", "n2"):
        rmbus_kit.add_node(name, {"memory_mb": 2048, "cpu": 2})
    async with ApplicationMaster(rmbus_kit.client("alice"), rmbus_kit.submit_master().id) as master:
        events = master.events()
        master.blacklist("n1")
        request = master.ask(3, {"memory_mb": 1024})
        first, second = await anext(events), await anext(events)
        assert (first.node, second.node) == ("n2", "n2")
        master.withdraw(request)
        master.release(first.id)
        assert (await anext(events)).exit_code == -100
        await master.launch(second.id, ["sleep", "600"])
        await master.stop(second.id)
        assert ((await anext(events)).exit_code, master.allocations) == (-105, {})


async def test_the_python_api_keeps_a_service_running(rmbus_kit):
    rmbus_kit.add_node("n1")
    apps = Apps(rmbus_kit.client("alice"))
    service = (await apps.start_service(["serve"], 2)).id
    await apps.scale(service, 3)
    assert rmbus_kit.app(service).counts.running == 3
