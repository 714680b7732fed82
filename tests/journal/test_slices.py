"""Snapshots and full states are built a slice at a time, while the cluster goes on changing."""

from itertools import islice
from random import Random

import pytest

from rmbus.cluster.cluster import Cluster
from rmbus.cluster.facts import Configured
from rmbus.cluster.snapshot import Snapshot
from rmbus.journal import packing
from rmbus.manager import feed
from rmbus.manager.readings import Contact
from rmbus.manager.recorder import Recorder
from tests.journal.examples import commit, holds, running
from tests.stored.busy_day import busy_day


@pytest.fixture(scope="module")
def day():
    return busy_day().journal


def after(facts):
    cluster = Cluster()
    for fact in facts:
        cluster.apply(fact)
    return cluster


def test_a_snapshot_is_of_its_first_moment_whichever_fact_comes_next(day):
    """The day has every kind of fact, so this fails for a new one whose subjects a snapshot doesn't preserve."""
    for moment in range(1, len(day)):
        cluster = after(day[:moment])
        expected, snapshot = list(cluster.as_facts()), Snapshot(cluster)
        snapshot.preserve(day[moment])
        cluster.apply(day[moment])
        assert list(snapshot.facts()) == expected, day[moment]


@pytest.mark.parametrize("pace", [0, 1, 3])
def test_a_snapshot_is_read_out_between_other_facts(day, pace):
    for moment in range(1, len(day), 17):
        cluster = after(day[:moment])
        expected, snapshot = list(cluster.as_facts()), Snapshot(cluster)
        reader, read = snapshot.facts(), []
        for fact in day[moment:]:
            read += islice(reader, pace)
            snapshot.preserve(fact)
            cluster.apply(fact)
        assert [*read, *reader] == expected


def test_a_full_state_in_slices_is_that_of_its_last_moment(day, monkeypatch):
    def contents(state):
        return {(each.owner, each.id): each for each in state.work}, {each.name: each for each in state.nodes}

    recorder, random, compared = Recorder(Cluster(), 1), Random(1), 0
    recorder.readings.contacts.update(dict.fromkeys(("main", "restarted", "dropped"), Contact(0)))
    facts = iter(day)
    while batch := list(islice(facts, random.randint(1, 4))):
        for fact in batch:
            recorder.record(fact)
        recorder.feed.begin_full_state()
        if any(app.key not in recorder.cluster.work for app in recorder.cluster.apps.live()):
            continue  # A master takes no delta between an app and its work.
        recorder.feed.delta({}, 0)
        monkeypatch.setattr(feed, "ENTRIES_IN_A_SLICE", 3)
        if sliced := recorder.feed.continue_full_state({}, 0):
            monkeypatch.undo()
            recorder.feed.begin_full_state()
            assert contents(sliced) == contents(recorder.feed.continue_full_state({}, 0))
            compared += 1
    assert compared > 5


def test_a_fact_that_is_larger_than_a_piece_takes_several():
    facts = [Configured("a"), Configured(Random(1).randbytes(3 * packing.PIECE_BYTES).hex()), Configured("b")]
    pieces = list(packing.pack(facts))
    assert max(map(len, pieces)) < 2 * packing.PIECE_BYTES
    assert list(packing.unpack(pieces)) == facts


def test_commits_pass_a_snapshot_and_a_new_head_starts_from_it(monkeypatch):
    monkeypatch.setattr(packing, "PIECE_BYTES", 50)
    world, a = running("a")
    requests = [commit(world) for _ in range(40)]
    history, base = a.replica.history, a.replica.history.base
    a.master.request_snapshot()
    requests.append(commit(world))
    assert history.base is base
    assert world.run_until(lambda: history.base is not base, 60)
    b = world.add_head("b")
    world.run(1)
    assert b.replica.history.base == history.base
    assert all(holds(b, request) for request in requests)
