"""The records that start a term."""

from collections import deque
from collections.abc import Iterator

from msgspec.msgpack import encode
from msgspec.structs import replace

from rmbus.cluster.app_facts import IdIssued
from rmbus.cluster.facts import Configured
from rmbus.journal.frames import Position, encode_record
from rmbus.journal.history import History
from rmbus.journal.packing import encode_facts, pack
from rmbus.journal.payloads import Claim, Seed

_IDS_SKIPPED = 1_000_000  # When the journal is lost, and with it the last id.


def claim(journal: History, term: int, nonce: str) -> Iterator[bytes]:
    position = Position(term, nonce, journal.position.seq + 1)
    return encode_record(journal.log, position, "claim", encode(Claim(journal.position)))


def seed(journal: History | None, history: History, term: int, nonce: str, *, blind: bool = False) -> Iterator[bytes]:
    position = Position(term, nonce, history.position.seq + 1)
    payload = Seed(journal.position if journal else None, history, blind)
    return encode_record(history.log, position, "seed", encode(payload))


def seed_term(known_term: int, now: float) -> int:
    """Allocation ids hold the term, so a lost one must not come again. A loss may leave no trace, hence the clock."""
    return max(known_term, int(now)) + 1


def new_history(config_text: str, term: int, nonce: str) -> History:
    start = Position(term, nonce, 0)
    return History(nonce, [start], start, list(pack([Configured(config_text)])))


def restored_history(backup: History, journal: History | None, term: int, nonce: str) -> History:
    start = Position(term, nonce, backup.position.seq)
    history = replace(backup.copy(), lineage=[start], changed=start, restored=term)
    # Nodes keep output under an app's id, so an id that was issued after the backup must not come again.
    if last := _last_id(backup):
        later = _last_id(journal) if journal else None
        number = max(last.number, later.number) if later and later.epoch == last.epoch else last.number + _IDS_SKIPPED
        history.tail.append((start.seq, encode_facts([IdIssued(last.epoch, number)])))
    return history


def _last_id(history: History) -> IdIssued | None:
    issued = deque((fact for fact in history.facts() if isinstance(fact, IdIssued)), maxlen=1)
    return issued.pop() if issued else None
