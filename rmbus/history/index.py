"""Writing an index. One thread at a time may use it."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path

import msgspec

from rmbus.cluster.ledger import Ledger, Mark
from rmbus.history.search import fitting, select
from rmbus.history.spans import Span, Spans
from rmbus.history.tables import DAY_MS, ROWS_OF_JSON, connect, position_of
from rmbus.messages.history import Record, Records

RECORDS_IN_A_MESSAGE = 1000
_BYTES_IN_A_MESSAGE = 2**19
_PRUNED_AT_ONCE = 5000

# After a restore, what had ended since the backup ends again, with a new key.
_DROP_REPEATS = """
DELETE FROM new WHERE EXISTS (
    SELECT 1 FROM records AS old INDEXED BY by_id
    WHERE (old.id, old.task, old.attempt, old.allocation) IS (new.id, new.task, new.attempt, new.allocation)
    AND (old.owner, old.submitted, old.started) IS (new.owner, new.submitted, new.started)
    AND old.attempts IS new.attempts  -- A job that is rerun ends again.
)"""
# An attempt is spread over the days on which it ran. Room inside a reservation is held by the reservation.
_SUM_BY_DAY = f"""
INSERT INTO days
WITH RECURSIVE
    spread (position, day, last) AS (
        SELECT position, started / {DAY_MS}, ended / {DAY_MS} FROM new WHERE level = 'attempt'
        UNION ALL SELECT position, day + 1, last FROM spread WHERE day < last
    ),
    parts AS (
        SELECT *, min(ended, (day + 1) * {DAY_MS}) - max(started, day * {DAY_MS}) AS ms
        FROM spread JOIN new USING (position)
    ),
    tagged AS (
        SELECT 0 AS by_tag, '' AS tag, * FROM parts
        UNION ALL
        SELECT DISTINCT 1, each.value, parts.* FROM parts, json_each(ifnull(tags, '[""]')) AS each
    )
SELECT
    by_tag, day, user, class, tag, sum(day = last),
    total(ms * (reservation IS NULL) / 3.6e6 * json_extract(resources, '$.cpu')),
    total(cpu_seconds / 3600.0 * iif(ended > started, 1.0 * ms / (ended - started), 1)),
    total(ms * (reservation IS NULL) / 3.6e6 * json_extract(resources, '$.gpu')),
    total(ms * (reservation IS NULL) / 3.6e6 * json_extract(resources, '$.memory_mb')) / 1024
FROM tagged GROUP BY by_tag, day, user, class, tag
ON CONFLICT (by_tag, day, user, class, tag) DO UPDATE SET
    attempts = attempts + excluded.attempts,
    cpu_hours = cpu_hours + excluded.cpu_hours,
    cpu_hours_used = cpu_hours_used + excluded.cpu_hours_used,
    gpu_hours = gpu_hours + excluded.gpu_hours,
    memory_gb_hours = memory_gb_hours + excluded.memory_gb_hours
"""
_PRUNE = f"""
DELETE FROM records WHERE position IN (
    SELECT position FROM records WHERE level IN ('attempt', 'work') AND ended < ? LIMIT {_PRUNED_AT_ONCE}
)"""


def span_of(message: Records) -> Span:
    return Span(message.term, message.first, message.last)


def next_message(ledger: Ledger, after: Mark, through: Mark) -> Records | None:
    records = ledger.between(after, through, RECORDS_IN_A_MESSAGE)
    return _message_of(Span(records[0].term, records[0].seq, records[-1].seq), records) if records else None


def _message_of(span: Span, records: list[Record]) -> Records:
    """As much of the span's start as fits a message."""
    kept = fitting(records, _BYTES_IN_A_MESSAGE)
    return Records(span.term, span.first, span.last if len(kept) == len(records) else kept[-1].seq, kept)


def files_of(path: Path) -> list[Path]:
    return [path.with_name(path.name + suffix) for suffix in ("", "-wal", "-shm")]


class Index:
    """Every method may raise sqlite3.Error."""

    def __init__(self, path: Path, *, create: bool = True) -> None:
        self._database = connect(path, create=create)
        try:
            self.spans = Spans(Span(*row) for row in self._database.execute("SELECT * FROM spans"))
            self._database.execute("CREATE TEMP TABLE new AS SELECT * FROM records LIMIT 0")
        except sqlite3.Error:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    def add(self, message: Records) -> None:
        """All or nothing. A record that has come before is left out."""
        span = span_of(message)
        if not (holes := self.spans.lacking(span)):
            return
        new = [each for each in message.records if any(hole.first <= each.seq <= hole.last for hole in holes)]
        with self._database as database:
            database.execute(f"INSERT INTO new {ROWS_OF_JSON}", [msgspec.json.encode(new).decode()])
            database.execute(_DROP_REPEATS)
            database.execute("INSERT INTO records SELECT * FROM new")
            database.execute(_SUM_BY_DAY)
            database.execute("DELETE FROM new")
            database.execute("DELETE FROM spans WHERE term = ?", [span.term])
            database.executemany("INSERT INTO spans VALUES (?, ?, ?)", self.spans.joined_with(span))
        self.spans.add(span)

    def first_of(self, wanted: Iterable[Span]) -> Records | None:
        """A message with the first of these records that it has."""
        span = next((held for each in wanted for held in self.spans.held(each)), None)
        if span is None:
            return None
        span = span._replace(last=min(span.last, span.first + RECORDS_IN_A_MESSAGE - 1))
        bounds = [position_of(span.term, seq) for seq in (span.first, span.last)]
        records = select(self._database, "records WHERE position BETWEEN ? AND ? ORDER BY position", bounds)
        return _message_of(span, records)

    def prune(self, before: float) -> bool:
        """Drop some of what ended before then. Returns whether more may be left."""
        with self._database as database:
            database.execute("DELETE FROM days WHERE by_tag IN (0, 1) AND day < ?", [before * 1000 // DAY_MS])
            return database.execute(_PRUNE, [before * 1000]).rowcount == _PRUNED_AT_ONCE
