"""Each role does its job, and is refused the others'. The broker refuses first, and the head is the second line."""

import base64
import json
import os
import urllib.request

import pika
import pytest

from rmbus.bus.topology import QUEUES
from tests.support.agents import real_agents
from tests.support.secured import LOOKALIKE, NODE, OTHER_NODE, refused, rmbus
from tests.support.wire import job, parameters_of

EVERYONE = {"rmbus.admin", "rmbus.apps"}
STREAMS = {"rmbus.state", "rmbus.system"}
SENDS = {
    "alice": EVERYONE,
    "ops": EVERYONE,
    "books": EVERYONE,
    "flow": EVERYONE | {"rmbus.orchestrator"},
    "fleet": EVERYONE | {"rmbus.agents"},
    "node": {"rmbus.agents", "rmbus.apps"},
}
READS = {"alice": STREAMS, "ops": STREAMS | {"rmbus.rejected"}, "flow": STREAMS, "fleet": STREAMS, "node": STREAMS}
READS["books"] = STREAMS | {"rmbus.history"}
each_role = pytest.mark.parametrize("user", SENDS)


def permitted(channel_of, user, act, choices):
    """Those of the choices that the broker lets this user act on."""
    found = set()
    for choice in choices:
        try:
            with channel_of(user) as channel:
                act(channel, choice)
            found.add(choice)
        except pika.exceptions.ChannelClosedByBroker as error:
            assert error.reply_code == 403, error
    return found


def test_an_admin_varies_the_node_that_an_orchestrator_gets_room_on(wire):
    states = wire("alice").follow("rmbus.state")
    wire("other").add_nodes(OTHER_NODE)
    assert wire("flow").report(job("job1", "alice", 1))["ok"]
    wire("alice").until(lambda: any(work["held"] for state in states for work in state["work"]))
    assert wire("ops").ask("vary_off", nodes=[OTHER_NODE])["nodes"] == {OTHER_NODE: "offline"}
    assert wire("flow").report()["ok"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a task as another account")
def test_a_real_agent_runs_a_job_with_a_nodes_account(lab, wire):
    with real_agents(lab, [NODE], user="node"):
        done = lab.run("run", "--memory", "64MB", "--", "id", "-un", user="nobody", cwd="/")
    assert (done.returncode, done.stdout) == (0, "nobody\n"), done.stderr


def test_a_nodes_account_sends_no_request_of_its_own(wire):
    assert wire("node").call({"type": "submit", "command": ["true"]}, "rmbus.apps")["error"] == "not_authorized"


def test_a_call_over_http_has_its_callers_rights(lab, secured):
    def status_for(user):
        login = parameters_of(secured.url(user)).credentials
        headers = {"Authorization": "Basic " + base64.b64encode(f"{user}:{login.password}".encode()).decode()}
        body = json.dumps({"type": "reconfigure", "dry_run": True}).encode()
        try:
            url = f"http://127.0.0.1:{lab.master.port}/v1/call"
            return urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=10).status
        except urllib.error.HTTPError as error:
            return error.code

    assert (status_for("ops"), status_for("alice")) == (200, 403)


@each_role
def test_a_role_sends_only_to_its_own_queues(channel_of, user):
    keys = EVERYONE | {"rmbus.orchestrator", "rmbus.agents", "rmbus.journal", "rmbusXadmin"}
    assert (
        permitted(channel_of, user, lambda channel, key: channel.basic_publish("rmbus", key, "{}"), keys) == SENDS[user]
    )


@each_role
def test_only_heads_write_the_journal_events_and_orders(channel_of, user):
    routes = [
        ("", "rmbus.journal"),
        ("", "rmbus.admin"),
        ("rmbus.events", "state.delta"),
        ("rmbus.orders", NODE),
        ("amq.topic", "any"),
    ]
    assert not permitted(channel_of, user, lambda channel, route: channel.basic_publish(*route, "{}"), routes)


@each_role
def test_a_role_reads_only_its_own_queues(channel_of, user):
    def consume(channel, queue):
        channel.basic_qos(prefetch_count=1)
        channel.basic_consume(queue, lambda *_: None)

    assert permitted(channel_of, user, consume, QUEUES) == READS[user]


@each_role
def test_only_heads_change_the_topology(channel_of, user):
    changes = [
        *(("queue_delete", queue) for queue in QUEUES),
        *(("exchange_delete", exchange) for exchange in ("rmbus", "rmbus.events", "rmbus.orders")),
        ("queue_purge", "rmbus.apps"),
        ("queue_declare", "mine"),
        ("queue_bind", "rmbus.journal", "rmbus", "rmbus.admin"),
        ("queue_unbind", "rmbus.admin", "rmbus", "rmbus.admin"),
        ("exchange_bind", "rmbus.events", "rmbus", "rmbus.admin"),
    ]
    assert not permitted(channel_of, user, lambda channel, change: getattr(channel, change[0])(*change[1:]), changes)


@pytest.mark.parametrize("user", ["alice", "flow", "fleet"])
def test_only_admins_give_commands(wire, user):
    assert wire(user).ask("vary_on", nodes=[OTHER_NODE])["error"] == "not_authorized"


def test_one_user_cannot_touch_anothers_work(wire):
    wire("fleet").add_nodes("roomy", runner={"run": 1, "seq": 1, "limits": "cgroup"})
    submitted = wire("alice").call({"type": "submit", "kind": "reservation", "resources": {"cpu": 0}}, "rmbus.apps")
    assert submitted["ok"], submitted
    for kind in ("cancel", "read_logs"):
        assert wire("bob").call({"type": kind, "id": submitted["id"]}, "rmbus.apps")["error"] == "not_authorized"
    assert wire("ops").call({"type": "cancel", "id": submitted["id"]}, "rmbus.apps")["ok"]


@pytest.mark.parametrize("node", [OTHER_NODE, LOOKALIKE, "n1"])
def test_a_node_speaks_only_for_itself(wire, node):
    assert wire("node").ask("node_metrics", node=node, capacity={"memory_mb": 1})["error"] == "not_authorized"
    chunk = {"type": "log_chunk", "node": node, "ticket": "t", "offset": 0, "data": "", "complete": True}
    assert wire("node").call(chunk, "rmbus.agents")["error"] == "not_authorized"


def test_a_node_reads_only_its_own_orders(channel_of):
    own, others = f"rmbus.orders.{NODE}:a", f"rmbus.orders.{OTHER_NODE}:a"
    channel_of("node").queue_declare(own, exclusive=True)
    channel_of("other").queue_declare(others, durable=True)
    keys = [NODE, OTHER_NODE, LOOKALIKE, "#", "*.lab", f"{NODE}.#"]
    assert permitted(channel_of, "node", lambda channel, key: channel.queue_bind(own, "rmbus.orders", key), keys) == {
        NODE
    }
    for exchange in ("rmbus", "rmbus.events"):
        with refused():
            channel_of("node").queue_bind(own, exchange, "rmbus.agents")
    with refused():
        channel_of("node").basic_get(others)
    with refused():
        channel_of("node").queue_declare(f"rmbus.orders.{LOOKALIKE}:a", exclusive=True)


@pytest.mark.parametrize(("option", "words"), [("--name=n2.lab", "leave out --name"), ("--single-user", "submit")])
def test_an_agent_refuses_options_that_its_account_rules_out(lab, option, words):
    done = lab.run("agent", option, user="node")
    assert done.returncode == 2 and words in done.stderr


def test_a_broker_with_an_unknown_certificate_is_refused(secured):
    done = rmbus("status", "--broker", secured.url("alice").partition("?")[0])
    assert done.exit_code == 3 and "CERTIFICATE_VERIFY_FAILED" in done.stderr


def test_a_missing_certificate_file_is_named(secured):
    done = rmbus("status", "--broker", secured.url("alice") + ".gone")
    assert done.exit_code == 3 and "cert.pem.gone" in done.stderr
