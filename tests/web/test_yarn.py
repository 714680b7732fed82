"""YARN's REST API through a backup head, with a real agent. The last test kills the master."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
from yarn_api_client import ResourceManager
from yarn_api_client.auth import SimpleAuth
from yarn_api_client.errors import APIError

from rmbus.client.yarn import Commands, ContainerSpec, Submission, YarnClient, YarnError
from tests.manual.examples import blocks
from tests.support.agents import real_agents
from tests.support.http import address_of, call, login, yarn
from tests.support.processes import QUICK, eventually
from tests.support.yarn import body, drive_every_route, entries, everything, new_id, output, submit, wait_for

CLASSES = "[classes.batch]\ndefault = true\nweight = 300\n[classes.urgent]\nweight = 100\n"


@pytest.fixture(scope="module")
def heads(shared_site):
    rules = shared_site.folder / "rules"
    rules.write_text("ops@localhost.* Q=urgent NL=ssd TA=ruled\nlocalhost.* NL=ssd\n")
    config = f'{QUICK}[submission]\nrules_file = "{rules}"\n{CLASSES}'
    master, backup = shared_site.head("h1", config), shared_site.head("h2", config, wait=False)
    options = "--single-user", "--capacity", "memory=16GB,cpu=16", "--label", "ssd"
    with real_agents(shared_site, ["here"], *options):
        yield SimpleNamespace(master=master, backup=backup.wait_until_ready())


@pytest.fixture
def head(heads):
    return heads.backup


@pytest.fixture
def rm(head):
    """The agent runs only this user's work."""
    return ResourceManager([address_of(head)], auth=login("head"))


def test_an_empty_list_is_a_list(rm):
    """yanagishima#174"""
    assert rm.cluster_applications(user="nobody").data == {"apps": {"app": []}}


def test_a_backup_says_what_it_is_and_answers_for_the_master(heads):
    """YARN-2605: there is no redirect to get wrong."""
    both = heads.master, heads.backup
    assert [yarn(each, "GET", "/info").json()["clusterInfo"]["haState"] for each in both] == ["ACTIVE", "STANDBY"]
    assert [each.get("/isActive")[0] for each in both] == [200, 405]
    answers = [yarn(each, "GET", "/metrics", allow_redirects=False) for each in both]
    assert answers[0].json() == answers[1].json()


def test_a_named_user_reads_through_any_head_and_proves_nothing(heads):
    """yarn-api-client#113: one head's cookie spoils nothing at another."""
    auth = SimpleAuth("head")
    for each in (heads.backup, heads.master):
        rm = ResourceManager([address_of(each)], auth=auth)
        assert rm.cluster_metrics().data["clusterMetrics"]["activeNodes"] == 1
        with pytest.raises(APIError, match="status: 401"):
            rm.cluster_new_application()


def test_a_command_runs_in_bash_with_its_environment_and_files(rm, head, tmp_path):
    (script := tmp_path / "a script").write_text('#!/bin/sh\necho "$1"\n')
    with tarfile.open(tmp_path / "data.tgz", "w:gz") as archive:
        archive.add(script, "inside")
    files = {
        "bin/say": {"resource": script.as_uri(), "type": "FILE", "timestamp": int(script.stat().st_mtime * 1000)},
        "data": {"resource": f"file://{tmp_path}/data.tgz", "type": "ARCHIVE", "visibility": "PUBLIC"},
    }
    environment = {"PLAIN": "it's `not` run", "JOINED": "{{PLAIN}}<CPS>$(nor this)"}
    spec = {"environment": entries(environment), "local-resources": entries(files)}
    command = '[[ -f data/inside ]] && bin/say "$JOINED $CONTAINER_ID" > <LOG_DIR>/stdout; echo "$PWD" >&2'
    app_id = submit(rm, command, spec)
    assert wait_for(rm, app_id, "FINISHED", "FAILED")["finalStatus"] == "SUCCEEDED"
    container = app_id.replace("application", "container") + "_01_000001"
    assert output(head, app_id) == f"it's `not` run:$(nor this) {container}\n"
    assert not Path(output(head, app_id, "stderr").strip()).exists()


def test_a_local_resource_that_has_changed_fails_the_application(rm, head):
    spec = {"local-resources": entries({"me": {"resource": f"file://{__file__}", "timestamp": 1000}})}
    app_id = submit(rm, "true", spec, max_app_attempts=1)
    assert wait_for(rm, app_id, "FINISHED", "FAILED")["finalStatus"] == "FAILED"
    assert "does not have the submitted timestamp" in output(head, app_id, "stderr")


def test_a_failing_command_gets_its_attempts(rm):
    app_id = submit(rm, ["exit", "3"])
    assert "exited with 3" in wait_for(rm, app_id, "FINISHED", "FAILED")["diagnostics"]
    attempts = rm.cluster_application_attempts(app_id).data["appAttempts"]["appAttempt"]
    assert [(each["id"], each["appAttemptState"]) for each in attempts] == [(1, "FAILED"), (2, "FAILED")]


def test_reef_s_shapes(rm, head):
    spec = {
        "environment": {"entry": None},
        "service-data": {"entry": {"key": "shuffle", "value": "eA=="}},
        "credentials": {"tokens": None, "secrets": {"entry": []}},
        "application-acls": None,
    }
    more = {"application_tags": [{"tag": "One"}, {"tag": "two"}], "Queue": None, "application_type": "t" * 30}
    app_id = submit(rm, "echo $YARN_SERVICE_DATA_shuffle", spec, resource={"memory": "64", "vCores": 1}, **more)
    app = wait_for(rm, app_id, "FINISHED", "FAILED")
    assert (app["applicationTags"], app["applicationType"], app["queue"]) == ("one,two", "t" * 20, "batch")
    assert output(head, app_id) == "eA==\n"


def test_the_rules_go_by_the_connection_s_host(rm, head):
    app_id, forged = new_id(rm), {"X-Forwarded-For": "elsewhere"}
    submission = {"application-id": app_id, "queue": "unknown", "unmanaged-AM": True}
    assert yarn(head, "POST", "/apps", "ops", json=submission, headers=forged).status_code == 202
    rm.cluster_application_kill(app_id)
    app = wait_for(rm, app_id, "KILLED")
    assert (app["queue"], app["applicationTags"], app["appNodeLabelExpression"]) == ("urgent", "ruled", "ssd")
    assert (
        wait_for(rm, submit(rm, am_container_node_label_expression="hdd"), "FINISHED")["amNodeLabelExpression"] == "ssd"
    )
    assert yarn(head, "GET", "/get-node-labels").json() == {"nodeLabelInfo": [{"name": "ssd", "exclusivity": False}]}


def test_a_repeated_submission_changes_nothing(rm, head):
    app_id = new_id(rm)
    for name in ("first", "second"):
        answer = yarn(head, "POST", "/apps", "head", json=body(app_id, application_name=name))
        assert (answer.status_code, answer.content) == (202, b"")
        assert requests.get(answer.headers["Location"], timeout=60).json()["app"]["name"] == "first"
    wait_for(rm, app_id, "FINISHED")
    assert len(rm.cluster_application_attempts(app_id).data["appAttempts"]["appAttempt"]) == 1


def test_a_kill_is_202_until_it_is_done(rm, head, tmp_path):
    app_id = submit(rm, f"trap '' TERM; echo up; until [ -e {tmp_path}/go ]; do sleep 0.02; done; exit 1")
    wait_for(rm, app_id, "RUNNING")
    eventually(lambda: output(head, app_id))
    dying = yarn(head, "PUT", f"/apps/{app_id}/state", "ops", json={"state": "KILLED"})
    assert (dying.status_code, dying.json()) == (202, {"state": "RUNNING"})
    (tmp_path / "go").touch()
    wait_for(rm, app_id, "KILLED")
    dead = yarn(head, "PUT", f"/apps/{app_id}/state", "ops", json={"state": "KILLED"})
    assert (dead.status_code, dead.json()) == (200, {"state": "KILLED"})


def test_refusals_name_their_cause_and_change_nothing(rm, head):
    rm.cluster_submit_application({"application-id": (live := new_id(rm)), "unmanaged-AM": True})
    app, fresh, before = f"/apps/{live}", new_id(rm), everything(head)

    def post(*arguments, **more):
        return yarn(head, "POST", "/apps", "head", json=body(fresh, *arguments, **more))

    def fetching(name="x", **resource):
        return post("true", {"local-resources": entries({name: {"resource": "file:///x"} | resource})})

    def put(path, user="head", **fields):
        return yarn(head, "PUT", app + path, user, json=fields)

    cases = [
        (400, "JSON", yarn(head, "POST", "/apps", "alice", data=b"{")),
        (400, "JSON", yarn(head, "PUT", app + "/state", "head", data=b"\xff")),
        (400, "nested", yarn(head, "POST", "/apps", "alice", data=b'{"a":' + b"[" * 99 + b"]" * 99 + b"}")),
        (413, "at most", post("x" * 2**20)),
        (400, "characters", post("x" * 2**19)),
        (415, "xml", yarn(head, "POST", "/apps", "alice", data="<a/>", headers={"Content-Type": "text/xml"})),
        (406, "XML", yarn(head, "GET", "/apps", headers={"Accept": "application/xml"})),
        (401, "user.name", yarn(head, "POST", "/apps?user.name=head", json=body(fresh))),
        (401, "user.name", put("/state", None, state="KILLED")),
        (403, "site", yarn(head, "POST", "/apps", "alice", json=body(fresh), headers={"Sec-Fetch-Site": "cross-site"})),
        (403, "belongs to head", put("/state", "bob", state="KILLED")),
        (403, "belongs to head", put("/queue", "bob", queue="urgent")),
        (403, "belongs to head", put("/priority", "bob", priority=1)),
        (403, "belongs to head", put("/timeout", "bob", timeout={"expiryTime": "2200-01-01T00:00:00.000+0000"})),
        (403, "belongs to head", yarn(head, "POST", "/apps", "bob", json=body(live))),
        (400, "KILLED", put("/state", state="RUNNING")),
        (400, "no class", put("/queue", queue="nowhere")),
        (400, "priority", put("/priority", priority=2**70)),
        (400, "past", put("/timeout", timeout={"type": "LIFETIME", "expiryTime": "2001-01-01T00:00:00.000+0000"})),
        (400, "expiryTime", put("/timeout", timeout={"type": "LIFETIME", "expiryTime": "soon"})),
        (400, "gave out", yarn(head, "POST", "/apps", "alice", json=body("application_1_0001"))),
        (400, "command", post(" ")),
        (400, "command", post("a\0b")),
        (400, "no class", post(queue="nowhere")),
        (400, "memory", post(resource={"memory": -1})),
        (400, "No node could hold", post(resource={"memory": 2**20})),
        (400, "application-tags", post(application_tags={"tag": list("abcdefghijk")})),
        (400, "a&&b", post(app_node_label_expression="a&&b")),
        (400, "reservation-id", post(reservation_id="reservation_1_0001")),
        (400, "credentials", post("true", {"credentials": {"secrets": entries({"a": "eA=="})}})),
        (400, "application-acls", post("true", {"application-acls": entries({"VIEW_APP": "bob"})})),
        (400, "hdfs:", fetching(resource="hdfs:///x")),
        (400, "PATTERN", fetching(type="PATTERN")),
        (400, "inside the working folder", fetching("../x")),
        (400, "application id", yarn(head, "GET", "/apps/7")),
        (404, "no application", yarn(head, "GET", "/apps/application_1_0001")),
        (404, "no attempt", yarn(head, "GET", app + "/appattempts/9")),
        (404, "no live container", yarn(head, "GET", app + "/appattempts/1/containers/c")),
        (404, "no node", yarn(head, "GET", "/nodes/nowhere:0")),
        (404, "delegation-token", yarn(head, "POST", "/delegation-token", "head")),
        (400, "one type", yarn(head, "GET", "/appstatistics?applicationTypes=a,b")),
    ]
    for query in ("states=x", "queue=x", "limit=0", "startedTimeBegin=x", "finishedTimeEnd=-1", "deSelects=x"):
        cases.append((400, query.partition("=")[0], yarn(head, "GET", "/apps?" + query)))
    cases.append((400, "before", yarn(head, "GET", "/apps?startedTimeBegin=2&startedTimeEnd=1")))
    names = {400: "BadRequestException", 403: "ForbiddenException", 404: "NotFoundException"}
    for status, words, answer in cases:
        remote = answer.json()["RemoteException"]
        assert (answer.status_code, words in remote["message"]) == (status, True), remote
        assert remote["javaClassName"].endswith(names.get(status, remote["exception"]))
    assert everything(head) == before
    rm.cluster_application_kill(live)


@pytest.mark.parametrize("mode", ["hedged", "sequential"])
async def test_our_own_client(heads, rm, mode):
    user, password = login("head")
    async with YarnClient(map(address_of, vars(heads).values()), user=user, password=password, mode=mode) as client:
        assert ((await client.info()).state, (await client.metrics()).total_mb) == ("STARTED", 16384)
        app_id, spec = (await client.new_application()).application_id, ContainerSpec(Commands("sleep 60"))
        assert (await client.submit(Submission(app_id, mode, am_container_spec=spec))).user == "head"
        assert [app.id for app in await client.applications(name=mode, states=["ACCEPTED", "RUNNING"])] == [app_id]
        await client.kill(app_id)
        wait_for(rm, app_id, "KILLED")
        assert (await client.state(app_id), (await client.application(app_id)).final_status) == ("KILLED", "KILLED")
        with pytest.raises(YarnError, match="no application") as refusal:
            await client.application("application_1_0001")
        assert (refusal.value.status, refusal.value.exception) == (404, "NotFoundException")


@pytest.mark.parametrize("number", [0, 1])
def test_the_manual_s_examples(rm, head, number):
    user, password = login("head")
    variables = os.environ | {"RMBUS_HTTP": address_of(head), "USER": user, "PASSWORD": password}
    command = [sys.executable, "-c", blocks("docs/yarn.md", "python")[number]]
    app_id = subprocess.check_output(command, env=variables, text=True).split()[0]
    assert wait_for(rm, app_id, "FINISHED", "FAILED")["finalStatus"] == "SUCCEEDED"


def test_the_manual_s_master_in_curl(rm, head):
    (script,) = blocks("docs/masters.md", "sh")
    app_id = call(head, "submit", "head", command=["bash", "-c", script], master={}).json()["id"]
    assert wait_for(rm, app_id, "FINISHED", "FAILED")["finalStatus"] == "SUCCEEDED"
    assert '"exit_code":0' in output(head, app_id)


def test_yarn_api_client_drives_every_route_across_a_failover(rm, heads):
    before, after = new_id(rm), new_id(rm)
    drive_every_route(rm, before)
    heads.master.kill()
    drive_every_route(rm, after)  # YARN-1410: an id outlives the master that gave it out.
    assert rm.cluster_application_state(before).data == {"state": "KILLED"}
    # dolphinscheduler#7094: the first address is dead.
    again = ResourceManager([address_of(heads.master), address_of(heads.backup)], auth=login("head"))
    assert again.cluster_information().data["clusterInfo"]["haState"] == "ACTIVE"
    assert new_id(again) > after
