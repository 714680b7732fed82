"""`rmbus run` and `logs`, with two heads and two real nodes."""

import hashlib
import random
import signal
import subprocess
import sys

import pytest

from rmbus.client import Apps, Client, Output
from tests.support.agents import real_agents
from tests.support.brokers import kill_nodes, start_nodes
from tests.support.processes import QUICK, RMBUS, environment, eventually

MIB = 2**20
NOISE = "import random, sys; r = random.Random(1); [sys.stdout.buffer.write(r.randbytes(2**20)) for _ in range({})]"


@pytest.fixture(scope="module")
def site(shared_site):
    shared_site.heads = [shared_site.head(name, f'{QUICK}heartbeat = "500ms"') for name in ("h1", "h2")]
    with real_agents(shared_site, ["n1", "n2"], "--single-user", "--capacity", "cpu=8,memory=16GB") as agents:
        shared_site.agents = agents
        yield shared_site


def piped(site, *arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.Popen([*RMBUS, *map(str, arguments)], env=environment(site.folder, site.url), **options)


def newest(site):
    return site.wire().call({"type": "query_apps", "limit": 1}, "rmbus.apps")["apps"][0]


def noise_digest(mebibytes):
    rng, digest = random.Random(1), hashlib.sha256()
    for _ in range(mebibytes):
        digest.update(rng.randbytes(MIB))
    return digest.digest()


def read_noise(site, mebibytes, *troubles):
    """Each trouble strikes after another 10 MiB, while the task is held back."""
    with piped(site, "run", "--on", "n1", "--", sys.executable, "-c", NOISE.format(mebibytes)) as run:
        digest = hashlib.sha256()
        for trouble in troubles:
            digest.update(run.stdout.read(10 * MIB))
            trouble()
        digest.update(run.stdout.read())
        assert (run.wait(), digest.digest()) == (0, noise_digest(mebibytes)), run.stderr.read()


def test_a_slow_reader_gets_all_and_a_late_one_is_told_what_was_dropped(site):
    def is_held_back():
        eventually(lambda: list(site.folder.glob("n1/logs/*/0.1.stdout.2")))
        assert newest(site)["status"] == "running"

    read_noise(site, 80, is_held_back)
    with piped(site, "logs", newest(site)["id"]) as logs:
        kept, said = logs.communicate()
    assert (logs.returncode, len(kept)) == (5, 64 * MIB)
    assert said.startswith(b"rmbus: 16,777,216 bytes of the stdout of task 0 are missing, from byte 0: the node keeps")
    assert sum(head.metric("rmbus_relay_bytes_total", direction="to_user") for head in site.heads) > 144 * MIB


@pytest.mark.long
def test_no_byte_is_lost_or_repeated_when_heads_the_agent_and_the_broker_restart(site):
    def replace_master():
        master = eventually(lambda: next((h for h in site.heads if h.metric("rmbus_role", role="master")), None))
        master.kill()
        master.start().wait_until_ready()

    def restart_agent():
        site.agents["n1"].kill()
        site.agents["n1"].start()

    def restart_broker():
        kill_nodes([site.broker], signal.SIGTERM)
        start_nodes([site.broker])

    read_noise(site, 120, replace_master, restart_agent, restart_broker)


def test_an_array_is_whole_and_logs_gives_it_in_order(site):
    ran = site.run("run", "-n", 150, "--", "sh", "-c", 'printf "task "; printf "e$RMBUS_TASK\n" >&2; echo $RMBUS_TASK')
    lines = [f"task {task}" for task in range(150)]
    assert (ran.returncode, sorted(ran.stdout.splitlines())) == (0, sorted(lines))
    logs = site.run("logs", app := newest(site)["id"])
    assert (logs.returncode, logs.stdout.splitlines()) == (0, lines)
    assert logs.stderr.split() == [f"e{task}" for task in range(150)]
    assert site.run("logs", app, "--task", 149, "--attempt", 1, "-f").stdout == "task 149\n"
    assert "has no task 150" in site.run("logs", app, "--task", 150).stderr


def test_bars_show_while_tasks_run_and_ctrl_c_cancels(site):
    with piped(site, "run", "-n", 2, "--", "sh", "-c", r'printf "\rbar$RMBUS_TASK"; sleep 100') as run:
        shown = b""
        while not (b"bar0" in shown and b"bar1" in shown):
            shown += run.stdout.read1() or pytest.fail("it has ended")
        run.send_signal(signal.SIGINT)
        assert run.wait() == 130
    assert newest(site)["status"] == "cancelled"


def test_files_are_kept_from_run_and_read_once_by_logs(site, tmp_path):
    script = "echo out$RMBUS_TASK; echo err$RMBUS_TASK >&2"
    files = "--output", tmp_path / "all.out", "--error", tmp_path / "new/{task}.err"
    ran = site.run("run", "-n", 3, *files, "--", "sh", "-c", script)
    assert (ran.returncode, ran.stdout, (tmp_path / "new/2.err").read_text()) == (0, "", "err2\n")
    for follow in ([], ["-f"]):
        logs = site.run("logs", *follow, newest(site)["id"])
        assert (logs.returncode, logs.stdout) == (0, (tmp_path / "all.out").read_text())
        assert sorted(logs.stderr.split()) == ["err0", "err1", "err2"]


def test_paths_are_read_as_a_shell_would_and_slurms_placeholders_get_a_warning(site, tmp_path):
    (tmp_path / "work").mkdir()
    command = [*RMBUS, "run", "--chdir", "work", "--output=~/{task}.out", "--error=%j.err", "pwd"]
    variables = environment(site.folder, site.url) | {"HOME": str(tmp_path / "home")}
    ran = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert (tmp_path / "home/0.out").read_text() == f"{tmp_path}/work\n"
    assert [path.name for path in (tmp_path / "work").iterdir()] == ["%j.err"]
    assert "%j in --error stays as it is; rmbus's form is {id}" in ran.stderr


def test_a_closed_pipe_or_a_full_disk_ends_the_run_plainly(site):
    with piped(site, "run", "--", "yes") as run:
        assert run.stdout.read(2) == b"y\n"
        run.stdout.close()
        assert run.wait() and b"Traceback" not in run.stderr.read()
    eventually(lambda: newest(site)["status"] == "cancelled")
    with open("/dev/full", "wb") as full, piped(site, "run", "--", "echo", "x", stdout=full) as run:  # noqa: PTH123
        assert run.wait() == 1 and run.stderr.read().endswith(b"Can't write the output: No space left on device.\n")


async def test_python_gets_each_attempt(site):
    async with Client(site.url) as client:
        apps = Apps(client)
        app = await apps.submit(["sh", "-c", "echo try $RMBUS_ATTEMPT; exit 1"], retries=1, attended=True)
        parts = [part async for batch in apps.output(app.id, attend=True) for part in batch]
        assert all(isinstance(part, Output) for part in parts)
        assert sorted((part.attempt, part.data) for part in parts if part.data) == [(1, b"try 1\n"), (2, b"try 2\n")]
        assert [(each.attempt, each.exit_code) for each in await apps.attempts(app.id)] == [(1, 1), (2, 1)]
        assert [piece.data async for piece in apps.logs(app.id, attempt=1)] == [b"try 1\n"]


def test_a_node_that_does_not_answer_is_named(site):
    assert site.run("run", "--on", "n2", "--", "echo", "x").stdout == "x\n"
    site.agents["n2"].send(signal.SIGSTOP)
    try:
        logs = site.run("logs", newest(site)["id"], "--timeout", 1)
    finally:
        site.agents["n2"].send(signal.SIGCONT)
    assert logs.returncode == 5 and "all of the stdout of task 0 is missing: n2 did not answer" in logs.stderr
