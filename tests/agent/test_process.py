"""What a task's process is like, and why one can't start."""

import os
import pwd
import resource
import signal
import tempfile
from pathlib import Path

import pytest

from rmbus.agent.supervisor.channel import Terms
from rmbus.agent.supervisor.spawning import _MAY_HANG
from rmbus.messages.orders import FEATURES
from tests.support.processes import eventually
from tests.support.supervisors import Supervised

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a task as another account")


def start_as_by_nohup():
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    resource.setrlimit(resource.RLIMIT_NOFILE, (500, 900))
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 65536))


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    terms = Terms("me", 0, bound=True, gpus=["3", "GPU-ab", "MIG-cd"])
    with Supervised(tmp_path_factory.mktemp("node") / "state", terms, preexec_fn=start_as_by_nohup) as node:
        yield node


@pytest.fixture(params=["vfork", "fork"])
def either_way(request):
    """A task with a file to open is started by fork."""
    return {"error": "/dev/null"} if request.param == "fork" else {}


def test_it_lists_its_features_and_speaks_with_no_news(node):
    assert node.next_status().features == list(FEATURES)
    assert node.next_status().pulse == 1


@pytest.mark.parametrize(
    ("fields", "script", "expected"),
    [
        ({"umask": 0o077}, "umask", "0077"),
        ({"umask": 0}, "umask", "0000"),
        ({}, "ulimit -n; ulimit -l", "500 64"),
        ({"limits": {"nofile": 8, "stack": 2**22}}, "ulimit -n; ulimit -Hn; ulimit -s", "8 900 4096"),
        ({"limits": {"nofile": 5000}}, "ulimit -n", "900"),
        ({"limits": {"nofile": -1, "cpu": 7, "as": 2**24}}, "ulimit -n; ulimit -t; ulimit -v", "900 7 16384"),
        ({"gpus": [0, 2]}, "echo $CUDA_VISIBLE_DEVICES", "3,MIG-cd"),
        ({}, "ls /proc/self/fd", "0 1 2 3"),
    ],
)
def test_umask_limits_gpus_and_descriptors(node, either_way, fields, script, expected):
    assert node.output_of(script, **fields, **either_way).split() == expected.split()


def test_no_signal_is_blocked_or_ignored(node, either_way):
    masks = node.output_of(["grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"], **either_way).split()[1::2]
    assert [int(mask, 16) % 2**31 for mask in masks] == [0, 0]  # The next two are the C library's own.


def test_nothing_of_an_enclosing_task_is_inherited(node, either_way, tmp_path):
    outer = node.output_of(["printenv", "TMPDIR"]).strip()
    stale = dict.fromkeys(["PWD", "RMBUS_RANK", "RMBUS_PEERS", "RMBUS_MARK", "RMBUS_MASTER_TOKEN", "RMBUS_HTTP"], "old")
    given = stale | {"TMPDIR": outer, "CUDA_VISIBLE_DEVICES": "old", "BASH_FUNC_f%%": "kept"}
    lines = node.output_of(["env"], folder=tmp_path, environment=given, **either_way).splitlines()
    assert not [line for line in lines if line.endswith(("=old", outer))]
    assert {f"PWD={tmp_path}", "BASH_FUNC_f%%=kept"} <= set(lines)


def test_its_own_tmpdir_is_removed_and_nothing_else(node, tmp_path):
    (tmp_path / "precious").touch()
    script = f"cd $TMPDIR; mkdir -p a/b; touch a/b/c; ln -s {tmp_path} link; chmod 0 a/b a; stat -c %a .; pwd"
    mode, folder = node.output_of(script).split()
    assert mode == "700"
    eventually(lambda: not Path(folder).exists())
    link = node.output_of(f"rmdir $TMPDIR; ln -s {tmp_path} $TMPDIR; echo $TMPDIR").strip()
    eventually(lambda: not Path(link).is_symlink())
    assert node.output_of("echo $TMPDIR", environment={"TMPDIR": str(tmp_path)}) == f"{tmp_path}\n"
    assert (tmp_path / "precious").exists()


def test_output_files_are_made_appended_to_and_emptied(node, tmp_path):
    both, path = "echo out; echo err >&2", tmp_path / "logs/deep/all"
    for _ in range(2):
        assert node.output_of(both, folder=tmp_path, output="logs/deep/all", umask=0o027) == ""
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("out\nerr\n" * 2, 0o640)
    assert node.output_of(both, error=str(path), emptied=[str(path)]) == "out\n"
    assert path.read_text() == "err\n"


def test_a_start_that_hangs_holds_up_no_other_task_and_can_be_stopped(node, tmp_path):
    os.mkfifo(tmp_path / "unread")
    hung = node.start("true", output=str(tmp_path / "unread"), grace=600)
    assert node.output_of("echo fine") == "fine\n"
    assert node.stop(hung).cause == "stopped"


@pytest.mark.parametrize(
    ("content", "mode", "code", "cause"),
    [
        (b"#!/no/python\n", 0o755, 127, "its interpreter /no/python: No such file"),
        (b"#!/bin/sh\r\ntrue\r\n", 0o755, 127, "CRLF"),
        (b"\xef\xbb\xbf#!/bin/sh\n", 0o755, 126, "byte order mark"),
        (b"#!/bin/sh\n", 0o644, 126, "not executable"),
        (b"\0\1\2", 0o755, 126, "Exec format error"),
    ],
)
def test_a_program_that_cannot_run_says_why(node, tmp_path, content, mode, code, cause):
    (tmp_path / "job").write_bytes(content)
    (tmp_path / "job").chmod(mode)
    for report in node.run(["./job"], folder=tmp_path), node.run(["job"], environment={"PATH": f"/no:{tmp_path}"}):
        assert (report.cause, report.exit_code, cause in report.message) == ("unstartable", code, True), report


@pytest.mark.parametrize(
    ("command", "fields", "code", "cause"),
    [
        ("missing", {}, 127, "can't run missing: No such file"),
        ("echo hi", {}, 127, "no shell is added"),
        ("sh", {"folder": "/bin", "environment": {"PATH": "/no"}}, 127, "write ./sh"),
        ("/usr", {}, 126, "it is a folder"),
        ("true", {"folder": "/dev/null"}, 126, "can't enter the folder /dev/null: Not a directory"),
        ("true", {"output": "/dev/null/log"}, 126, "can't write to /dev/null/log: Not a directory"),
        ("true", {"environment": {"BIG": "x" * 200_000}}, 126, "Argument list too long"),
        ("true", {"gpus": [3]}, 126, "now offers only 3"),
        ("true", {"user": "other"}, 126, "only the work of me"),
    ],
)
def test_other_causes_of_not_starting(node, command, fields, code, cause):
    report = node.run([command], **fields)
    assert (report.cause, report.exit_code, cause in report.message) == ("unstartable", code, True), report


def test_a_commands_own_127_is_not_a_failure_to_start(node, either_way):
    assert node.run("exit 127", **either_way).cause == "exited"


@as_root
def test_as_root_a_task_runs_as_its_submitter_and_only_where_they_may_go(tmp_path):
    nobody = pwd.getpwnam("nobody")
    with (
        Supervised(tmp_path / "state", Terms(None, 1000, bound=True)) as node,
        tempfile.TemporaryDirectory() as private,
    ):
        script = "id -u; id -G; pwd; mkdir $TMPDIR/a; touch $TMPDIR/a/b; chmod 0 $TMPDIR/a; echo $TMPDIR"
        *seen, scratch = node.output_of(script, user="nobody", folder=None).split()
        assert seen == [str(nobody.pw_uid), str(nobody.pw_gid), "/"]
        eventually(lambda: not Path(scratch).exists())
        assert "Permission denied" in node.run("true", user="nobody", folder=private).message
        assert "Permission denied" in node.run("true", user="nobody", output=f"{private}/log").message
        assert "below min_uid" in node.run("true", user="root").message
        assert "no Unix account" in node.run("true", user="no-such-user").message


@pytest.mark.parametrize(
    ("mount", "may_hang"),
    [
        (b"/ rw shared:1 - ext4 /dev/vda rw", False),
        (b"/sys/fs/fuse/connections rw - fusectl fusectl rw", False),
        (b"/proc/sys/fs/binfmt_misc rw,relatime shared:13 - autofs systemd-1 rw", False),
        (b"/home rw,relatime shared:13 - autofs auto.home rw", True),
        (b"/home rw - nfs4 server:/home rw", True),
        (b"/data rw - fuse.sshfs server: rw", True),
    ],
)
def test_which_mounts_may_hang(mount, may_hang):
    assert bool(_MAY_HANG.search(b"30 1 0:26 / " + mount)) == may_hang


def test_a_tmpdir_that_is_used_again_has_a_new_name_and_nothing_of_its_last_task(node):
    look = "stat -c %a $TMPDIR; echo $TMPDIR; ls -A $TMPDIR"
    seen = [node.output_of(f"{look}; {leave}").split() for leave in (":", "touch $TMPDIR/.a", "chmod 777 $TMPDIR", ":")]
    folders = {Path(folder) for _, folder, *_ in seen}
    assert [(mode, files) for mode, _, *files in seen] == [("700", [])] * 4
    assert len(folders) == 4
    one = folders.pop()
    eventually(lambda: not list(one.parent.glob(one.name[: len("rmbus-task-12345678-")] + "*")))
