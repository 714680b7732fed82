"""Replies about work that has left the master's memory, and what each asker may see of a record."""

import sqlite3

from msgspec.structs import replace

from rmbus.cluster.app_model import RESULTS_KEPT
from rmbus.cluster.attempts import Row
from rmbus.history.search import find_attempts
from rmbus.manager.apps.standing import public_reason
from rmbus.manager.apps.views import ATTEMPTS_ON_A_PAGE
from rmbus.messages import apps
from rmbus.messages.events import Reason
from rmbus.messages.history import Record
from rmbus.messages.record_views import app_info_of, task_info_of
from rmbus.messages.replies import Refused


def may_be_private(record: Record) -> bool:
    """Most attempts are the same for everybody, which spares a long listing the check of each."""
    return record.level == "work" or record.message is not None


def for_strangers(record: Record) -> Record:
    message = record.message and public_reason(Reason(record.cause or "", record.message)).message
    return replace(record, command=None, folder=None, output=None, error=None, message=message)


def app_reply(database: sqlite3.Connection, work: Record, *, private: bool, with_tasks: bool) -> apps.AppReply:
    attempts = find_attempts(database, work.id, None, None, -1, RESULTS_KEPT)[::-1] if with_tasks else []
    if not private:
        work, attempts = for_strangers(work), list(map(for_strangers, attempts))
    info = app_info_of(work)
    info.tasks = list(map(task_info_of, attempts))
    return apps.AppReply(ok=True, message=f"{work.id}: {work.status}", app=info)


def task_reply(database: sqlite3.Connection, work: Record, task: int, *, private: bool) -> apps.AppReply:
    attempts = find_attempts(database, work.id, task, None, -1, RESULTS_KEPT)[::-1]
    if not attempts:
        raise Refused("not_found", f"the history has no attempt at task {task} of {work.id}")
    last = attempts[-1]
    status = "cancelled" if last.status == "requeued" else last.status  # Its job ended before it could run again.
    own = ("cause", "message", "exit_code", "started", "ended", "nodes", "resources", "peak_memory_mb")
    counts = {"tasks": 1, "succeeded": int(status == "succeeded"), "failed": int(status == "failed")}
    as_work = replace(work, status=status, **counts, **{name: getattr(last, name) for name in own})
    reply = app_reply(database, as_work, private=private, with_tasks=False)
    reply.app.task, reply.app.tasks = (
        task,
        [task_info_of(each if private else for_strangers(each)) for each in attempts],
    )
    return reply


def attempts_reply(database: sqlite3.Connection, work: Record, request: apps.QueryAttempts) -> apps.AttemptsReply:
    """They come in order of task. If the index lacks some, the last page still ends at `total`."""
    total, is_of_all = work.attempts or 0, request.task is None
    start = request.start if is_of_all else 0
    found = find_attempts(
        database, work.id, request.task, None, start, ATTEMPTS_ON_A_PAGE if request.start < total else 0
    )
    return apps.AttemptsReply(
        ok=True,
        message=f"attempts listed: {len(found)}",
        attempts=[apps.Attempt(*_row_of(each)[:4], each.exit_code, each.status) for each in found],
        next=start + len(found) if is_of_all and len(found) == ATTEMPTS_ON_A_PAGE else total,
        first=0,
        total=total,
    )


def attempt_to_read(database: sqlite3.Connection, work: Record, request: apps.ReadLogs) -> Row:
    for record in find_attempts(database, work.id, request.task, request.attempt, -1, 1):
        return _row_of(record)
    raise Refused("not_found", f"the history has no such attempt at task {request.task} of {work.id}")


def _row_of(record: Record) -> Row:
    return Row(record.task or 0, record.attempt or 0, record.nodes[0], record.cause or "")
