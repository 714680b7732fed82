"""How a task ends: what it leaves behind, its memory, and what an earlier supervisor left."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.support.supervisors import Supervised, is_gone, words_in

# It leaves its session, its parent and its environment at once, and writes its pid to a file.
DAEMON = "(env -i setsid sh -c '{before} echo $$ > {name}; exec sleep 600' >/dev/null 2>&1 &)"
UNTIL = "until [ -s {} ]; do sleep 0.01; done"


def daemon(name, before=""):
    return f"{DAEMON.format(name=name, before=before)}; {UNTIL.format(name)}"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with Supervised(tmp_path_factory.mktemp("node") / "state") as node:
        yield node


def test_a_filter_finishes_after_the_command(node, tmp_path):
    script = "exec > >(sleep 0.3; cat); seq 3"
    assert node.output_of(["bash", "-c", script]) == "1\n2\n3\n"
    node.run(["bash", "-c", script], output=str(tmp_path / "log"))
    assert (tmp_path / "log").read_text() == "1\n2\n3\n"


def test_on_a_busy_node_a_daemon_ends_with_its_own_task_and_no_other(node, tmp_path):
    lasting = node.start(f"{daemon('kept')}; sleep 600", folder=tmp_path)
    (kept,) = words_in(tmp_path / "kept")
    polite = """(trap 'echo > told; exit' TERM; sleep 600 & wait) &"""
    stubborn = daemon("left", before='trap "" TERM;')
    report = node.run(f"{polite} {stubborn}; exit 3", folder=tmp_path, grace=1)
    assert (report.cause, report.exit_code) == ("exited", 3)
    assert is_gone(*words_in(tmp_path / "left"))
    assert (tmp_path / "told").exists()
    assert not is_gone(kept)
    assert node.stop(lasting).cause == "stopped"
    assert is_gone(kept)


def test_a_command_that_has_exited_keeps_its_result_if_it_is_stopped_while_it_drains(node, tmp_path):
    task = node.start("(while kill -0 $$; do sleep 0.01; done; echo 1 > gone; sleep 600) &", folder=tmp_path)
    words_in(tmp_path / "gone")
    report = node.stop(task)
    assert (report.cause, report.exit_code) == ("exited", 0)


def python(*lines):
    return [sys.executable, "-c", "\n".join(["import mmap, multiprocessing, os, subprocess, time", *lines])]


HOLD = "data, end = b'x' * (100 << 20), time.monotonic() + 2"
REPEAT = "while time.monotonic() < end:"
WITHIN = {
    "pools": python(HOLD, REPEAT, "  with multiprocessing.get_context('fork').Pool(8) as p: p.map(abs, range(8))"),
    "commands": python(HOLD, REPEAT, "  subprocess.run(['true'])"),
    "a slow vfork": python(
        HOLD,
        "os.mkfifo('fifo'); subprocess.Popen('sleep 1; echo > fifo', shell=True)",
        "os.posix_spawnp('true', ['true'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, 'fifo', os.O_RDONLY, 0)])",
    ),
    "a mapped file": python(
        "file = open('big', 'w+b'); file.truncate(200 << 20)",
        "pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ); pages[::4096]; time.sleep(1)",
    ),
}
OVER = {
    "forked workers": python("os.fork(); os.fork(); data = b'x' * (60 << 20); time.sleep(60)"),
    "shared pages": python("m = mmap.mmap(-1, 200 << 20); m[::4096] = b'x' * 51200; os.fork(); time.sleep(60)"),
    "a daemon": [
        "sh",
        "-c",
        '(env -i setsid "$@" &); sleep 60',
        "-",
        *python("x = b'x' * 200 * 2**20; time.sleep(60)"),
    ],
}


@pytest.mark.parametrize("kind", WITHIN)
def test_the_watchdog_spares_a_task_within_its_memory(node, tmp_path, kind):
    if kind == "a mapped file" and b"tmpfs" in subprocess.check_output(["stat", "-fc", "%T", tmp_path]):
        pytest.skip("a file in tmpfs is shared memory")
    report = node.run(WITHIN[kind], folder=tmp_path, memory_mb=170)
    assert (report.cause, report.exit_code) == ("exited", 0), report
    assert report.cpu_seconds > 0


@pytest.mark.parametrize("kind", OVER)
def test_the_watchdog_kills_a_task_over_its_memory(node, kind):
    report = node.run(OVER[kind], memory_mb=170)
    assert (report.cause, report.exit_code) == ("memory", 137)


@pytest.mark.parametrize("fate", ["alive", "dead"])
def test_a_new_supervisor_ends_what_another_left_for_its_node_and_no_more(tmp_path, fate):
    with ExitStack() as stack:
        old = stack.enter_context(Supervised(tmp_path / "old"))
        others = {"node": {"node": "n2"}, "cluster": {"id_prefix": old.id_prefix[:-1] + "1_"}}
        for name, options in others.items():
            other = stack.enter_context(Supervised(tmp_path / f"other-{name}", **options))
            other.start(f"echo $$ > {name}; exec sleep 600", folder=tmp_path)
        old.start(f"{daemon('daemon')}; echo $$ > command; exec sleep 600", folder=tmp_path)
        # A task of the first release has these variables and no tag.
        marked = {"RMBUS_NODE": "n1", "RMBUS_MARK": f"0badf00d:{old.id_prefix}0009.0.1", "PATH": os.defpath}
        script = "(env -i sleep 600 & echo $! > released); sleep 600"
        released = stack.enter_context(
            subprocess.Popen(["sh", "-c", script], env=marked, cwd=tmp_path, start_new_session=True)
        )
        stack.callback(released.kill)
        pids = {name: words_in(tmp_path / name)[0] for name in ("node", "cluster", "daemon", "command", "released")}
        if fate == "dead":
            old.process.kill()
        stack.enter_context(Supervised(tmp_path / "new")).order()
        assert {name for name, pid in pids.items() if not is_gone(pid)} == set(others)
