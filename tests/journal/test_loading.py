import pytest
from msgspec.msgpack import encode

from rmbus.journal.frames import FORMAT, Position, encode_record
from rmbus.journal.master import SnapshotPolicy
from tests.journal.examples import commit, holds, running

OFTEN = SnapshotPolicy(records=50)


def test_a_head_that_retention_overtakes_reloads():
    world, _, b = running(snapshots=OFTEN)
    b.slow_until = b.frozen_until = world.now + 30
    request = commit(world)
    world.run(28)
    world.stream.expire(100)
    world.run(3)
    assert b.reloads == 1
    assert holds(b, request)


def test_a_head_that_retention_overtakes_as_it_loads_starts_again():
    world, a = running("a", snapshots=OFTEN)
    world.run(40)
    b = world.add_head("b")
    b.slow_until = world.now + 2
    world.run(1)
    world.stream.expire(80)
    world.run(5)
    assert b.reloads == 1
    assert b.replica.follows_a_master
    assert world.masters == [a]


def test_snapshots_bound_the_start_and_the_history():
    world, a = running("a", snapshots=OFTEN)
    requests = [commit(world) for _ in range(400)]
    b = world.add_head("b")
    world.step()
    assert holds(b, requests[0])
    assert b.messages_read < 210 < 1500 < len(world.stream.entries)
    assert len(a.replica.history.tail) < 20


@pytest.mark.parametrize(("missed", "is_kept"), [(0, True), (3, True), (100, False)])
def test_a_backup_that_reconnects_builds_its_cluster_again_only_past_a_snapshot(missed, is_kept):
    world, a, b = running(snapshots=SnapshotPolicy(records=50 if missed > 50 else 9000))
    commit(world)
    world.run(1)
    before = b.replica.cluster
    b.disconnect(30)
    for _ in range(missed):
        commit(world)
    world.run(32)
    assert (b.replica.cluster is before) == is_kept
    assert list(b.replica.cluster.as_facts()) == list(a.replica.history.build().as_facts())


def test_a_lost_marker_is_written_again():
    world, _ = running("a")
    b = world.add_head("b")
    world.wire.loss = 1
    world.step()
    world.wire.loss = 0
    world.run(2)
    assert b.replica.is_loaded


def test_a_head_that_finds_no_snapshot_asks_the_master_for_one():
    world, a = running("a")
    request = commit(world)
    world.run(20)
    world.stream.expire(30)
    b = world.add_head("b")
    world.run(2)
    assert holds(b, request)
    assert [reign.head for reign in world.judge.reigns] == [a.name]


def test_a_head_that_finds_no_snapshot_still_fences_a_frozen_master():
    world, a, b = running()
    world.run(20)
    b.disconnect(1)
    a.frozen_until = world.now + 15
    world.stream.expire(30)
    world.run(16)
    assert world.masters == [b]


@pytest.mark.parametrize("kind", ["presence", "snapshot", "claim", "seed"])
def test_a_damaged_record_stops_nobody(kind):
    world, a = running("a")
    world.stream.append(next(encode_record(a.replica.history.log, Position(1, "x", 1), kind, b"\xc1")))
    b = world.add_head("b")
    assert holds(b, commit(world))


def test_a_newer_frame_stops_a_head():
    world, a = running("a")
    world.stream.append(encode([FORMAT + 1, "log"]))
    world.step()
    assert "upgrade" in a.error


def test_a_fact_from_a_newer_version_stops_a_head():
    world, a, b = running()
    a.crash(60)
    world.step()
    history = b.replica.history
    world.stream.append(next(encode_record(history.log, history.position.next(), "commit", encode([["unheard_of"]]))))
    world.step()
    assert "upgrade" in b.error
