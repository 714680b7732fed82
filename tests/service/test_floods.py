"""Neither a flood of requests nor a follower that has stopped reading holds up heartbeats or admins."""

import itertools
import json

import pika
import pytest

from rmbus.bus.topology import QUEUES
from rmbus.client.client import Client
from rmbus.messages.apps import AppReply, QueryApp
from rmbus.messages.reports import HEARTBEAT_LIFE_MS
from tests.support.brokers import frozen

APPS = "rmbus.apps"
CONFIG = '[access]\nadmins = ["ops"]\n[timing]\nlease = "10s"\ninit_stability = 0\n'
FLOOD = 1000
SEQ = itertools.count(1)
NODES = [f"n{number}" for number in range(100)]
# It is refused, but only once its node lists have been written out.
COSTLY = {
    **{"type": "submit", "command": ["true"], "resources": {"gpu": 9}},
    **{"nodes": ["n[0-99999]"], "blacklist": ["x[0-99999]"]},
}


@pytest.fixture(scope="module")
def head(shared_site):
    head = shared_site.head(config=CONFIG)
    head.first_term = shared_site.wire().ask("query_heads")["term"]
    return head


def beat(wire):
    wire.add_nodes(*NODES, runner={"run": 1, "seq": next(SEQ), "limits": "watchdog"})


def assert_all_is_well(head, agents, ops):
    beat(agents)
    assert ops.ask("vary_off", nodes=["n1"])["ok"] and ops.ask("vary_on", nodes=["n1"])["ok"]
    assert {node["status"] for node in ops.ask("query_occupancy")["nodes"]} == {"online"}
    assert ops.ask("query_heads")["term"] == head.first_term
    assert "node_lost" not in head.log


@pytest.mark.long
def test_a_stalled_follower_holds_up_nobody(shared_site, head):
    agents, ops, stalled = shared_site.wire(), shared_site.wire("ops"), shared_site.wire("bob")
    beat(agents)
    stalled.follow("rmbus.state")
    stalled.channel.queue_bind(stalled.channel.queue_declare("", exclusive=True).method.queue, "rmbus.events", "#")
    followed = ops.follow("rmbus.state", "next")
    # More states than its prefetch, since it neither reads nor acknowledges from here on.
    for number in range(105):
        assert ops.ask("vary_off", nodes=["n2"], reason=str(number))["ok"]
        if number % 40 == 0:
            beat(agents)
    assert ops.ask("vary_on", nodes=["n2"])["ok"]
    ops.until(lambda: len(followed) > 105)
    assert_all_is_well(head, agents, ops)


def test_a_full_queue_refuses_more(shared_site):
    """The declared arguments are tried on a queue that no head empties, with a smaller bound."""
    channel = shared_site.wire().channel
    channel.queue_declare("full", durable=True, arguments=QUEUES[APPS] | {"x-max-length": 3})
    channel.confirm_delivery()
    with pytest.raises(pika.exceptions.NackError):
        for _ in range(100):
            channel.basic_publish("", "full", b"{}")
    channel.queue_delete("full")


def handled(head):
    return head.metric("rmbus_messages_total", route="apps") or 0


@pytest.mark.parametrize(
    ("flooder", "other"),
    [({}, {"user_id": None}), ({"user_id": None}, {"user_id": None, "headers": {"x-rmbus-origin": "elsewhere"}})],
)
def test_another_sender_goes_ahead_of_a_flood_whose_order_is_kept(shared_site, head, flooder, other):
    wire, slow = shared_site.wire("alice"), {"type": "query_occupancy", "nodes": ["n[0-1999]"]}
    with frozen(head.popen):
        flood = [wire.send(slow, **flooder) for _ in range(100)]
        wire.channel.confirm_delivery()
        last = wire.send({"type": "query_heads"}, **other)
    wire.until(lambda: len(wire.replies) > len(flood))
    assert list(wire.replies).index(last) < 90
    assert [each for each in wire.replies if each != last] == flood


@pytest.mark.long
def test_a_flood_of_large_messages_is_refused_past_the_backlog(shared_site, head):
    alice = shared_site.wire("alice")
    beat(agents := shared_site.wire())
    padded = json.dumps(COSTLY).encode().ljust(2**20)
    with frozen(head.popen):
        for _ in range(500):
            alice.send(COSTLY, APPS, expiration="10000")
        sent = [alice.send(padded, APPS, expiration="10000") for _ in range(140)]
    refusal = json.loads(alice.raw_reply(sent[-1])[1])
    assert (refusal["error"], refusal["retry_after"]) == ("unavailable", 1)
    assert shared_site.wire("bob").call({"type": "new_app"}, APPS)["ok"]
    alice.until(lambda: beat(agents) or alice.call({"type": "new_app"}, APPS)["ok"])


async def test_a_request_may_wait_for_longer_than_the_clients_timeout(shared_site, head):
    wire = shared_site.wire("alice")
    query = QueryApp(wire.call({"type": "submit", "master": {"unmanaged": True}}, APPS)["id"])
    async with Client(shared_site.url) as client:
        query.version, query.wait = (await client.request(query, AppReply)).app.version, 4
        client.timeout = 3
        assert (await client.request(query, AppReply)).app.version == query.version
    assert wire.call({"type": "cancel", "id": query.id}, APPS)["ok"]


def test_a_flood_holds_up_neither_heartbeats_nor_admins(shared_site, head):
    """This comes last, as it leaves the head busy."""
    agents, ops, alice = (shared_site.wire(user) for user in ("head", "ops", "alice"))
    beat(agents)
    before = handled(head)
    for _ in range(FLOOD):
        alice.send(COSTLY, APPS, reply_to=None)
    alice.until(lambda: handled(head) > before)
    assert_all_is_well(head, agents, ops)
    assert handled(head) - before < FLOOD / 10


def test_in_a_backlog_probes_expire_before_heartbeats_do(shared_site, head):
    wire, probes = shared_site.wire(), []
    queue = wire.channel.queue_declare("", exclusive=True).method.queue
    wire.channel.queue_bind(queue, "rmbus", "rmbus.agents")
    wire.channel.basic_consume(queue, lambda *delivery: probes.append(delivery[2]), auto_ack=True)
    wire.until(lambda: len(probes) > 1)
    wire.close()
    assert int(probes[0].expiration) < HEARTBEAT_LIFE_MS
    assert head.metric("rmbus_input_delay_seconds", route="agents") > 0
