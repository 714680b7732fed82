"""The index's file format, and SQL that turns records into rows and back.

Records cross into SQLite as one JSON text, never row by row. A thread must take Python's lock again after each row,
and beside a busy master that takes 5 ms each time.
"""

import sqlite3
from pathlib import Path

from rmbus.messages.apps import APPS_OWNER
from rmbus.messages.history import Record

FORMAT = 1
APPLICATION_ID = 0x726D6268  # "rmbh"
DAY_MS = 86_400_000
_SEQS_IN_A_TERM = 2**31

# Times are Unix milliseconds. Lists and tables are JSON. A field that is at its default is NULL.
_TABLES = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE records (
    position INTEGER PRIMARY KEY, level, id, owner, task, attempt, allocation, name, user, class, kind, status, cause,
    message, exit_code, signal, submitted, started, ended, nodes, resources, time_limit, cpu_seconds, peak_memory_mb,
    tags, reservation, labels, tasks, succeeded, failed, attempts, command, folder, output, error,
    notes, indexes, first_number, parent, node_count, rank_count, resources_per_node, step
);
CREATE INDEX by_id ON records (id, task, attempt, allocation);
CREATE INDEX by_time ON records (level, ended);
CREATE INDEX by_user ON records (user, level, ended);
CREATE INDEX by_name ON records (name, ended) WHERE level = 'work';
CREATE INDEX by_job ON records (reservation, ended) WHERE kind = 'step';
CREATE INDEX by_number ON records (first_number) WHERE first_number IS NOT NULL;
CREATE INDEX by_node ON records (nodes, ended) WHERE level = 'attempt';
-- Each attempt is summed once with `by_tag` 0, and once for each of its tags with `by_tag` 1.
CREATE TABLE days (
    by_tag, day, user, class, tag, attempts, cpu_hours, cpu_hours_used, gpu_hours, memory_gb_hours,
    PRIMARY KEY (by_tag, day, user, class, tag)
) WITHOUT ROWID;
CREATE TABLE spans (term, first, last, PRIMARY KEY (term, first)) WITHOUT ROWID;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_COLUMNS = [name for name in Record.__struct_encode_fields__ if name not in ("term", "seq")]
_OF_ATTEMPTS = _COLUMNS[: _COLUMNS.index("labels")]
_TIMES = ("submitted", "started", "ended")
_DEFAULTS = {"owner": APPS_OWNER, "nodes": "[]", "tags": "[]", "labels": "{}", "notes": "{}"}
_JSON = ("nodes", "resources", "tags", "labels", "command", "notes", "step")


class NewerFormat(sqlite3.Error):
    """The file is left as it is."""


class Damaged(sqlite3.DatabaseError):
    """SQLite has found nothing wrong with the file, but rmbus has."""


def is_damage(error: Exception) -> bool:
    """As opposed to a disk that is full or failing, which says nothing against the file."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    is_garbled = "malformed JSON" in str(error) or "decode to UTF-8" in str(error)
    return isinstance(error, Damaged) or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or is_garbled


def connect(path: Path, *, create: bool = False) -> sqlite3.Connection:
    if create and not path.exists():
        path.touch(0o600)  # It holds users' commands.
    database = sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, check_same_thread=False)
    try:
        database.executescript("PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY")
        if create and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            database.executescript(_TABLES)
        application, version = database.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
        if application != APPLICATION_ID:
            raise Damaged("it is not an rmbus history")
        if version > FORMAT:
            raise NewerFormat(f"it has format {version}, and this rmbus reads up to {FORMAT}; upgrade rmbus")
    except sqlite3.Error:
        database.close()
        raise
    return database


def position_of(term: int, seq: int) -> int:
    return min(term * _SEQS_IN_A_TERM + seq, 2**63 - 1)


def _from_json(name: str) -> str:
    value = f"json_extract(value, '$.{name}')"
    return f"CAST(round((julianday({value}) - 2440587.5) * {DAY_MS}) AS INTEGER)" if name in _TIMES else value


def _to_json(name: str) -> str:
    """It is for a decoder that is not strict, which takes a number for true, and a number in text for a time."""
    if name in _TIMES:
        return f"{name} || 'e-3'"  # Writing dates or fractions would take a quarter of a query's time.
    value = f"ifnull({name}, '{_DEFAULTS[name]}')" if name in _DEFAULTS else name
    return f"json({value})" if name in _JSON else value


def _object_of(columns: list[str]) -> str:
    key = f"'term', position / {_SEQS_IN_A_TERM}, 'seq', position % {_SEQS_IN_A_TERM}"
    fields = ", ".join(f"'{name}', {_to_json(name)}" for name in columns)
    return f"json_object({key}, {fields})"


# The OFFSET makes SQLite write each record out once, instead of once for each of its fields.
ROWS_OF_JSON = (
    f"SELECT {_from_json('term')} * {_SEQS_IN_A_TERM} + {_from_json('seq')}, {', '.join(map(_from_json, _COLUMNS))} "
    "FROM (SELECT value FROM json_each(?) LIMIT -1 OFFSET 0)"
)
JSON_OF_ROW = f"CASE level WHEN 'work' THEN {_object_of(_COLUMNS)} ELSE {_object_of(_OF_ATTEMPTS)} END"
