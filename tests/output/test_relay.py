"""What the relay lets through."""

import json

import msgspec
import pytest

from rmbus.manager.apps.permits import issue_permit, read_permit
from rmbus.messages.channels import PERMIT_SECONDS, Cursor, Frame, Pieces, Read, ReturnFrame
from tests.support.agents import real_agents
from tests.support.processes import eventually

READ = msgspec.msgpack.encode(Read(1, [Cursor(0, 1, "stdout")], 100))


@pytest.fixture(scope="module")
def site(shared_site):
    shared_site.master = shared_site.head()
    with real_agents(shared_site, ["n1"], "--single-user"):
        shared_site.wire().add_nodes("plain")
        assert shared_site.run("run", "--", "echo", "private").stdout == "private\n"
        yield shared_site


def permit_of(wire):
    return wire.call({"type": "open_channel", "id": "1"}, "rmbus.apps")


def exchange(wire, permit, node="n1"):
    wire.send(msgspec.msgpack.encode(Frame(permit, node, READ)), "rmbus.relay.users")
    return msgspec.msgpack.decode(wire.raw_reply(None)[1], type=ReturnFrame)


def test_a_permit_is_for_one_user_and_app_and_runs_out():
    permit = issue_permit(b"key", "ann", "app_1", 100)
    assert read_permit(b"key", "ann", permit, 101) == ("app_1", False)
    assert read_permit(b"key", "ann", permit, 100 + PERMIT_SECONDS) is None
    assert read_permit(b"key", "bo", permit, 101) is None
    assert read_permit(b"key", "ann", permit.replace("app_1", "app_2"), 101) is None


def test_only_the_owner_and_admins_reach_a_node(site):
    admin, bob = site.wire("ops"), site.wire("bob")
    assert permit_of(bob)["error"] == "not_authorized"
    permit = permit_of(admin)["permit"]
    assert msgspec.msgpack.decode(exchange(admin, permit).payload, type=Pieces).pieces[0].data == b"private\n"
    assert exchange(bob, permit) == ReturnFrame("n1", trouble="bad_permit")
    assert exchange(admin, permit, "plain").trouble == "no_channels"
    assert exchange(admin, permit, "unknown").trouble == "node_removed"


def test_bad_frames_are_counted_and_the_relay_goes_on(site):
    head, unasked = site.wire(), msgspec.msgpack.encode(ReturnFrame("n1", "no route", b"x"))
    head.send(unasked, "rmbus.relay.nodes")
    head.send(unasked, "rmbus.relay.nodes", user_id=None)
    head.send(json.dumps({"type": "frame"}).encode(), "rmbus.relay.users")
    assert exchange(head, permit_of(head)["permit"]).payload
    eventually(lambda: site.master.metric("rmbus_relay_frames_total", outcome="not_authorized") == 2)
    assert site.master.metric("rmbus_relay_frames_total", outcome="invalid") == 1
