"""The records that start a term."""

from collections.abc import Iterator

from msgspec.msgpack import encode
from msgspec.structs import replace

from rmbus.cluster.facts import Configured
from rmbus.journal.frames import Position, encode_record
from rmbus.journal.history import History
from rmbus.journal.packing import pack
from rmbus.journal.payloads import Claim, Seed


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


def restored_history(backup: History, term: int, nonce: str) -> History:
    start = Position(term, nonce, backup.position.seq)
    return replace(backup, lineage=[start], changed=start, restored=term)
