"""`rmbus backup` and `rmbus restore`, and files that can't be used."""

import json
import re
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from rmbus.cli import main
from rmbus.head.files import write_history
from rmbus.journal.claims import new_history
from tests.support.wire import job

DAMAGE = {
    "cut short": lambda data: data[:-5],
    "checksum does not match": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
    "format 99": lambda data: re.sub(rb"format \d+,", b"format 99,", data, count=1),
    "not an rmbus checkpoint": lambda _: b"someone's notes",
}


def rmbus(site, *arguments):
    """In this process, which saves starting Python each time."""
    result = CliRunner().invoke(main, [*map(str, arguments), "--broker", site.url], catch_exceptions=False)
    return result.exit_code, result.output


def test_a_restore_waits_for_the_heads_to_stop_and_then_outranks_their_checkpoints(site):
    head, wire, file = site.head(), site.wire(), site.folder / "backup"
    wire.add_nodes("n1", "n2")
    wire.ask("vary_off", nodes=["n2"])
    wire.report(job("a", "alice", 3))
    saved = wire.until(wire.allocations)
    assert rmbus(site, "backup", file) == (0, f"Wrote {file} (nodes: 2, work: 1, allocations: 3).\n")
    assert json.loads(rmbus(site, "backup", file, "--json")[1])["allocations"] == 3
    wire.ask("vary_on", nodes=["n2"])
    wire.report()

    code, output = rmbus(site, "restore", file)
    assert (code, "a head is running" in output) == (1, True)
    assert wire.allocations() == {}
    term = wire.ask("query_heads")["term"]

    assert head.stop() == 0
    code, output = rmbus(site, "restore", file)
    (replaced,) = site.folder.glob("backup.replaced-*")
    assert (code, str(replaced) in output) == (0, True)
    head.start().wait_until_ready()
    assert wire.allocations() == saved
    assert [node["status"] for node in wire.ask("query_occupancy")["nodes"]] == ["online", "offline"]
    assert wire.ask("query_heads")["term"] > term


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_file_is_named_and_left_as_it_is(site, cause, monkeypatch):
    monkeypatch.setattr("rmbus.cli.head.configure_logs", lambda: SimpleNamespace(problem=lambda: None))
    file = site.folder / "checkpoint"
    write_history(file, new_history("", 1, "nonce"))
    file.write_bytes(damaged := DAMAGE[cause](file.read_bytes()))
    for command in (["restore", file], ["backup", file], ["head", "--state-dir", site.folder, "--http", "127.0.0.1:0"]):
        code, output = rmbus(site, *command)
        assert code == 1
        assert f"{file} can't be used" in output
        assert cause in output
        assert file.read_bytes() == damaged


def test_there_is_nothing_to_back_up_before_a_head_has_run(site):
    code, output = rmbus(site, "backup", site.folder / "backup")
    assert (code, "no rmbus head has run" in output) == (3, True)
    assert not (site.folder / "backup").exists()
