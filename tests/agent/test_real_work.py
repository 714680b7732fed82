"""Real commands on two agents of two slots each."""

import json
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from tests.manual.examples import blocks
from tests.support.agents import real_agents, supervisor_of
from tests.support.processes import QUICK, RMBUS, eventually

CLASSES = "[classes.normal]\ndefault = true\n[classes.urgent]\npriority = 1\n"


@pytest.fixture(scope="module")
def site(shared_site):
    rules = shared_site.folder / "rules"
    rules.write_text("")
    config = f'{QUICK}heartbeat = "500ms"\n{CLASSES}[submission]\nrules_file = "{rules}"\nrules_interval = "200ms"'
    shared_site.heads = {name: shared_site.head(name, config) for name in ("h1", "h2")}
    options = "--single-user", "--capacity", "cpu=2,memory=4GB,gpu=2", "--broker", shared_site.url
    with real_agents(shared_site, ["n1", "n2"], *options) as shared_site.agents:
        yield shared_site


@pytest.fixture
def wire(site):
    return site.wire()


def submit(wire, script, *arguments, **fields):
    reply = wire.call({"type": "submit", "command": ["sh", "-c", script, *map(str, arguments)], **fields}, "rmbus.apps")
    assert reply["ok"], reply
    return reply["id"]


def show(wire, app):
    return wire.call({"type": "query_app", "id": app}, "rmbus.apps")["app"]


def ended(wire, app):
    return eventually(lambda: (info := show(wire, app)).get("ended") and info, 60)


def lines(path, count=1):
    return eventually(lambda: path.exists() and len(found := path.read_text().split()) >= count and found)


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() == "zombie"
    return True


def test_run_carries_arguments_folder_and_environment_and_returns_output_and_code(site, tmp_path, monkeypatch):
    monkeypatch.setenv("COLOUR", "blue")
    monkeypatch.setenv("OTHER_BROKER", site.url)
    script = 'echo "$1|$PWD|$COLOUR|$RMBUS_TASK|$RMBUS_ATTEMPT|$CUDA_VISIBLE_DEVICES|"; env >&2; exit 7'
    result = site.run("run", "--chdir", tmp_path, "--env", "PAD= a ", "sh", "-c", script, "-", "$HOME; *")
    assert (result.returncode, result.stdout) == (7, f"$HOME; *|{tmp_path}|blue|0|1||\n")
    assert "PAD= a " in result.stderr.splitlines()
    assert "RMBUS_APP=application_" in result.stderr
    assert "secret-of" not in result.stderr + "".join(psutil.Process(site.agents["n1"].popen.pid).cmdline())


def test_each_task_sees_its_own_gpus(site):
    result = site.run("run", "-n", 4, "--gang", "--gpu", 1, "sh", "-c", "echo $RMBUS_NODE:$CUDA_VISIBLE_DEVICES")
    assert sorted(result.stdout.split()) == ["n1:0", "n1:1", "n2:0", "n2:1"]


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["no-such-program"], 127, "can't run no-such-program: No such file"),
        (["--chdir", "/no/such", "true"], 126, "can't enter the folder /no/such"),
        (["--memory", "1TB", "true"], 1, "The largest on offer is 4 GB"),
        (["--time-limit", "200ms", "sleep", "60"], 143, "time limit of 200ms"),
        (
            ["--memory", "64MB", sys.executable, "-c", "x = b'x' * 2**29; import time; time.sleep(60)"],
            137,
            "its limit is 256 MB",
        ),
    ],
)
def test_failures_are_explained(site, arguments, code, cause):
    result = site.run("run", *arguments)
    assert (result.returncode, cause in result.stderr) == (code, True), result.stderr


@pytest.mark.long
def test_run_says_why_it_waits_and_ctrl_c_cancels(site, wire):
    held = site.run("reserve", "-n", 2, "--whole-nodes").stdout.strip()
    run = site.start("run", "run", "true")
    eventually(lambda: "is waiting. The nodes that it can use are full" in run.log)
    assert run.stop(signal.SIGINT) == 130
    assert site.run("run", "--reservation", held, "echo", "inside").stdout == "inside\n"
    assert site.run("cancel", held).returncode == 0
    assert [app["status"] for app in json.loads(site.run("ps", "-a", "--limit", 3, "--json").stdout)] == [
        "cancelled"
    ] * 2 + ["succeeded"]


def test_run_cancels_when_its_reader_leaves(site, wire):
    command = [*RMBUS, "run", "--broker", site.url, "sh", "-c", "while echo $RMBUS_APP; do sleep 0.05; done"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        try:
            app = run.stdout.readline().strip()
            run.stdout.close()
            assert (run.wait(30), run.stderr.read()) == (1, "")
        finally:
            run.terminate()
    assert ended(wire, app)["status"] == "cancelled"


def test_cancel_ends_the_whole_tree_even_what_ignores_sigterm_or_has_left(site, wire, tmp_path):
    script = 'setsid sh -c \'trap "" TERM; sleep 600 & echo $$ $! >> "$0"; wait\' "$0" & echo $$ >> "$0"; sleep 600'
    app = submit(wire, script, tmp_path / "pids", grace=0.5)
    pids = lines(tmp_path / "pids", 3)
    assert "--drain" in site.run("vary", "off", "n[1-2]").stderr
    wire.call({"type": "cancel", "id": app}, "rmbus.apps")
    assert ended(wire, app)["status"] == "cancelled"
    assert all(map(is_gone, pids))


def test_what_a_finished_task_leaves_behind_is_killed(wire, tmp_path):
    app = submit(wire, 'setsid sleep 600 & echo $! > "$0"; sleep 0.1', tmp_path / "pid")
    assert ended(wire, app)["status"] == "succeeded"
    assert eventually(lambda: is_gone(lines(tmp_path / "pid")[0]))


def test_every_task_finishes_once_through_preemption_an_agent_restart_and_a_failover(site, wire, tmp_path):
    done = tmp_path / "done"
    # It can be stopped only before it writes, so a line in the file is a finished task.
    script = 'while [ ! -e "$0.go" ]; do sleep 0.05; done; trap "" TERM; sleep 0.05; echo $RMBUS_TASK >> "$0"'
    app = submit(wire, script, done, tasks=120, preemptable=True)
    eventually(lambda: show(wire, app)["counts"]["running"] == 4)
    assert ended(wire, submit(wire, "true", **{"class": "urgent"}))["status"] == "succeeded"
    done.with_suffix(".go").touch()
    lines(done, 10)
    site.agents["n1"].kill()
    lines(done, 20)
    site.agents["n1"].start()
    lines(done, 50)
    master = site.heads[wire.ask("query_heads")["master"]]
    master.kill()
    assert site.run("wait", app).returncode == 0
    master.start()
    assert Counter(done.read_text().split()) == Counter(map(str, range(120)))
    assert Counter(task["cause"] for task in show(wire, app)["tasks"]) == {"exited": 120, "priority": 1}


def test_output_is_not_called_complete_by_an_agent_that_missed_the_tasks_order(site, wire, tmp_path):
    # A supervisor with no task ends with its agent, and the attempt would then never run.
    script = 'echo up > "$0/up"; until [ -e "$0/ran" ]; do sleep 0.05; done'
    holder = submit(wire, script, tmp_path, nodes=["n1"])
    lines(tmp_path / "up")
    site.agents["n1"].kill()
    app = submit(wire, 'echo hello; touch "$0"', tmp_path / "ran", nodes=["n1"])
    eventually(lambda: show(wire, app)["counts"]["running"])
    site.agents["n1"].start()
    # Some of these reach the new agent before the order that is sent again.
    while not (tmp_path / "ran").exists():
        wire.send({"type": "read_logs", "id": app}, "rmbus.apps")
        wire.connection.sleep(0.002)
    assert ended(wire, app)["status"] == ended(wire, holder)["status"] == "succeeded"
    pieces = [reply for _, body in wire.replies.values() if (reply := json.loads(body))["ok"]]
    assert pieces and not any(each["complete"] and not each.get("data") for each in pieces)


def test_a_killed_supervisors_tasks_are_killed_and_run_again(site, wire, tmp_path):
    app = submit(wire, 'echo $$ >> "$0"; [ $RMBUS_ATTEMPT = 2 ] || exec sleep 600', tmp_path / "pids", nodes=["n2"])
    (first,) = lines(tmp_path / "pids")
    supervisor_of(site.folder / "n2").kill()
    assert ended(wire, app)["status"] == "succeeded"
    assert is_gone(first)


def test_a_stopped_supervisor_does_not_get_its_tasks_back(site, wire, tmp_path):
    app = submit(wire, 'echo $$ >> "$0"; [ $RMBUS_ATTEMPT != 1 ] || exec sleep 600', tmp_path / "pids", nodes=["n2"])
    lines(tmp_path / "pids")
    supervisor_of(site.folder / "n2").terminate()
    assert [task["exit_code"] for task in ended(wire, app)["tasks"]] == [143, 0]


@pytest.mark.long
def test_a_service_and_its_logs(site, wire):
    app = site.run("service", "start", "-n", 2, "sh", "-c", "echo up $RMBUS_TASK; exec sleep 600").stdout.strip()
    follower = site.start("logs", "logs", "-f", app)
    eventually(lambda: sorted(follower.log.splitlines()) == ["up 0", "up 1"])
    assert site.run("logs", app, user="bob").stderr.endswith("(not_authorized)\n")
    assert site.run("service", "scale", app, 1).returncode == 0
    assert "service" in site.run("top").stdout
    site.run("service", "stop", app)
    assert follower.popen.wait(30) == 0
    assert site.run("logs", app, "--task", 1).stdout == "up 1\n"
    assert "scaled_down" in site.run("show", app).stdout


def test_a_refused_id_spares_no_other_and_service_stop_ends_only_services(site, wire):
    app = submit(wire, "exec sleep 600")
    stopped = site.run("service", "stop", app)
    assert (stopped.returncode, "is a job, not a service" in stopped.stderr) == (1, True)
    cancelled = site.run("cancel", "999999", app)
    assert (cancelled.returncode, cancelled.stdout) == (1, f"cancelled {int(app.rpartition('_')[2])}\n")
    assert ended(wire, app)["status"] == "cancelled"


def test_an_order_from_anyone_but_a_head_is_ignored(site):
    order = {"type": "order", "node": "n1", "run": 1, "term": 2**40, "seq": 1, "tasks": []}
    site.wire("bob").channel.basic_publish("rmbus.orders", "n1", json.dumps(order))
    assert eventually(lambda: "not from a head" in site.agents["n1"].log)


def test_the_rules_file_is_reloaded_and_a_bad_one_keeps_the_old_rules(site, wire):
    def class_from_lab():
        return show(wire, submit(wire, "true", host="lab"))["class"]

    (site.folder / "rules").write_text("lab Q=urgent")
    eventually(lambda: class_from_lab() == "urgent")
    (site.folder / "rules").write_text("lab QQ=normal")
    eventually(lambda: "line 1" in site.run("status").stdout)
    assert site.heads[wire.ask("query_heads")["master"]].metric("rmbus_rules_file_bad") == 1
    assert class_from_lab() == "urgent"
    assert "Q=urgent" in site.run("config", "rules", "--host", "lab").stdout


def test_the_manuals_distributed_shell_runs_through_a_failover(site, wire, tmp_path):
    shell, done = tmp_path / "shell.py", tmp_path / "done"
    shell.write_text(blocks("docs/masters.md", "python")[0])
    script = 'echo $RMBUS_TASK >> "$0"; while [ ! -e "$0.go" ]; do sleep 0.05; done'
    eventually(lambda: len(wire.ask("query_heads")["heads"]) == 2)
    run = site.start("shell", "run", "--master", sys.executable, shell, 9, "sh", "-c", script, done)
    lines(done, 2)
    master = site.heads[wire.ask("query_heads")["master"]]
    master.kill()
    done.with_suffix(".go").touch()
    assert run.popen.wait(60) == 0, run.log
    master.start()
    assert sorted(done.read_text().split()) == list("123456789")
