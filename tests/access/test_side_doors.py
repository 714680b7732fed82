"""The ways around RabbitMQ's permissions, and what stops each."""

import json
import secrets

import pika
import pytest

from tests.support.secured import NODE, OTHER_NODE, refused

REPORT = {"type": "orchestrator_state", "orchestrator": "stolen", "seq": 1, "work": []}
HEARTBEAT = {"type": "node_metrics", "node": "made-up", "capacity": {"memory_mb": 1024}}
COMMAND = {"type": "reconfigure", "dry_run": True}


def own_name(node=OTHER_NODE):
    return f"rmbus.orders.{node}:{secrets.token_hex(4)}"


@pytest.mark.parametrize(("user", "key"), [("alice", "rmbus.admin"), ("node", "rmbus.agents")])
def test_nobody_signs_as_another(channel_of, user, key):
    with refused("user_id property set to 'rmbus-head'"):
        channel_of(user).basic_publish("rmbus", key, "{}", pika.BasicProperties(user_id="rmbus-head"))


def test_an_unsigned_message_has_no_rights(wire):
    assert wire("ops").call(COMMAND, user_id=None)["error"] == "not_authorized"
    assert wire("node").call(HEARTBEAT | {"node": NODE}, user_id=None)["error"] == "not_authorized"


@pytest.mark.parametrize("header", ["CC", "BCC"])
@pytest.mark.parametrize(
    ("user", "key", "hidden_key", "message"),
    [
        ("alice", "rmbus.apps", "rmbus.orchestrator", REPORT),
        ("alice", "rmbus.apps", "rmbus.agents", HEARTBEAT),
        ("node", "rmbus.agents", "rmbus.admin", COMMAND),
        ("node", "rmbus.agents", "rmbus.apps", {"type": "submit", "command": ["true"]}),
    ],
)
def test_a_copy_to_another_queue_gains_nothing(lab, is_version_3, header, user, key, hidden_key, message):
    sender, errors = lab.wire(user), []
    channel = sender.connection.channel()
    channel.confirm_delivery()
    channel.basic_consume(
        "amq.rabbitmq.reply-to", lambda *delivery: errors.append(json.loads(delivery[-1])["error"]), auto_ack=True
    )
    properties = pika.BasicProperties(
        user_id=sender.user, reply_to="amq.rabbitmq.reply-to", headers={header: [hidden_key]}
    )
    # A node passes on what its tasks ask, so every broker lets it send to rmbus.apps, and the master must refuse.
    if is_version_3 or hidden_key == "rmbus.apps":
        channel.basic_publish("rmbus", key, json.dumps(message), properties)
        sender.until(lambda: len(errors) == 2)
        assert sorted(errors) == ["not_authorized", "unrecognized"]
    else:
        with refused():
            channel.basic_publish("rmbus", key, json.dumps(message), properties)


def test_a_nodes_own_exchange_reaches_other_queues_and_gains_nothing(wire, channel_of):
    node, exchange = wire("other"), own_name()
    node.channel.exchange_declare(exchange, "fanout")
    node.channel.exchange_bind("rmbus", exchange)
    properties = pika.BasicProperties(user_id=node.user, reply_to="amq.rabbitmq.reply-to", correlation_id=exchange)
    node.channel.basic_publish(exchange, "rmbus.admin", json.dumps(COMMAND), properties)
    assert json.loads(node.raw_reply(exchange)[1])["error"] == "not_authorized"
    for destination, source in [("rmbus.orders", exchange), ("rmbus.events", exchange), (exchange, "rmbus.orders")]:
        with refused():
            channel_of("other").exchange_bind(destination, source, NODE)
    node.channel.exchange_delete(exchange)


@pytest.mark.parametrize("exchange", ["", "rmbus.orders", "rmbus.events"])
def test_a_node_cannot_pass_messages_on_to_the_heads_exchanges(channel_of, exchange):
    with refused():
        channel_of("other").queue_declare(own_name(), exclusive=True, arguments={"x-dead-letter-exchange": exchange})
    with refused():
        channel_of("other").exchange_declare(own_name(), arguments={"alternate-exchange": exchange})


def test_a_heads_message_that_a_node_dead_letters_is_not_obeyed(wire, channel_of):
    queue, channel = own_name(), channel_of("other")
    detour = {"x-dead-letter-exchange": "rmbus", "x-dead-letter-routing-key": "rmbus.admin", "x-message-ttl": 0}
    channel.queue_declare(queue, exclusive=True, arguments=detour)
    channel.queue_bind(queue, "rmbus.orders", OTHER_NODE)
    signed = pika.BasicProperties(user_id="rmbus-head", reply_to="amq.rabbitmq.reply-to", correlation_id=queue)
    wire("head").channel.basic_publish("rmbus.orders", OTHER_NODE, json.dumps(COMMAND), signed)
    reply = json.loads(wire("head").raw_reply(queue)[1])
    channel.queue_delete(queue)
    assert reply["error"] == "not_authorized" and "dead-lettered" in reply["message"]


@pytest.mark.parametrize("address", ["rmbus.journal", f"rmbus.orders.{NODE}:a", "amq.rabbitmq.reply-to.a.b"])
def test_the_head_cannot_be_made_to_write_by_a_reply_address(wire, address):
    rejected, channel = [], wire("ops").connection.channel()
    channel.basic_consume("rmbus.rejected", lambda *delivery: rejected.append(delivery[2].headers), auto_ack=True)
    wire("alice").send({"type": "query_load"}, reply_to=address, message_id=address)
    assert wire("alice").ask("query_load")["ok"]
    (headers,) = wire("ops").until(lambda: [each for each in rejected if each.get("x-rmbus-message-id") == address])
    channel.close()
    assert "`reply_to`" in headers["x-rmbus-reason"]


def test_a_header_that_cannot_be_decoded_does_not_cost_the_head_its_connection(lab, wire):
    wire("alice").send({"type": "query_load"}, headers={b"\xff": 1}, correlation_id=b"\xff")
    assert wire("alice").ask("query_load")["ok"]
    assert lab.master.metric("rmbus_disconnections_total") == 0
