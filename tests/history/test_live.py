"""The history of a real cluster with two heads."""

import csv
import io
import json
import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from rmbus.cli import main
from rmbus.client import Apps, Client, History
from rmbus.history import search
from rmbus.history.tables import connect
from rmbus.messages.history import QueryHistory
from tests.support.agents import real_agents
from tests.support.brokers import delete_queues
from tests.support.http import call
from tests.support.processes import eventually
from tests.test_schemas import validate


def rmbus(site, *arguments, user="head"):
    command = [str(arguments[0]), "--broker", site.broker.url(user), *map(str, arguments[1:])]
    return CliRunner().invoke(main, command, catch_exceptions=False)


def indexed(path, level="attempt"):
    try:
        with closing(connect(path)) as database:
            return search.find_records(database, QueryHistory(level=level))[0]
    except sqlite3.Error:
        return None


@pytest.fixture(scope="module")
def heads(shared_site):
    heads = [shared_site.head("h1"), shared_site.head("h2")]
    with real_agents(shared_site, ["here"], "--single-user"):
        shared_site.run("run", "--name", "=1+1", "--tag", "paper", "--time-limit", "1m", "--", "sh", "-c", "echo hi")
        shared_site.run("run", "--name", "killed", "--", "sh", "-c", "kill -9 $$")
        yield heads


def test_ended_work_is_listed_with_what_it_asked_for_and_used(shared_site, heads):
    first, killed = json.loads(rmbus(shared_site, "history", "--json").stdout)
    assert (first["status"], first["time_limit"], first["nodes"], first["exit_code"]) == ("succeeded", 60, ["here"], 0)
    assert (killed["exit_code"], killed["signal"], killed["command"][-1]) == (137, 9, "kill -9 $$")
    assert first["cpu_seconds"] >= 0
    table = rmbus(shared_site, "history", "--attempts", "--status", "Failed", "--node", "here", "--since", "1h ago")
    assert [line.split()[:4] for line in table.stdout.splitlines() if line[0].isdigit()] == [["2", "0", "1", "killed"]]
    (row,) = csv.DictReader(io.StringIO(rmbus(shared_site, "history", "1", "--csv").stdout))
    assert (row["name"], row["resources_cpu"], row["tags"]) == ("'=1+1", "1", "paper")
    assert "Nothing that has ended" in rmbus(shared_site, "history", "999").stderr
    tasks = json.loads(rmbus(shared_site, "history", "1.1", "2.0", "--attempts", "--json").stdout)
    assert [(each["name"], each["task"]) for each in tasks] == [("killed", 0)]
    assert "latest 1" in rmbus(shared_site, "history", "--limit", "1").stderr
    assert rmbus(shared_site, "history", "--since", "soon").exit_code == 2


def test_usage_stands_beside_decayed_usage(shared_site, heads):
    (row,) = json.loads(rmbus(shared_site, "usage", "--json").stdout)
    assert (row["user"], row["attempts"], row["cpu_hours"] > 0, row["decayed"]["memory_mb"] > 0) == ("head", 2, 1, 1)
    rows = csv.DictReader(io.StringIO(rmbus(shared_site, "usage", "--by", "tag,day", "--csv").stdout))
    assert {each["tag"] for each in rows} == {"", "paper"}
    table = rmbus(shared_site, "usage", "--since", "2020-01-05 08:00", "--until", "2999-02-01")
    assert "Decayed usage" in table.stdout
    assert "what still runs is not in them" in table.stderr
    assert "from 2020-01-05 through 2999-01-31" in table.stderr


async def test_commands_are_for_owners_and_admins_and_queries_need_a_login(shared_site, heads):
    for user, sees in (("ops", True), ("alice", False)):
        async with Client(shared_site.broker.url(user)) as client:
            assert [bool(each.command) async for each in History(client).find(limit=1)] == [sees, sees]
    assert shared_site.wire().call({"type": "query_usage"}, "rmbus.apps", user_id=None)["error"] == "not_authorized"
    assert call(heads[1], "query_history").status_code == 401
    assert len(call(heads[1], "query_history", "alice", names=["killed"]).json()["records"]) == 1


def test_the_stream_has_the_records(shared_site, heads):
    wire = shared_site.wire()
    messages = wire.follow("rmbus.history")
    wire.until(lambda: sum(len(each["records"]) for each in messages) >= 4)
    validate("history", messages[0])


@pytest.mark.long
def test_a_deleted_or_damaged_index_is_rebuilt_from_the_other_head(shared_site, heads):
    master, backup = (head.state_dir / "history.sqlite" for head in heads)
    records = indexed(master)
    eventually(lambda: indexed(backup) == records)
    delete_queues(shared_site.broker, ["rmbus.history"])
    backup.unlink()
    eventually(lambda: indexed(backup) == records)
    heads[1].stop()
    backup.write_bytes(b"x" * 5000)
    heads[1].start()
    eventually(lambda: indexed(backup) == records)
    assert backup.with_suffix(".sqlite.damaged").exists()


def test_a_backup_has_the_history(shared_site, heads):
    file = shared_site.folder / "backup"
    assert "backup.history" in rmbus(shared_site, "backup", file).stdout
    assert indexed(file.with_suffix(".history")) == indexed(heads[0].state_dir / "history.sqlite")


@pytest.mark.long
async def test_show_and_logs_find_work_that_the_master_has_forgotten(shared_site, heads):
    async with Client(shared_site.url) as client:
        apps = Apps(client)
        before = await apps.show("1")
        await client.vary_off("here")
        for _ in range(260):  # Their commands fill the master's memory of ended work.
            await apps.cancel((await apps.submit(["x" * 260_000], environment={})).id)
        assert (await apps.show("1")).version == "history"
        assert replace(await apps.show("1"), version=before.version) == before
        assert [each.data async for each in apps.logs("1")] == [b"hi\n"]
    assert [shared_site.run("logs", "1", *flags).stdout for flags in ([], ["-f"])] == ["hi\n", "hi\n"]
    assert "not_authorized" in shared_site.run("logs", "1", user="alice").stderr
    assert "echo hi" not in shared_site.run("show", "1", user="alice").stdout


@pytest.mark.long
def test_a_restore_brings_the_history_back_and_without_it_the_gap_is_reported(shared_site, heads):
    site, file, index = shared_site, shared_site.folder / "backup", heads[0].state_dir / "history.sqlite"
    rmbus(site, "backup", file)
    saved = rmbus(site, "history", "--json").stdout
    for head in heads:
        head.stop()
    delete_queues(site.broker, ["rmbus.history"])
    assert "lacks" in rmbus(site, "backup", site.folder / "other").stderr
    index.unlink()
    heads[0].start().wait_until_ready()
    assert "the history lacks" in rmbus(site, "history").stderr
    eventually(lambda: heads[0].metric("rmbus_history_missing_records"))
    heads[0].stop()
    assert "backup.history (records" in rmbus(site, "restore", file).stdout
    heads[0].start().wait_until_ready()
    eventually(lambda: rmbus(site, "history", "--json").output == saved)


@pytest.mark.long
def test_an_index_that_cannot_be_written_stops_no_work(shared_site, heads):
    site, index = shared_site, heads[0].state_dir / "history.sqlite"
    site.run("vary", "on", "here")
    index.unlink()
    index.mkdir()
    assert site.run("run", "--name", "meanwhile", "--", "echo", "x").stdout == "x\n"
    eventually(lambda: "can't write its history" in rmbus(site, "heads").output)
    assert "can't read its history" in rmbus(site, "history").output
    index.rmdir()
    eventually(lambda: "meanwhile" in rmbus(site, "history").stdout)
    eventually(lambda: not heads[0].metric("rmbus_head_problem", kind="history"))
