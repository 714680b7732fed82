"""rmbus inside a task, which has no password."""

import json
import socket
import sys

import pytest

from rmbus.messages.task_calls import socket_address
from tests.support.processes import RMBUS, eventually

TAG = "import resource, time; print(resource.getrlimit(10)[0], file=open({!r}, 'w'), flush=True); time.sleep(60)"
PROGRAM = """
import asyncio, sys
from rmbus.client import Apps, Client, Follower, History, RequestFailed

async def main():
    async with Client() as client:
        apps = Apps(client)
        child = await apps.wait((await apps.submit(["echo", "from the child"])).id)
        print(await client.user(), child.status)
        print(*[part.data.decode().strip() async for batch in apps.output(child.id) for part in batch])
        print([record.command async for record in History(client).find(ids=[child.id])])
        async for state in Follower(client):
            print("full state:", state.full)
            break
        for forbidden in (apps.cancel(sys.argv[1]), anext(apps.output(sys.argv[1])), client.vary_off("n1")):
            try:
                await forbidden
            except RequestFailed as refusal:
                print(refusal.error)

asyncio.run(main())
"""


def test_a_job_submits_jobs_with_an_emptied_environment(day):
    done = day.run(
        "run", "--on", "n1", "--", "env", "-i", *RMBUS, "run", "--on", "n2", "--", "sh", "-c", "echo hi; exit 7"
    )
    assert (done.returncode, done.stdout) == (7, "hi\n"), done.stderr
    child, parent = day.wire().call({"type": "query_apps", "limit": 2}, "rmbus.apps")["apps"]
    assert (child["user"], child["parent"], child["nodes"]) == ("alice", parent["id"], ["n2"])


def test_the_python_api_works_inside_a_task_within_its_rights(day):
    other = day.submit("--", "true")
    done = day.run("run", "--", sys.executable, "-c", PROGRAM, other)
    assert done.stdout.splitlines() == [
        "alice succeeded",
        "from the child",
        "[['echo', 'from the child']]",
        "full state: True",
        *["not_authorized"] * 3,
    ], done.stderr


def test_only_the_task_is_heard_on_its_socket_and_only_while_it_runs(day, tmp_path):
    file = tmp_path / "tag"
    job = day.submit("--", sys.executable, "-c", TAG.format(str(file)))
    address = socket_address(int(eventually(lambda: file.exists() and file.read_text())))
    with socket.socket(socket.AF_UNIX) as outsider:
        outsider.connect(address)
        assert outsider.recv(100) == b""
    call = {"type": "task_call", "task": f"{job}.0.1", "request": {"type": "query_app", "id": job}}
    assert day.wire("alice").call(call, "rmbus.apps")["ok"]  # Hers is the agents' account.
    assert day.wire("bob").call(call, "rmbus.apps")["error"] == "not_authorized"
    day.output("cancel", job)
    day.wait_for(job, "cancelled")
    assert day.wire("alice").call(call, "rmbus.apps")["error"] == "not_authorized"
    with socket.socket(socket.AF_UNIX) as late, pytest.raises(ConnectionRefusedError):
        late.connect(address)


@pytest.mark.long
def test_a_task_follows_its_child_through_a_takeover_and_its_agents_restart(day, tmp_path):
    script = f"touch {tmp_path}/started; until [ -e {tmp_path}/go ]; do sleep 0.1; done; echo done"
    job = day.submit("--on", "n1", "--", *RMBUS, "run", "--on", "n2", "--", "sh", "-c", script)
    eventually((tmp_path / "started").exists)
    day.take_over()
    day.agents["n1"].kill()
    day.agents["n1"].start()
    (tmp_path / "go").touch()
    assert day.wait_for(job, "succeeded", "failed")["status"] == "succeeded"
    assert day.run("logs", job).stdout == "done\n"
    assert json.loads(day.output("show", job, "--json"))["attempts"] == 1
