from contextlib import nullcontext

import pytest

from rmbus.journal.frames import JournalError
from rmbus.journal.payloads import Identity, Presence
from rmbus.journal.peers import Peers
from tests.journal.examples import commit, holds, running


def test_a_backup_takes_over_after_a_lease_and_forgets_nothing():
    world, a, b = running()
    request = commit(world)
    a.crash(60)
    world.run(1.5)
    assert not world.masters
    world.run(1)
    assert world.masters == [b]
    assert holds(b, request)


def test_a_frozen_master_wakes_as_a_backup():
    world, a, b = running()
    a.frozen_until = world.now + 4
    world.run(5)
    assert world.masters == [b]
    assert a.replica.follows_a_master


def test_of_two_claims_that_cross_one_wins():
    world, a, b, c = running("abc")
    a.crash(60)
    b.stalled_until = c.stalled_until = world.now + 3
    world.run(4)
    assert [reign.head for reign in world.judge.reigns] == ["a", "b"]


def test_a_handover_goes_to_the_named_head_at_once():
    world, a, _, c = running("abc")
    assert world.users.switch(a, "c").ok
    world.run(0.5)
    assert world.masters == [c]


def test_a_handover_needs_a_live_backup():
    world, a, b = running()
    b.crash(60)
    world.run(3)
    assert [world.users.switch(a, to).error for to in (None, "a", "b")] == ["unavailable", "conflict", "not_found"]


def test_a_master_that_stops_hands_over_at_once():
    world, a, b = running()
    a.terminate()
    world.run(0.5)
    assert world.masters == [b]


def test_a_master_whose_handover_is_lost_serves_again():
    world, a, b = running()
    world.users.switch(a)
    b.crash(60)
    world.wire.loss = 1
    world.step()
    world.wire.loss = 0
    assert holds(a, commit(world))


def test_a_master_whose_record_is_lost_starts_a_new_term():
    world, a = running("a")
    world.wire.loss = 1
    world.step()
    world.wire.loss = 0
    world.run(1)
    assert world.masters == [a]
    assert len(world.judge.reigns) == 2


def test_the_younger_of_two_heads_with_one_name_stops():
    world, a = running("a")
    twin = world.add_head("a")
    world.run(2)
    assert "a head named 'a' already runs" in twin.error
    assert world.masters == [a]


def test_the_late_words_of_a_killed_head_do_not_stop_its_successor():
    world, a, b = running()
    b.stalled_until = world.now + 3
    world.run(1.5)
    b.crash(0)
    b.stalled_until = 0
    world.run(3)
    assert b.error is None
    assert world.masters == [a]


@pytest.mark.parametrize(("namesakes", "stops"), [([], False), (["old", "new"], True), (None, True)])
def test_offsets_prove_a_namesake_alive_only_if_it_is_of_the_first_release(namesakes, stops):
    """After a power cut the broker uses offsets again, so a dead head can seem to have read its successor's marker."""
    peers, old = Peers(Identity("a", "new", 2.0, "head")), Identity("a", "old", 1.0, "head")
    peers.listening_from = 76
    with pytest.raises(JournalError, match="already runs") if stops else nullcontext():
        peers.hear(Presence(old, 84, namesakes=namesakes), 86, 3.0)
        peers.hear(Presence(old, 91, namesakes=namesakes), 93, 3.5)


def test_a_master_that_one_message_kept_busy_gives_its_successor_longer():
    world, a, b = running()
    a.frozen_until = world.now + 4
    world.run(4)
    a.replica.note_long_step(4, world.now)
    b.frozen_until = world.now + 5
    world.run(6)
    assert world.masters == [b]
    world.run(40)
    b.crash(60)
    world.run(3)
    assert world.masters == [a]
