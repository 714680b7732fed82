"""Input, terminals, `exec` and signals, from the command line to real processes."""

import hashlib
import os
import shutil
import signal
import subprocess
import time
from random import Random

import pytest

from rmbus.client import Console, RequestFailed, TerminalSize
from rmbus.client.blocking import Apps, Client
from tests.support.processes import RMBUS, eventually
from tests.support.supervisors import is_gone, words_in
from tests.support.terminals import Seat

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
SHELL = ["--env", "PS1=ready> ", "--env", "TERM=xterm", "--env", "HISTFILE=", "--", "bash", "--norc"]


def finish(process, data=b""):
    out, err = process.communicate(data, timeout=120)
    return process.returncode, out.decode(), err.decode()


def test_input_reaches_every_task_of_a_gang_whole(day):
    data = Random(1).randbytes(3_000_000)
    command = "if [ $RMBUS_TASK = 0 ]; then echo deaf; else sha256sum; fi"
    run = day.popen("run", "--stdin", "-n", 3, "--gang", "--cpu", 4, "--", "sh", "-c", command, **PIPES)
    code, out, err = finish(run, data)
    assert (code, sorted(out.splitlines())) == (0, sorted(["deaf", *[hashlib.sha256(data).hexdigest() + "  -"] * 2])), (
        err
    )


def test_only_the_owner_enters_or_signals_a_task_and_only_while_it_runs(day, tmp_path):
    script = "trap 'exit 7' USR1; echo $$ > up; while :; do sleep 0.1; done"
    app = day.submit("--chdir", tmp_path, "--env", "COLOUR=blue", "--", "sh", "-c", script)
    words_in(tmp_path / "up")
    for user in ("bob", "ops"):
        refused = day.rmbus("exec", app, "--", "touch", "entered", user=user)
        assert (refused.exit_code, "not_authorized" in refused.output) == (1, True), refused.output
    assert "not_authorized" in day.rmbus("signal", app, "KILL", user="bob").output

    probe = "cat; echo $COLOUR $RMBUS_APP $PWD; echo aside >&2; exit 3"
    entered = day.popen("exec", "--stdin", app, "--", "sh", "-c", probe, **PIPES)
    assert finish(entered, b"in ") == (3, f"in blue {app} {tmp_path}\n", "aside\n")

    lasting = day.popen("exec", app, "sh", "-c", "echo $$ > inside; exec sleep 600", **PIPES)
    [pid] = words_in(tmp_path / "inside")
    assert "sent SIGUSR1 to 1 task" in day.output("signal", app, "usr1")
    assert day.wait_for(app, "failed")["exit_code"] == 7
    assert finish(lasting) == (129, "", "rmbus: its task has ended\n") and is_gone(pid)
    assert "no running task" in day.rmbus("exec", app, "touch", "entered").output
    assert "already ended" in day.rmbus("signal", app, "USR1").output
    assert not (tmp_path / "entered").exists()


def test_a_shell_has_a_size_ctrl_c_and_job_control(day):
    with Seat(day.popen, "run", "--pty", *SHELL, size=(30, 100)) as seat:
        seat.expect("ready> ")
        seat.type("stty size; echo $RMBUS_APP.\r")
        app = seat.expect(r"30 100\s+application_\w+").split()[-1]
        seat.resize(40, 120)
        seat.type("until stty size | grep '40 120'; do sleep 0.05; done; sh -c 'echo asleep$?; exec sleep 600'\r")
        seat.expect("asleep0")
        seat.type("\x1a")
        seat.expect(r"Stopped[\s\S]*ready> ")
        seat.type("kill -9 %1; yes\r")
        seat.expect(r"(y\r\n){100}")
        seat.type("\x03")
        seat.expect("ready> ")
        assert day.run("logs", app, user="ops").stdout == "", "a terminal is not kept for admins to read"
        for user in ("bob", "ops"):
            with Client(day.url_of(user)) as client, pytest.raises(RequestFailed) as refusal:
                Apps(client).attach(app, Console(b"exit 9\r", TerminalSize(24, 80)))
            assert refusal.value.error == "not_authorized"
        seat.type("exit 4\r")
        assert seat.process.wait(30) == 4 and seat.modes == seat.modes_before


@pytest.mark.long
def test_an_editor_goes_on_through_a_resize_and_a_takeover(day, tmp_path):
    if not (editor := shutil.which("vim") or shutil.which("vi")):
        pytest.skip("there is no vi")
    with Seat(day.popen, "run", "--pty", "--chdir", tmp_path, *SHELL) as seat:
        seat.expect("ready> ")
        seat.type(f"{editor} -u NONE -n notes\r")
        seat.expect(r"\x1b\[\?1049h[\s\S]*\x1b\[23;1H~")
        seat.type("ibefore ")
        seat.expect("before")
        seat.resize(40, 100)
        seat.expect(r"\x1b\[39;1H~")
        old = day.master
        old.kill()
        for key in "while no head serves ":
            seat.type(key)
            time.sleep(0.05)
        seat.type("after")
        seat.expect("after")
        old.start().wait_until_ready()
        seat.type("\x1b:wq\r")
        seat.expect("ready> ")
        seat.type("sh -c 'echo asleep$?; exec sleep 600'\r")
        seat.expect("asleep0")
        seat.type("\x03")
        seat.expect("ready> ")
        seat.type("exit $?\r")
        assert seat.process.wait(30) == 130
    assert (tmp_path / "notes").read_text() == "before while no head serves after\n"


@pytest.mark.long
@pytest.mark.parametrize("ending", ["cancel", "escape", "SIGTERM", "SIGKILL"])
def test_the_users_terminal_is_restored_however_it_ends(day, ending):
    with Seat(day.popen, "run", "--pty", *SHELL) as seat:
        seat.expect("ready> ")
        seat.type("echo $RMBUS_APP.\r")
        app = "application_" + seat.expect(r"application_\w+\.").rpartition("application_")[2][:-1]
        assert seat.modes != seat.modes_before
        if ending == "cancel":
            day.output("cancel", app)
        elif ending == "escape":
            seat.type("\x1d" * 3)
        else:
            seat.process.send_signal(signal.Signals[ending])
        assert seat.process.wait(30) != 0
        eventually(lambda: seat.modes == seat.modes_before)
    if ending == "SIGKILL":
        day.output("cancel", app)
    day.wait_for(app, "cancelled")


@pytest.mark.long
def test_a_slow_task_holds_its_input_back_and_a_takeover_loses_none(day, tmp_path):
    data = Random(2).randbytes(40_000_000)
    (tmp_path / "in").write_bytes(data)
    script = "echo $$ > up; until [ -e go ]; do sleep 0.05; done; exec cat"
    with (tmp_path / "in").open("rb") as source:
        options = {"stdin": source, "stdout": subprocess.PIPE}
        run = day.popen("run", "--stdin", "--chdir", tmp_path, "--", "sh", "-c", script, **options)
        words_in(tmp_path / "up")
        time.sleep(2)
        assert 0 < os.lseek(source.fileno(), 0, os.SEEK_CUR) < 4_000_000
        (tmp_path / "go").touch()
        first = run.stdout.read(100)
        day.take_over()
        assert (first + run.stdout.read() == data, run.wait(30)) == (True, 0)


@pytest.mark.long
def test_exec_gives_a_shell_that_counts_against_its_tasks_memory(day, tmp_path):
    app = day.submit("--memory", "100MB", "--chdir", tmp_path, "--env", "SHELL=sh", "--env", "PS1=in> ", "sleep", 600)
    day.wait_for(app, "running")
    code, _, err = finish(day.popen("exec", app, "no-such-thing", **PIPES))
    assert code == 127 and "can't run no-such-thing" in err
    with Seat(day.popen, "exec", app) as seat:
        seat.expect("in> ")
        seat.type("tty; tail /dev/zero\r")
        seat.expect(r"/dev/pts/\d+[\s\S]*its task has ended")
        assert seat.process.wait(30) == 137 and seat.modes == seat.modes_before
    assert day.wait_for(app, "failed")["reason"]["code"] == "memory"


@pytest.mark.long
def test_a_script_feeds_a_step_on_both_nodes(day):
    script = f"echo shared | {' '.join(RMBUS)} step --stdin -- sh -c 'echo $RMBUS_NODE $(cat)'"
    code, out, err = finish(day.popen("run", "--nodes", 2, "--ranks", 2, "--", "sh", "-c", script, **PIPES))
    assert (code, sorted(out.splitlines())) == (0, ["n1 shared", "n2 shared"]), err


@pytest.mark.long
def test_a_task_is_warned_before_its_time_limit(day):
    script = "trap 'echo saved; exit 0' USR1; while :; do sleep 0.1; done"
    run = day.popen("run", "--time-limit", "10m", "--signal", "SIGUSR1@598s", "--", "sh", "-c", script, **PIPES)
    assert finish(run)[:2] == (0, "saved\n")
