"""What the commands say to people: short ids, plain durations, narrow tables, and the flags that they typed."""

import json

import pytest

from rmbus.config.parse import parse_config
from tests.day.conftest import CONFIG

NAME = "resnet50-imagenet-lr0.001-batch256-seed7"


@pytest.fixture(scope="module")
def ended(day):
    """A job's full id, and its short one."""
    job = day.submit("--name", NAME, "--time-limit", "90m", "--", "sh", "-c", "echo $RMBUS_APP >&2; exit 3")
    day.wait_for(job, "failed")
    return job, str(int(job.rpartition("_")[2]))


def test_every_spelling_of_an_id_is_taken_and_json_has_the_full_one(day, ended):
    job, short = ended
    for spelling in (job, short, f"{int(short):04}", f" {job.upper()} ", f"rmbus/{job}", f"rmbus/{short}"):
        assert day.show(spelling)["id"] == job
        assert [each["id"] for each in json.loads(day.output("ps", spelling, "--json"))] == [job]
        assert day.rmbus("hold", spelling).stderr == f"Error: {short} has already ended (failed) (conflict)\n"


def test_show_has_the_short_id_and_leaves_the_tasks_own_words_alone(day, ended):
    job, short = ended
    shown = day.output("show", job).splitlines()
    assert shown[0].split()[:2] == ["Id:", short]
    assert "Time limit:  1h30m" in shown
    assert [line.strip() for line in shown if "application_" in line] == [job]


def test_run_and_explain_use_the_short_id(day):
    held = day.submit("--hold", "true")
    short = str(int(held.rpartition("_")[2]))
    try:
        for spelling in (held, short):
            assert day.output("explain", spelling).startswith(f"{short} is waiting")
    finally:
        assert day.output("cancel", held) == f"cancelled {short}"
    stopped = day.run("run", "--time-limit", "200ms", "sleep", 60).stderr
    assert "time limit of 200ms" in stopped
    assert "application_" not in stopped


@pytest.mark.parametrize("command", ["ps --all", "history", "history --attempts", "usage", "nodes", "load", "heads"])
def test_tables_fit_80_columns(day, ended, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    table = day.output(*command.split())
    assert max(map(len, table.splitlines())) <= 80
    assert "application_" not in table
    assert NAME in table or not command.startswith("ps")


def test_config_show_can_be_applied_again(day):
    shown = day.output("config", "show")
    assert "# classes.normal.weight: 100" in shown.splitlines()
    assert "# timing.heartbeat" not in shown
    assert parse_config(shown).timing == parse_config(CONFIG).timing
    assert json.loads(day.output("config", "show", "--json"))["config"] == CONFIG


@pytest.mark.parametrize(
    ("flags", "warned_of"),
    [
        ("--env CUDA_VISIBLE_DEVICES=0 --env MODE=fast --env RMBUS_TASK=3", ["CUDA_VISIBLE_DEVICES", "RMBUS_TASK"]),
        ("--env MASTER_PORT=1 --env TMPDIR=/tmp", []),
        ("--env MASTER_PORT=1 --nodes 2", ["MASTER_PORT"]),
    ],
)
def test_an_env_that_would_be_overridden_gets_a_warning(day, flags, warned_of):
    done = day.rmbus("submit", "--hold", *flags.split(), "true")
    day.output("cancel", done.stdout.strip())
    assert [line.split()[2] for line in done.stderr.splitlines()] == warned_of


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("submit --grace 2d true", "'--grace': it must be <= 1d"),
        ("submit --nodes 2 --ranks 1 true", "'--nodes': it is 2"),
        ("submit --memory 0 true", "--memory is 0"),
        ("submit --exclude n[1- true", "--exclude: 'n[1-'"),
        ("service start --reservation 1 --class normal true", "'--class': it has no meaning"),
    ],
)
def test_a_refusal_names_the_flag(day, command, expected):
    refused = day.rmbus(*command.split())
    assert refused.exit_code != 0
    assert expected in refused.stderr
