import pytest
from msgspec.msgpack import encode

from rmbus.cluster.facts import Opened
from rmbus.journal import claims, frames
from rmbus.journal.fold import Fold
from rmbus.journal.frames import FORMAT, Frame, JournalError, Position, decode_frame, encode_record
from rmbus.journal.packing import encode_facts
from tests.journal.examples import counts, founded


def next_commit(fold, payload=b""):
    return list(encode_record(fold.history.log, fold.history.position.next(), "commit", payload))


def test_a_claim_fences_the_last_master():
    fold = founded()
    late = next_commit(fold)
    assert counts(fold, claims.claim(fold.history, 2, "b"))
    assert not counts(fold, late)
    assert counts(fold, next_commit(fold))


def test_the_first_of_two_racing_claims_wins_whatever_their_terms():
    fold = founded()
    first, second = claims.claim(fold.history, 2, "b"), claims.claim(fold.history, 9, "c")
    assert [counts(fold, first), counts(fold, second)] == [True, False]


def test_a_claim_loses_to_a_record_that_its_author_had_not_seen():
    fold = founded()
    claim = claims.claim(fold.history, 2, "b")
    assert counts(fold, next_commit(fold))
    assert not counts(fold, claim)


def test_a_claim_needs_a_higher_term():
    fold = founded()
    assert not counts(fold, claims.claim(fold.history, 1, "b"))


def test_only_the_first_founder_counts():
    assert not counts(founded(), claims.seed(None, claims.new_history("", 2, "b"), 2, "b"))


def test_a_repeated_record_counts_once():
    fold = founded()
    record = next_commit(fold)
    assert [counts(fold, record), counts(fold, record)] == [True, False]


def test_a_record_in_parts_counts_only_when_whole(monkeypatch):
    monkeypatch.setattr(frames, "MAX_PAYLOAD", 3)
    fold = founded()
    first, *rest = next_commit(fold, encode_facts([Opened()]))
    assert not counts(fold, rest + rest)
    assert counts(fold, [first])
    assert fold.history.build().open


def test_a_blind_reader_takes_only_a_seed_that_every_reader_takes():
    history, blind = claims.new_history("", 5, "b"), Fold(is_blind=True)
    assert not counts(blind, claims.seed(None, history, 5, "b"))
    for fold in (blind, founded(), Fold()):
        assert counts(fold, claims.seed(None, history, 5, "b", blind=True))


@pytest.mark.parametrize("kind", ["claim", "seed"])
def test_a_damaged_payload_does_not_count(kind):
    fold = founded()
    assert not counts(fold, encode_record(fold.history.log, Position(2, "b", 2), kind, b"\xc1"))


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"junk",
        encode({}),
        encode([FORMAT, "log"]),
        encode(Frame(FORMAT, "", Position(1, "", 1), "seed", 2, 2, b"")),
    ],
)
def test_junk_is_no_frame(body):
    assert decode_frame(body) is None


def test_a_newer_frame_is_refused_by_its_format():
    with pytest.raises(JournalError, match=f"format {FORMAT + 1}.*upgrade"):
        decode_frame(encode([FORMAT + 1, "log", {"laid out": "otherwise"}]))


def test_only_frames_with_facts_stop_a_head_of_the_first_release():
    def format_of(kind, payload=b"x"):
        return decode_frame(next(encode_record("log", Position(1, "", 1), kind, payload))).format

    assert {format_of(kind) for kind in ("presence", "marker", "claim", "handover")} | {format_of("commit", b"")} == {1}
    assert {format_of(kind) for kind in ("commit", "seed", "snapshot")} == {FORMAT}
