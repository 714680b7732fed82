"""What a head can't do is shown, and clears when it is mended."""

import asyncio
import json
import shutil
from types import SimpleNamespace

from rmbus.cli.logs import LogFile
from rmbus.head.checkpoints import Checkpoints
from rmbus.head.metrics import Metrics
from rmbus.head.problems import Problems
from tests.support.processes import eventually


def test_an_idle_master_and_its_backup_say_that_their_folders_are_gone(site):
    heads, wire = [site.head("h1"), site.head("h2")], site.wire()

    def troubled(word=""):
        listed = wire.ask("query_heads")["heads"]
        return {head["name"] for head in listed if any(word in each for each in head.get("problems", ()))}

    for head in heads:
        eventually((head.state_dir / "checkpoint").exists)
        head.state_dir.rename(f"{head.state_dir}.gone")
    eventually(lambda: troubled("its checkpoint") == troubled("its history") == {"h1", "h2"})
    assert "h2: it can't write its checkpoint" in site.run("status").stdout
    findings = json.loads(site.run("doctor", "--json").stdout)["findings"]
    assert sum(each["level"] == "problem" and "checkpoint" in each["message"] for each in findings) == 2
    assert [head.metric("rmbus_head_problem", kind="checkpoint") for head in heads] == [1, 1]
    for head in heads:
        head.state_dir.mkdir()
    eventually(lambda: not troubled())
    for head in heads:
        eventually((head.state_dir / "checkpoint").exists)
        assert head.metric("rmbus_head_problem") == 0


def test_a_disk_that_is_nearly_full(tmp_path, monkeypatch):
    monkeypatch.setattr("rmbus.head.checkpoints._PROBE_SECONDS", 0)
    problems = Problems((metrics := Metrics()).registry)
    checkpoints = Checkpoints(tmp_path, "h1", metrics, problems)
    for free, expected in [(5 * 2**20, [f"the disk of {tmp_path} is nearly full, with 5 MB free"]), (2**30, [])]:
        monkeypatch.setattr(shutil, "disk_usage", lambda _, free=free: SimpleNamespace(free=free))
        asyncio.run(checkpoints.finish(None))
        assert problems.messages == expected
    checkpoints.close()


def test_a_log_on_a_full_disk_is_a_problem_and_no_error(monkeypatch):
    with open("/dev/full", "wb", buffering=0) as full:  # noqa: PTH123
        monkeypatch.setattr("sys.stderr", SimpleNamespace(write=lambda text: full.write(b"x")))
        (file := LogFile()).write("a line")
        assert file.problem() == "it can't write its log: No space left on device"
