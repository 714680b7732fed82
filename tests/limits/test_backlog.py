from types import SimpleNamespace

import pytest

from rmbus.bus.exchange import ORIGIN_HEADER, RESEND_HEADER
from rmbus.bus.link import Properties
from rmbus.head import backlog as limits
from rmbus.head.backlog import Backlog, Input, has_expired, refuse_if_overdue
from rmbus.head.publisher import PROBE
from rmbus.messages.replies import Refused

LARGE = bytes(2**20)


def request(user, body=b"{}", **properties):
    header = SimpleNamespace(properties=Properties(user_id=user, **properties))
    return Input("rmbus.apps", None, SimpleNamespace(header=header, body=body), 0)


def taken(backlog, message, times=1):
    for _ in range(times):
        backlog.add(message)
    refused = len(backlog.turned_away)
    assert all(refusal.reply().retry_after == 1 for _, refusal in backlog.turned_away)
    backlog.turned_away.clear()
    return times - refused


def test_only_the_sender_past_the_backlog_is_refused():
    backlog = Backlog("head")
    assert taken(backlog, request("head"), 20_005) == 20_000
    assert taken(backlog, request("eve", LARGE), 130) == 128
    assert taken(backlog, request("ann")) == taken(backlog, request("head", message_type=PROBE)) == 1
    assert taken(backlog, request("eve", message_type=PROBE)) == 0


def test_a_crowded_queue_keeps_room_for_newcomers():
    backlog = Backlog("head")
    assert [taken(backlog, request(user, LARGE), 130) for user in "abcd"] == [128, 128, 1, 1]
    assert taken(backlog, request("ann"), 130) == 100


def test_origins_divide_the_backlog_of_the_nameless():
    backlog = Backlog("head")
    assert [taken(backlog, request(None, LARGE, headers={ORIGIN_HEADER: each}), 70) for each in "abc"] == [64, 64, 0]


def test_a_resend_of_a_waiting_request_is_dropped_and_never_refused():
    backlog, call = Backlog("head"), {"reply_to": "here", "correlation_id": "1"}
    resend = request("eve", headers={RESEND_HEADER: 1}, **call)
    backlog.add(request("eve", **call))
    backlog.add(resend)
    assert backlog.turned_away.pop() == (resend, None)
    backlog.take(0)
    backlog.charge("rmbus.apps", 0, 0)
    assert taken(backlog, resend) == 1


def test_a_request_does_not_wait_for_ever():
    assert [has_expired(request("eve", expiration="1500"), now) for now in (1, 2)] == [False, True]
    refuse_if_overdue(request("eve"), limits.LONGEST_WAIT)
    with pytest.raises(Refused, match="try again"):
        refuse_if_overdue(request("eve"), limits.LONGEST_WAIT + 1)
