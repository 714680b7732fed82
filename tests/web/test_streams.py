"""Server-sent events, read with the standard library alone."""

import http.client
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import islice, pairwise

import aiohttp
import pytest

from rmbus.web.streams import MAX_FOLLOWERS
from tests.support.processes import eventually
from tests.support.wire import job


class Follower:
    def __init__(self, head, path, last_id=None):
        self.connection = http.client.HTTPConnection("127.0.0.1", head.port, timeout=30)
        self.connection.request("GET", path, headers={"Last-Event-ID": last_id} if last_id else {})
        self.response = self.connection.getresponse()
        self.last_id = last_id

    def close(self):
        self.response.close()
        self.connection.close()

    def __iter__(self):
        return self

    def __next__(self):
        while line := self.response.readline():
            field, _, value = line.decode().partition(": ")
            assert field in ("id", "data", "retry", ":\n", "\n")
            if field == "id":
                self.last_id = value.strip()
            elif field == "data":
                return json.loads(value)
        raise StopIteration

    def until(self, check):
        """All messages up to the first that passes."""
        messages = [next(self)]
        while not check(messages[-1]):
            messages.append(next(self))
        return messages


@pytest.fixture(scope="module")
def heads(shared_site):
    return shared_site.head("h1"), shared_site.head("h2")


@pytest.fixture(scope="module")
def wire(shared_site, heads):
    wire = shared_site.wire()
    wire.add_nodes("n1", "n2")
    return wire


@pytest.fixture
def follow(wire):
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(closing(Follower(*arguments)))


def has_work(work_id):
    return lambda state: any(work["id"] == work_id for work in state["work"])


def names(node):
    return lambda event: node in event.get("message", "")


def publish(wire, key, body):
    wire.channel.basic_publish("rmbus.events", key, body)


def test_a_follower_gets_a_full_state_and_then_every_delta(heads, wire, follow):
    follower = follow(heads[0], "/v1/state")
    assert follower.response.headers["Content-Type"] == "text/event-stream"
    wire.report(job("first", "alice", 1))
    states = follower.until(has_work("first"))
    assert states[0]["full"]
    assert all(later["previous"] == earlier["seq"] for earlier, later in pairwise(states))


def test_states_resume_on_another_head_with_no_gap_and_no_repeat(heads, wire, follow):
    before = follow(heads[0], "/v1/state")
    wire.report(job("seen", "alice", 1))
    seen = before.until(has_work("seen"))[-1]
    wire.report(job("missed", "bob", 1))
    states = follow(heads[1], "/v1/state", before.last_id).until(has_work("missed"))
    assert states[0]["previous"] == seen["seq"]


def test_events_start_with_the_recent_ones_and_resume_on_another_head(heads, wire, follow):
    before = follow(heads[0], "/v1/system")
    wire.ask("vary_on", nodes=["unknown1"])
    assert before.until(names("unknown1"))[0]["event"] == "boot"
    wire.ask("vary_on", nodes=["unknown2"])
    assert "unknown2" in next(follow(heads[1], "/v1/system", before.last_id))["message"]


@pytest.mark.parametrize("last_id", ["0-00000000", "999999999-00000000"])
def test_an_id_that_the_stream_lacks_gets_a_reset_and_a_full_state(heads, follow, last_id):
    reset, state = islice(follow(heads[0], "/v1/state", last_id), 2)
    assert (reset, state["full"]) == ({"type": "reset"}, True)


@pytest.mark.parametrize("last_id", ["7", "-1-00000000", "9" * 5000 + "-00000000"])
def test_a_malformed_id_is_refused(heads, follow, last_id):
    response = follow(heads[0], "/v1/system", last_id).response
    assert (response.status, json.load(response)["error"]) == (400, "invalid")


async def test_a_websocket_has_the_same_messages_and_is_not_for_other_sites(heads, wire):
    address = f"http://127.0.0.1:{heads[0].port}"
    async with aiohttp.ClientSession(address) as session:
        async with session.ws_connect("/v1/state", origin=address) as states:
            assert (await states.receive_json(timeout=30))["full"]
        async with session.ws_connect("/v1/system") as events:
            assert (await events.receive_json(timeout=30))["event"] == "boot"
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            await session.ws_connect("/v1/state", origin="http://127.0.0.1:1")


def test_a_message_cannot_break_out_of_its_event(heads, wire, follow):
    follower = follow(heads[0], "/v1/system")
    event = {"type": "system", "event": "x", "head": "h", "host": "h", "term": 1, "time": "2027-01-05T10:00:00Z"}
    publish(wire, "system.x", b"\n\nevent: forged\ndata: {}\n\n")
    publish(wire, "system.x", json.dumps(event | {"message": "two\nlines"}, indent=1).replace("\n", "\r\n"))
    assert follower.until(names("two\nlines"))[-1]["event"] == "x"


@pytest.mark.long
def test_a_stalled_follower_holds_up_nobody_and_is_told_what_it_missed(heads, wire, follow):
    stalled, quick = follow(heads[0], "/v1/system"), follow(heads[0], "/v1/system")
    stalled.connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**17)
    event = {"type": "system", "event": "x", "head": "h", "host": "h", "term": 1, "time": "2027-01-05T10:00:00Z"}
    # More than the sockets hold, and more events than the head keeps.
    for batch in range(4):
        for _ in range(600):
            publish(wire, "system.x", json.dumps(event | {"message": "x" * 7000}))
        wire.ask("vary_on", nodes=[f"batch{batch}"])
        assert all(each["type"] == "system" for each in quick.until(names(f"batch{batch}")))
    assert {"type": "reset"} in stalled.until(names("batch3"))


@pytest.mark.long
def test_followers_past_the_limit_are_refused_until_one_leaves(shared_site, follow):
    head = shared_site.head("h3")
    followers = [follow(head, "/v1/state") for _ in range(MAX_FOLLOWERS + 1)]
    assert [each.response.status for each in followers] == [200] * MAX_FOLLOWERS + [503]
    assert str(MAX_FOLLOWERS) in json.load(followers[-1].response)["message"]
    followers[0].close()
    eventually(lambda: follow(head, "/v1/state").response.status == 200)
    assert head.stop() == 0
    assert "Traceback" not in head.log


def test_a_follower_of_a_backup_rides_through_a_takeover(heads, follow):
    follower = follow(heads[1], "/v1/state")
    term = next(follower)["term"]
    heads[0].kill()
    assert follower.until(lambda state: state["term"] > term and state["full"])[-1]["nodes"]


@pytest.mark.long
def test_without_a_broker_the_answer_is_503(shared_site):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        head = shared_site.head("alone", urls=f"amqp://u:secret@127.0.0.1:{closed.getsockname()[1]}/", wait=False)
        eventually(lambda: head.get("/healthz")[0] == 200)
        with ThreadPoolExecutor() as pool:
            answers = list(pool.map(head.get, ["/v1/state", "/v1/system"]))
        head.stop()
    assert [(status, json.loads(body)["error"]) for status, body in answers] == [(503, "unavailable")] * 2
