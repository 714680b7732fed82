"""The first release's accounts, which may not use the relay until they are upgraded."""

import shlex

import pytest

from rmbus.access.accounts import (
    allows,
    definitions_of,
    lacking_history,
    lacking_rights,
    lacking_streams,
    node_account,
    user_account,
)
from tests.support.agents import real_agents
from tests.support.brokers import private_broker
from tests.support.processes import QUICK, eventually
from tests.support.secured import diagnose, rmbus
from tests.support.site import Site

RELEASED = r"^(rmbus\.admin|rmbus\.apps|rmbus\.agents)$"


def topic(user, pattern):
    return {"user": user, "vhost": "/", "exchange": "rmbus", "write": pattern, "read": pattern}


def test_an_upgrade_adds_only_what_each_role_needs_and_only_once():
    old = [topic("ann", r"^(rmbus\.admin|rmbus\.apps)$"), topic("n1", r"^(rmbus\.agents)$"), topic("shut", "^$")]
    upgraded = lacking_rights({"topic_permissions": old})
    assert [each["write"].rpartition("|")[2] for each in upgraded] == [
        r"^rmbus\.relay\.users$",
        r"^rmbus\.relay\.users$",
    ]
    assert not allows(upgraded[0]["write"], "rmbus.relay.nodes")
    assert all(allows(upgraded[1]["write"], key) for key in ("rmbus.relay.nodes", "rmbus.apps"))
    assert not lacking_rights({"topic_permissions": upgraded})
    assert not lacking_rights(definitions_of([user_account("ann", ["agent"]), node_account("n1")], "/"))


def test_a_nodes_account_is_given_the_streams_for_its_tasks():
    old = [{"user": user, "vhost": "/", "read": r"^(rmbus\.orders)$"} for user in ("rmbus-node-n1", "ann")]
    (upgraded,) = lacking_streams({"permissions": old})
    assert upgraded["user"] == "rmbus-node-n1" and allows(upgraded["read"], "rmbus.state")
    assert not lacking_streams({"permissions": [upgraded]})
    assert not lacking_streams(definitions_of([node_account("n1")], "/"))


def test_a_heads_account_that_names_each_queue_is_given_the_history():
    named = dict.fromkeys(("configure", "write", "read"), r"^rmbus\.(journal|state)$") | {"user": "h", "vhost": "/"}
    upgraded = lacking_history({"permissions": [named]})
    assert [each["user"] for each in upgraded] == ["h"]
    assert not lacking_history({"permissions": upgraded})
    assert not lacking_history(definitions_of([user_account("h", ["head"]), user_account("ann", ["admin"])], "/"))


@pytest.mark.long
def test_output_is_whole_before_an_upgrade_and_takes_the_relay_after(tmp_path):
    with private_broker(definitions={"topic_permissions": [topic("alice", RELEASED)]}) as broker:
        site, control = Site(broker, tmp_path), ("--rabbitmqctl", shlex.join(broker.control_command()))
        head = site.head(config=QUICK.replace("[access]", '[access]\nagents = ["alice"]'))
        try:
            with real_agents(site, ["n1"], "--single-user", "--head-user", "head", user="alice") as agents:
                ran = site.run("run", "--", "head", "-c", 70_000_000, "/dev/zero", user="alice")
                assert (ran.returncode, len(ran.stdout)) == (0, 70_000_000)
                ran = site.run("run", "-n", 70, "--cpu", 0.1, "--memory", "50MB", "--", "echo", "x", user="alice")
                assert ran.stdout == site.run("logs", 2, user="ops").stdout == "x\n" * 70
                assert (
                    "16,777,216 bytes of the stdout of task 0 are missing" in site.run("logs", 1, user="alice").stderr
                )
                assert not head.metric("rmbus_relay_bytes_total")
                assert "alice: may not use the relay" in diagnose(broker.url("head"), *control)
                assert rmbus("access", "upgrade", *control).stdout == "These may now use the relay: alice.\n"
                agents["n1"].stop()
                agents["n1"].start()
                eventually(lambda: site.run("logs", 2, user="alice").stdout and head.metric("rmbus_relay_bytes_total"))
        finally:
            site.close()
