"""Jobs on both nodes, their steps and their ports, through the commands."""

import socket
import sys

import pytest

from rmbus.agent.ports import listening_ports
from tests.support.processes import eventually

RMBUS = f"{sys.executable} -m rmbus"
MEET = """
import os, socket, time
where = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
if os.environ["RANK"] == "0":
    print(socket.create_server(where).accept()[0].recv(9).decode(), "reached", os.environ["RMBUS_NODE"])
else:
    while (peer := socket.socket()).connect_ex(where):
        time.sleep(0.02)
    peer.send(os.environ["RMBUS_NODE"].encode())
"""
SERVE = """
import os, socket
server = socket.create_server((os.environ["RMBUS_ADDRESS"], int(os.environ["RMBUS_PORT"])))
while True:
    server.accept()[0].send(os.environ["RMBUS_TASK"].encode())
"""


def test_ranks_meet_at_the_first_nodes_address(day):
    done = day.run("run", "--nodes", "2", "--", sys.executable, "-c", MEET)
    assert (done.returncode, done.stdout) == (0, "n2 reached n1\n"), done.stderr


def test_a_script_starts_steps_on_its_nodes(day, tmp_path):
    say = "sh -c 'echo $RMBUS_STEP $RMBUS_RANK $RMBUS_LOCAL_RANK $RMBUS_NODE'"
    script = f"""echo $RMBUS_NODES $RMBUS_RANKS_ON_NODES
        {RMBUS} step -- {say} | sort
        {RMBUS} step --on n2 --output '{{step}}.{{rank}}' -- {say} >/dev/null; cat 1.0
        {RMBUS} step --keep-going -- sh -c 'exit $((RMBUS_RANK == 1 ? 7 : 0))'"""
    done = day.run("run", "--nodes", "2", "--ranks", "3", "--chdir", tmp_path, "--", "sh", "-c", script)
    assert done.stdout.splitlines() == ["n1,n2 2,1", "0 0 0 n1", "0 1 1 n1", "0 2 0 n2", "1 0 0 n2"], done.stderr
    assert done.returncode == 7


def test_python_starts_a_step_and_the_history_lists_only_its_job(day):
    program = """if True:
        import asyncio, os
        from rmbus.client import Apps, Client
        async def main():
            async with Client() as client:
                apps = Apps(client)
                step = await apps.wait((await apps.start_step(["true"], name="inner")).id)
                print(step.status, step.nodes, [each.name async for each in apps.steps(os.environ["RMBUS_APP"])])
        asyncio.run(main())"""
    done = day.run("run", "--nodes", "2", "--ranks", "2", "--name", "outer", "--", sys.executable, "-c", program)
    assert done.stdout == "succeeded ['n1', 'n2'] ['inner']\n", done.stderr
    eventually(lambda: "outer" in day.output("history"))
    assert "inner" not in day.output("history")


def test_a_services_ports_are_listed_and_reach_it(day):
    service = day.output("service", "start", "-n", "2", "--ports", "1", "--", sys.executable, "-c", SERVE)
    try:
        eventually(lambda: len(day.show(service).get("endpoints", ())) == 2)
        for endpoint in day.show(service)["endpoints"]:
            host, port = endpoint["address"].split(":")
            eventually(lambda port=int(port): listening_ports(port, port))
            with socket.create_connection((host, int(port))) as connection:
                assert connection.recv(9) == b"%d" % endpoint["task"]
            assert endpoint["address"] in day.output("show", service)
            assert endpoint["address"] in day.output("service", "list")
    finally:
        day.output("cancel", service)


@pytest.mark.long
def test_steps_that_overlap_are_held_to_their_jobs_memory_together(day):
    hog = f"{RMBUS} step --overlap -- {sys.executable} -c 'import time; x = b\"x\" * 600_000_000; time.sleep(5)'"
    done = day.run("run", "--memory", "1GB", "--", "sh", "-c", f"{hog} & {hog}; wait")
    assert done.stderr.count("it was killed for memory: its job used") == 1, done.stderr


@pytest.mark.long
def test_a_step_runs_on_through_a_takeover_and_the_next_has_the_next_number(day, tmp_path):
    first = "sh -c 'touch up$RMBUS_RANK; until [ -e go ]; do sleep 0.1; done'"
    script = f"{RMBUS} step -- {first} && {RMBUS} step -- printenv RMBUS_STEP"
    job = day.submit("--nodes", "2", "--ranks", "2", "--chdir", str(tmp_path), "--", "sh", "-c", script)
    eventually(lambda: len(list(tmp_path.iterdir())) == 2)
    assert "0 " in day.output("show", job).partition("Step")[2]
    day.take_over()
    (tmp_path / "go").touch()
    day.output("wait", job)
    assert day.run("logs", job).stdout == "1\n1\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["submit", "--tasks-per-node", "2"], "--tasks-per-node needs --nodes"),
        (["submit", "--nodes", "2", "-n", "1"], "at least that many tasks"),
        (["submit", "--nodes", "n1"], "--on"),
        (["step"], "--job"),
    ],
)
def test_flags_that_make_no_sense_are_refused(day, arguments, cause):
    assert cause in day.rmbus(*arguments, "true").output
