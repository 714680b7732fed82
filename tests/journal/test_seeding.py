import pytest
from msgspec.structs import replace

from rmbus.cluster.app_facts import IdIssued
from rmbus.journal import claims
from rmbus.journal.archive import from_archive
from rmbus.journal.packing import encode_facts
from tests.faults.judge import requests_in
from tests.journal.examples import commit, holds, running


def lose_what_only_the_master_read(world, backup, seconds_away, *, wipe):
    """Returns the id of the request that the journal has lost."""
    commit(world)
    backup.disconnect(seconds_away)
    kept = len(world.stream.entries)
    request = commit(world)
    world.stream.lose_tail(len(world.stream.entries) - (0 if wipe else kept))
    return request


@pytest.mark.parametrize("wipe", [False, True])
def test_the_newest_head_seeds_a_journal_that_has_gone_backwards(wipe):
    world, a, b = running()
    request = lose_what_only_the_master_read(world, b, 1, wipe=wipe)
    world.run(4)
    assert world.masters == [a]
    assert holds(b, request)


def test_a_head_that_sees_a_loss_waits_for_the_heads_that_it_knew():
    world, a, b = running()
    request = lose_what_only_the_master_read(world, b, 1, wipe=True)
    a.disconnect(8)
    world.run(12)
    assert holds(b, request)


def test_a_head_that_was_frozen_reads_the_offers_before_it_seeds():
    world, a, b = running()
    request = lose_what_only_the_master_read(world, b, 0, wipe=True)
    a.disconnect(1)
    world.step()
    b.frozen_until = world.now + 15
    world.run(16)
    assert holds(b, request)


def test_a_head_whose_history_has_diverged_stops_and_keeps_it():
    world, a, b = running()
    request = lose_what_only_the_master_read(world, b, 1, wipe=False)
    a.disconnect(20)
    commit(world)
    world.run(20)
    assert "the journal has gone on without them" in a.error
    assert request in requests_in(from_archive(a.checkpoint))
    assert world.masters == [b]


def test_a_term_that_is_lost_without_a_trace_does_not_come_again():
    world, a, b = running()
    a.crash(60)
    b.save()
    kept = len(world.stream.entries)
    world.run(3)
    b.crash(0)
    world.stream.lose_tail(len(world.stream.entries) - kept)
    world.run(3)
    _, lost, latest = world.judge.reigns
    assert latest.term > lost.term


def test_a_restore_sets_aside_what_the_heads_have_since_kept():
    world, a, b = running()
    before = commit(world)
    backup = a.replica.history.copy()
    after = commit(world)
    for head in (a, b):
        head.save()
    a.crash(1)
    world.step()
    journal = b.replica.history
    b.crash(1)
    term = claims.seed_term(journal.position.term, world.now)
    for body in claims.seed(journal, claims.restored_history(backup, journal, term, "restore"), term, "restore"):
        world.stream.append(body)
    world.judge.see_history_replaced = lambda *_: None  # Dropping data is what a restore is for.
    world.run(5)
    assert len(world.masters) == 1
    assert [(holds(head, before), holds(head, after)) for head in (a, b)] == [(True, False)] * 2


def test_a_restore_issues_no_app_id_again():
    def history(*facts):
        return replace(claims.new_history("", 1, "first"), tail=[(1, encode_facts(list(facts)))])

    backup, journal = history(IdIssued(7, 3)), history(IdIssued(7, 3), IdIssued(7, 9))
    assert claims.restored_history(backup, journal, 2, "next").build().apps.last_id == IdIssued(7, 9)
    assert claims.restored_history(backup, None, 2, "next").build().apps.last_id == IdIssued(7, 1_000_003)
