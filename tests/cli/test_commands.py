import json
import signal
from datetime import datetime, timedelta

import pytest
from click.testing import CliRunner

from rmbus.cli import main
from rmbus.local.broker import free_ports
from tests.support.processes import QUICK, eventually
from tests.support.wire import job


@pytest.fixture(scope="module")
def rmbus(shared_site):
    shared_site.head()
    wire = shared_site.wire()
    wire.add_nodes("n1", "n2")
    wire.report(job("a", "[bold]alice", 100))

    def run(*arguments, user="head"):
        return CliRunner().invoke(main, list(map(str, arguments)), env={"RMBUS_BROKER": shared_site.broker.url(user)})

    return run


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("status", "2 online"),
        ("heads", "master"),
        ("load", "[bold]alice"),
        ("nodes n[1-2]", "[bold]alice x 4"),
        ("explain a", "holds 8 of 100"),
        ("explain --resources memory=1TB", "64 GB"),
    ],
)
def test_each_view_prints_text_or_json(rmbus, command, expected):
    assert expected in rmbus(*command.split()).output
    assert " \n" not in rmbus(*command.split()).output
    assert json.loads(rmbus(*command.split(), "--json").output)


def test_vary_shows_who_and_why_and_keeps_escapes_off_the_terminal(rmbus):
    assert rmbus("vary", "off", "n2", "--deadline", "1h", "--reason", "disk\x1b[2J", user="ops").exit_code == 0
    listing = rmbus("nodes", "--status", "draining").output
    assert "by ops" in listing
    assert r"disk\x1b[2J" in listing
    partly = rmbus("vary", "on", "n2", "n9")
    assert (partly.exit_code, partly.output) == (1, "Error: varied on: n2; unknown: n9\n")


def test_a_drain_can_end_at_a_time_in_your_own_zone(rmbus):
    assert rmbus("vary", "off", "n2", "--deadline", "tomorrow 08:00", user="ops").exit_code == 0
    tomorrow = datetime.now().astimezone() + timedelta(days=1)
    assert f"until {tomorrow:%Y-%m-%d} 08:00:00" in rmbus("nodes", "n2").output
    assert rmbus("vary", "on", "n2", user="ops").exit_code == 0


def test_reconfigure_sends_the_file_and_shows_the_difference(rmbus, tmp_path):
    path = tmp_path / "new.toml"
    path.write_text(QUICK + "[classes.normal]\nweight = 5\n")
    assert "classes.normal.weight: 100 -> 5" in rmbus("reconfigure", path, "--dry-run").output
    path.write_text(QUICK + '[submission]\nrules_file = "/rules"\n')
    assert "submission.rules_file: none -> /rules" in rmbus("reconfigure", path, "--dry-run").output
    assert json.loads(rmbus("load", "--json").output)["classes"][0]["weight"] == 100


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("run --time-limit 0s true", "'--time-limit': it must be > 0"),
        ("reserve --for 0s", "'--for': it must be > 0"),
        ("submit --retries 5000 true", "'--retries': it must be <= 1000"),
        ("submit --output logs/ true", "'--output': it names a folder"),
    ],
)
def test_a_bad_value_is_blamed_on_the_option_that_was_typed(rmbus, command, expected):
    result = rmbus(*command.split())
    assert (result.exit_code, expected in result.output) == (2, True), result.output


def test_explain_reads_a_bare_label_as_run_does(rmbus):
    assert "labels" in rmbus("explain", "--resources", "memory=1GB", "--label", "build").stdout


def test_an_unreadable_file_is_named_once(rmbus, tmp_path):
    (path := tmp_path / "latin.toml").write_bytes(b"# caf\xe9\n")
    for command in (["config", "check"], ["config", "rules", "--host", "h"]):
        assert rmbus(*command, path).output.startswith(f"Error: {path}: it is not UTF-8")


def test_failures_have_their_exit_codes(rmbus):
    refused = rmbus("vary", "off", "n1", "--json", user="alice")
    assert (refused.exit_code, json.loads(refused.stdout)["error"]) == (1, "not_authorized")
    wrong = rmbus("status", "--broker", "http://me:hunter2@127.0.0.1")
    closed = rmbus("status", "--timeout", 1, "--broker", f"amqp://me:hunter2@127.0.0.1:{free_ports(1)[0]}/")
    assert (wrong.exit_code, closed.exit_code) == (2, 3)
    assert "Connection refused" in closed.output
    assert "hunter2" not in wrong.output + closed.output


def test_watch_and_events_follow_until_interrupted(shared_site, rmbus):
    watch, events = shared_site.start("watch", "watch"), shared_site.start("events", "events", "--json")
    eventually(lambda: "holds 8 of 100" in watch.log and events.log_lines())
    assert events.log_lines()[0]["event"] == "boot"
    assert [watch.stop(signal.SIGINT), events.stop(signal.SIGINT)] == [0, 0]
