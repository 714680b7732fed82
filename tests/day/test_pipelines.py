import json
import os
import pty
import shlex
import subprocess

from tests.support.processes import RMBUS, eventually


def number(app):
    return app.rpartition("_")[2].lstrip("0")


def test_a_pipeline_waits_through_a_takeover_and_runs_in_order(day, tmp_path):
    def add(word, *flags, code=0):
        return day.submit(*flags, "--", "sh", "-c", f"echo {word} $RMBUS_NODE >> {tmp_path}/log; exit {code}")

    first = add("first", "--hold", "--exclude", "n1")
    second = add("second", "--after", first, "--on", "n1", code=3)
    never, cleanup = add("never", "--after", f"{first}, {second}"), add("cleanup", "--after-failure", second)
    assert f"after {number(first)},..." in day.output("ps", never)
    assert f"It waits for job {number(second)} to fail." in day.output("explain", cleanup)
    assert f"--after-failure {number(second)}" in day.output("show", cleanup)
    assert day.master.metric("rmbus_work_kept_back", reason="dependency") == 3
    day.output("update", cleanup, "--exclude", "n2", "--memory", "2GB", "--name", "tidy")
    day.take_over()
    assert day.rmbus("release", first, user="bob").exit_code == 1
    day.output("release", first)
    assert day.wait_for(cleanup, "succeeded")["resources"]["memory_mb"] == 2048
    assert day.show(never)["reason"]["code"] == "dependency_failed"
    assert (tmp_path / "log").read_text() == "first n2\nsecond n1\ncleanup n1\n"


def test_a_task_of_an_array_requeues_itself(day, tmp_path):
    script = f"""echo $RMBUS_TASK.$RMBUS_RESTARTS >> {tmp_path}/log
        [ $RMBUS_TASK.$RMBUS_RESTARTS != 1.0 ] || {shlex.join(RMBUS)} requeue"""
    day.wait_for(day.submit("-n", "2", "--", "sh", "-c", script), "succeeded")
    assert sorted((tmp_path / "log").read_text().split()) == ["0.0", "1.0", "1.1"]


def test_an_owner_shortens_a_limit_and_only_an_admin_lengthens_it(day):
    app = day.submit("--time-limit", "1h", "--grace", "1s", "--", "sleep", "99")
    day.wait_for(app, "running")
    assert "only an admin may lengthen" in day.rmbus("update", app, "--time-limit", "2h").output
    day.output("update", app, "--time-limit", "2h", user="ops")
    day.output("update", app, "--time-limit", "0.5s")
    assert day.wait_for(app, "failed")["reason"]["code"] == "time_limit"


def test_a_cancel_by_selection_counts_and_asks_on_a_terminal(day):
    apps = [day.submit("--hold", "--name", name, "--", "true") for name in ("chosen", "chosen", "other")]

    def listed():
        return [
            each["id"] for each in json.loads(day.output("ps", "--name", "chosen", "--status", "Waiting", "--json"))
        ]

    def answer(word):
        master, terminal = pty.openpty()
        with os.fdopen(master, "wb", buffering=0) as keys:
            keys.write(word)
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            with day.popen("cancel", "--name", "chosen", stdin=terminal, text=True, **pipes) as command:
                os.close(terminal)
                return command.stdout.read()

    assert day.output("cancel", "--name", "chosen", user="bob") == "no live work that you may cancel matches"
    assert day.rmbus("cancel", "--name", "").exit_code == day.rmbus("cancel").exit_code == 2
    assert answer(b"n\n").startswith("Cancel 2 jobs")
    assert listed() == apps[:2]
    assert answer(b"y\n").endswith("cancelled 2 jobs\n")
    eventually(lambda: not listed())
    assert day.output("cancel", "--user", "alice", "--name", "other", user="ops") == "cancelled 1 job"


def test_an_unset_variable_does_not_drop_a_dependency(day):
    refusal = day.rmbus("submit", "--after", "", "--", "true")
    assert (refusal.exit_code, "'--after': it is empty" in refusal.output) == (2, True)


def test_the_slips_of_a_newcomer_are_understood_or_explained(day):
    jobs = [day.submit("--hold", "--exclude", "n2", "-n", "2", "true") for _ in range(2)]
    assert "Not on:      n2" in day.output("show", jobs[0])
    assert "Nothing matches" in day.rmbus("ps", "--name", "no such name").stderr
    assert "1 GB, 2 cpu" in day.output("explain", "--cpu", "2", "--time-limit", "1h")
    day.output("release", ",".join(jobs))
    day.output("wait", ",".join(jobs))
    eventually(lambda: [each["task"] for each in json.loads(day.output("history", f"{jobs[0]}.1", "--json"))] == [1])
    assert "--pty" in day.run("run", "sh").stderr
    crash = day.submit("sh", "-c", "kill -SEGV $$")
    day.wait_for(crash, "failed")
    assert "1 task exited with 139 (Segmentation fault)" in day.output("show", crash)
