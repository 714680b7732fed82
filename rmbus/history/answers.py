"""Replies about work that has left the master's memory, and what each asker may see of a record."""

import sqlite3
from typing import cast

from msgspec.structs import replace

from rmbus.cluster.app_model import RESULTS_KEPT
from rmbus.cluster.attempts import Row
from rmbus.history.search import find_attempts
from rmbus.manager.apps.views import ATTEMPTS_ON_A_PAGE, public_reason
from rmbus.messages import apps
from rmbus.messages.events import Reason
from rmbus.messages.fields import WorkStatus
from rmbus.messages.history import Record
from rmbus.messages.replies import Refused


def for_strangers(record: Record) -> Record:
    message = record.message and public_reason(Reason(record.cause or "", record.message)).message
    return replace(record, command=None, folder=None, output=None, error=None, message=message)


def app_reply(database: sqlite3.Connection, work: Record, *, private: bool, with_tasks: bool) -> apps.AppReply:
    attempts = find_attempts(database, work.id, None, None, -1, RESULTS_KEPT)[::-1] if with_tasks else []
    if not private:
        work, attempts = for_strangers(work), list(map(for_strangers, attempts))
    info = apps.AppInfo(
        id=work.id,
        name=work.name,
        user=work.user,
        kind="job" if work.kind == "step" else work.kind,
        class_name=work.class_name,
        status=cast(WorkStatus, work.status),
        version="history",
        resources=work.resources,
        counts=apps.TaskCounts(work.tasks or 0, 0, 0, work.succeeded or 0, work.failed or 0),
        nodes=work.nodes,
        tags=work.tags,
        submitted=work.submitted or work.ended,
        started=work.started,
        ended=work.ended,
        time_limit=work.time_limit,
        exit_code=work.exit_code,
        peak_memory_mb=work.peak_memory_mb,
        reason=Reason(work.cause, work.message or "") if work.cause else None,
        reservation=work.reservation,
        parent=work.parent,
        command=work.command,
        folder=work.folder,
        tasks=list(map(_task_info, attempts)),
        attempts=work.attempts or 0,
        output=work.output,
        error=work.error,
        notes=work.notes,
        indexes=work.indexes,
        first_number=work.first_number,
    )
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
    reply.app.task, reply.app.tasks = task, [_task_info(each if private else for_strangers(each)) for each in attempts]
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


def _task_info(record: Record) -> apps.TaskInfo:
    row, started = _row_of(record), record.started or record.ended
    ending = record.exit_code, record.cause, record.message, record.peak_memory_mb
    return apps.TaskInfo(row.task, row.attempt, row.node, started, record.ended, *ending)
