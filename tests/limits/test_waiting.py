"""Thousands of waiting queries are answered in slices, from one reply, and hold up no other user's."""

from rmbus.messages.apps import Cancel
from rmbus.messages.codec import Decoded
from tests.support.farm import Farm


def wait_for(farm, app, sender, times=1):
    version = farm.ask("query_app", id=app, tasks=False).app.version
    for _ in range(times):
        assert farm.receive("rmbus.apps", query(app, version), sender, None, sender) is None


def query(app, version):
    return f'{{"type": "query_app", "id": "{app}", "wait": 60, "version": "{version}"}}'.encode()


def test_a_change_is_told_in_slices_and_each_user_has_a_turn():
    farm = Farm(nodes=1, cpu=8)
    app = farm.submit("eve", tasks=100, resources={"memory_mb": 1024, "cpu": 1})
    wait_for(farm, app, "eve", 1000)
    wait_for(farm, app, "ann")
    assert farm.manager.handle(*cancel(app), farm.now).ok
    first = farm.manager.take_batch(farm.now).late_replies
    assert 2 < len(first) < 100
    assert dict(first)["ann"].app.command is None and dict(first)["eve"].app.command == ["true"]
    assert len({id(reply) for _, reply in first}) == 2

    def told_within(start, seconds):
        times = (start + step / 100 for step in range(round(seconds * 100)))
        return sum(len(farm.manager.take_batch(time).late_replies) for time in times)

    early = told_within(farm.now, 0.5)
    assert 300 < early < 700
    assert len(first) + early + told_within(farm.now + 0.5, 1) == 1001


def cancel(app):
    return Decoded(Cancel(app)), "eve", None
