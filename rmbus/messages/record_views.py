"""The history's records, in the form in which the master describes what it still remembers."""

from typing import cast

from rmbus.messages.apps import AppInfo, TaskCounts, TaskInfo
from rmbus.messages.events import Reason
from rmbus.messages.fields import WorkStatus
from rmbus.messages.history import Record


def app_info_of(work: Record) -> AppInfo:
    return AppInfo(
        id=work.id,
        name=work.name,
        user=work.user,
        kind="job" if work.kind == "step" else work.kind,
        class_name=work.class_name,
        status=cast(WorkStatus, work.status),
        version="history",
        resources=work.resources,
        counts=TaskCounts(work.tasks or 0, 0, 0, work.succeeded or 0, work.failed or 0),
        nodes=work.nodes,
        tags=work.tags,
        submitted=work.submitted or work.ended,
        started=work.started,
        ended=work.ended,
        time_limit=work.time_limit,
        exit_code=work.exit_code,
        peak_memory_mb=work.peak_memory_mb,
        reason=Reason(work.cause, work.message or "") if work.cause else None,
        reservation=None if work.step else work.reservation,
        parent=work.parent,
        command=work.command,
        folder=work.folder,
        attempts=work.attempts or 0,
        output=work.output,
        error=work.error,
        notes=work.notes,
        indexes=work.indexes,
        first_number=work.first_number,
        labels=work.labels,
        node_count=work.node_count,
        rank_count=work.rank_count,
        resources_per_node=bool(work.resources_per_node),
        step=work.step,
    )


def task_info_of(attempt: Record) -> TaskInfo:
    which = attempt.task or 0, attempt.attempt or 0, attempt.nodes[0]
    return TaskInfo(
        *which,
        started=attempt.started or attempt.ended,
        ended=attempt.ended,
        exit_code=attempt.exit_code,
        cause=attempt.cause,
        message=attempt.message,
        peak_memory_mb=attempt.peak_memory_mb,
        signal=attempt.signal,
    )
