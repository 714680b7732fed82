"""Ordinary trouble on the user's side ends in a line that names it, and never in a traceback."""

import socket
import subprocess

import msgspec
import pytest

from rmbus.cli.failures import failing_plainly
from rmbus.messages.codec import decode_reply
from tests.support.processes import RMBUS, environment
from tests.support.secured import rmbus


@pytest.fixture(scope="module")
def shell(shared_site):
    shared_site.head()
    shared_site.wire().add_nodes("n1")
    (shared_site.folder / "empty.toml").touch()

    def run(script):
        variables = environment(shared_site.folder, shared_site.url)
        command = ["bash", "-c", f'set -o pipefail; rmbus() {{ "${{R[@]}}" "$@"; }}; R=("$@"); {script}', "-", *RMBUS]
        done = subprocess.run(command, cwd=shared_site.folder, env=variables, capture_output=True, timeout=60)
        assert b"Traceback" not in done.stderr and b"Exception ignored" not in done.stderr, done.stderr.decode()
        return done.returncode, (done.stdout + done.stderr).decode(errors="replace")

    return run


@pytest.mark.parametrize(
    ("script", "code", "words"),
    [
        ("rmbus --help > /dev/full", 1, "No space left on device"),
        ("rmbus nodes > /dev/full", 1, "No space left on device"),
        ("rmbus nodes 2> /dev/full >&2", 1, ""),
        ("rmbus nodes <&- >&- 2>&-", 0, ""),
        ("rmbus watch | true", 1, ""),
        ("mkdir gone; cd gone; rmdir ../gone; rmbus submit true", 1, "working folder has been deleted"),
        ("mkdir gone; cd gone; rmdir ../gone; rmbus backup file", 1, "working folder has been deleted"),
        ("rmbus show $'caf\\xe9'", 1, "not UTF-8"),
        ("cp empty.toml 日本; PYTHONIOENCODING=latin-1 rmbus config check 日本", 0, "is valid"),
        ("RMBUS_BROKER=mq1 rmbus status", 2, "RMBUS_BROKER"),
        ("RMBUS_BROKER=$RMBUS_BROKER?cadata=a rmbus status", 3, "a part of the address"),
        ("rmbus head --state-dir empty.toml/below", 1, "empty.toml/below: Not a directory"),
        ("rmbus vary off n1 --deadline 30:00", 1, "30 hours"),
        ("rmbus status --timeout 00:00:30", 0, "Master"),
    ],
)
def test_trouble(shell, script, code, words):
    got, printed = shell(script)
    assert (got, words in printed) == (code, True), printed


def test_a_port_in_use_is_named(shell):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        code, printed = shell(f"rmbus head --name other --http {address}")
    assert (code, f"can't serve HTTP on {address}" in printed) == (1, True)


def test_an_account_with_no_home_is_told_what_to_set(monkeypatch):
    def no_such_account(uid):
        raise KeyError(uid)

    monkeypatch.setattr("pwd.getpwuid", no_such_account)
    done = rmbus("up", env={"HOME": None, "XDG_STATE_HOME": None})
    assert (done.exit_code, "set HOME or XDG_STATE_HOME" in done.stderr) == (1, True)


def test_an_answer_from_a_newer_head_says_to_upgrade(capsys):
    with pytest.raises(SystemExit), failing_plainly():
        decode_reply(msgspec.json.encode({"type": "newer_reply", "ok": True}))
    assert "upgrade this one" in capsys.readouterr().err


def test_a_bug_keeps_its_traceback():
    with pytest.raises(ZeroDivisionError), failing_plainly():
        raise ZeroDivisionError
