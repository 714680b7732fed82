"""Reading an index. Any number of threads may, each with a connection of its own."""

import re
import sqlite3
from collections.abc import Sequence
from datetime import date, datetime
from typing import TypeVar

import msgspec

from rmbus.history.tables import JSON_OF_ROW, Damaged, position_of
from rmbus.messages.history import MAX_USAGE_ROWS, QueryHistory, QueryUsage, Record, UsageRow
from rmbus.messages.replies import Refused

_Row = TypeVar("_Row")

_BYTES_ON_A_PAGE = 2**21
_EPOCH = date(1970, 1, 1)
_IS_WORK_IN_BY_ID = "task IS NULL AND attempt IS NULL AND allocation IS NULL"  # This passes over an array's attempts.
_NUMBER = re.compile("[0-9]{1,18}")
_WORK_KEY = "id, ifnull(owner, '')"
_SUMS = ("attempts", "cpu_hours", "cpu_hours_used", "gpu_hours", "memory_gb_hours")


class _Conditions:
    def __init__(self) -> None:
        self._clauses = ["true"]
        self.values: list[object] = []

    def __str__(self) -> str:
        return " AND ".join(self._clauses)

    def add(self, clause: str, *values: object) -> None:
        """It is left out if a value is None."""
        if None not in values:
            self._clauses.append(clause)
            self.values += values

    def one_of(self, clause: str, choices: Sequence[object]) -> None:
        """`clause` has {} wherever the list goes. It is left out if there are no choices."""
        if choices:
            self.add(clause.replace("{}", ", ".join("?" * len(choices))), *[*choices] * clause.count("{}"))


def select(database: sqlite3.Connection, source: str, values: Sequence[object]) -> list[Record]:
    """`source` is all that follows FROM."""
    return _gather(database, JSON_OF_ROW, f"SELECT * FROM {source}", values, Record)


def fitting(records: list[Record], most_bytes: int) -> list[Record]:
    """The first of them, and at least one."""
    while len(records) > 1 and len(msgspec.json.encode(records)) > most_bytes:
        records = records[: len(records) // 2]
    return records


def find_records(database: sqlite3.Connection, query: QueryHistory) -> tuple[list[Record], str | None]:
    """A page, and where the next starts."""
    where = _Conditions()
    where.add(f"level = '{query.level}'")  # SQLite uses an index of one level only if it sees the value.
    if query.ids and query.level == "work":
        where.add(_IS_WORK_IN_BY_ID)
    jobs_of_tasks = [job for job, _, task in (each.partition(".") for each in query.ids) if task.isdecimal()]
    arrays = _arrays_with_numbers(database, query.ids) if query.level == "work" else []
    where.one_of("id IN ({})", [*query.ids, *jobs_of_tasks, *arrays])
    if jobs_of_tasks and query.level == "attempt":
        where.one_of("(id IN ({}) OR id || '.' || task IN ({}))", query.ids)
    columns: dict[str, Sequence[str]]
    columns = {"user": query.users, "class": query.classes, "name": query.names, "status": query.statuses}
    for column, choices in columns.items():
        where.one_of(f"{column} IN ({{}})", choices)
    where.one_of("EXISTS (SELECT 1 FROM json_each(tags) WHERE value IN ({}))", query.tags)
    where.one_of("kind = 'step' AND reservation IN ({})", query.steps_of)
    if not (query.steps or query.ids or query.steps_of):
        where.add("kind != 'step'")
    on_nodes = "nodes IN ({})"
    if query.level == "work":  # Its own record lists only some of its nodes.
        on_nodes = f"({_WORK_KEY}) IN (SELECT {_WORK_KEY} FROM records WHERE level = 'attempt' AND {on_nodes})"
    where.one_of(on_nodes, [msgspec.json.encode([node]).decode() for node in query.nodes])
    where.add("ended >= ?", query.since and _milliseconds(query.since))
    where.add("ended < ?", query.until and _milliseconds(query.until))
    if query.after:
        ended, term, seq = map(int, query.after.split("-"))
        where.add("ended <= ? AND (ended < ? OR position < ?)", ended, ended, position_of(term, seq))
    source = f"records INDEXED BY {_index_for(query)} WHERE {where} ORDER BY ended DESC, position DESC LIMIT ?"
    found = select(database, source, [*where.values, query.limit + 1])
    page = fitting(found[: query.limit], _BYTES_ON_A_PAGE)
    if len(page) == len(found):
        return page, None
    return page, f"{_milliseconds(page[-1].ended)}-{page[-1].term}-{page[-1].seq}"


def find_app(database: sqlite3.Connection, app_id: str) -> Record | None:
    source = f"records INDEXED BY by_id WHERE id = ? AND {_IS_WORK_IN_BY_ID} AND owner IS NULL ORDER BY position DESC"
    return next(iter(select(database, source, [app_id])), None)


def find_attempts(
    database: sqlite3.Connection, app_id: str, task: int | None, attempt: int | None, start: int, count: int
) -> list[Record]:
    """In order of task and attempt, or the last ones first if `start` is negative."""
    where, order = _Conditions(), "task DESC, attempt DESC" if start < 0 else "task, attempt"
    where.add("id = ? AND task >= 0", app_id)
    where.add("task = ?", task)
    where.add("attempt = ?", attempt)
    source = f"records INDEXED BY by_id WHERE {where} ORDER BY {order} LIMIT ? OFFSET ?"
    return select(database, source, [*where.values, count, max(start, 0)])


def sum_usage(database: sqlite3.Connection, query: QueryUsage) -> list[UsageRow]:
    where, keys = _Conditions(), list(dict.fromkeys(query.by))
    where.add("by_tag = ?", "tag" in keys or query.tag is not None)
    where.add("tag = ?", query.tag)
    where.one_of("user IN ({})", query.users)
    where.one_of("class IN ({})", query.classes)
    where.add("day >= ?", query.first_day and (query.first_day - _EPOCH).days)
    where.add("day <= ?", query.last_day and (query.last_day - _EPOCH).days)
    grouping = f"GROUP BY {', '.join(keys)} ORDER BY {', '.join(keys)}" if keys else ""
    columns = ", ".join([*keys, *(f"ifnull(sum({each}), 0) AS {each}" for each in _SUMS)])
    values = {each: "date(day * 86400, 'unixepoch')" if each == "day" else each for each in (*keys, *_SUMS)}
    shape = ", ".join(f"'{name}', {value}" for name, value in values.items())
    rows = f"SELECT {columns} FROM days WHERE {where} {grouping} LIMIT {MAX_USAGE_ROWS + 1}"
    found = _gather(database, f"json_object({shape})", rows, where.values, UsageRow)
    if len(found) > MAX_USAGE_ROWS:
        raise Refused("too_large", f"the answer has over {MAX_USAGE_ROWS} rows; ask for fewer days, users or groups")
    return found


def _arrays_with_numbers(database: sqlite3.Connection, ids: list[str]) -> list[str]:
    """The arrays that have a task with one of these ids as its own number."""
    numbered = (each.rpartition("_") for each in ids)
    wanted = [(f"{prefix}_", int(number)) for prefix, _, number in numbered if prefix and _NUMBER.fullmatch(number)]
    nearest = (
        "SELECT CASE WHEN first_number + tasks > json_extract(value, '$[1]') THEN id END "
        "FROM records INDEXED BY by_number WHERE first_number <= json_extract(value, '$[1]') "
        "AND instr(id, json_extract(value, '$[0]')) = 1 ORDER BY first_number DESC LIMIT 1"
    )
    rows = f"SELECT ({nearest}) AS array_id FROM json_each(?)"
    found = _gather(database, "ifnull(array_id, '')", rows, [msgspec.json.encode(wanted).decode()], str)
    return list(set(filter(None, found)))


def _index_for(query: QueryHistory) -> str:
    """SQLite's own choice would rest on statistics, which take a long scan to gather."""
    if query.ids:
        return "by_id"
    if query.steps_of:
        return "by_job"
    if query.names and query.level == "work":
        return "by_name"
    if query.nodes and query.level == "attempt":
        return "by_node"
    return "by_user" if query.users else "by_time"


def _gather(
    database: sqlite3.Connection, shape: str, rows: str, values: Sequence[object], kind: type[_Row]
) -> list[_Row]:
    (text,) = database.execute(f"SELECT json_group_array({shape}) FROM ({rows})", values).fetchone()
    try:
        return msgspec.json.decode(text, type=list[kind], strict=False)  # type: ignore[valid-type]
    except msgspec.DecodeError as error:
        raise Damaged(f"a row can't be read: {error}") from None


def _milliseconds(time: datetime) -> int:
    return round(time.timestamp() * 1000)
