"""Stopping and ending tasks. Each function records facts about the tasks that it is given, and no more.

What follows for the rest of the app is left to its reconciler, which the facts wake. So nothing here calls itself,
however large a gang is.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from rmbus.cluster.app_facts import AppDecided, TaskEnded, TaskResult, TaskStopping, Verdict
from rmbus.cluster.apps import App, Task
from rmbus.manager.apps.fates import Elsewhere, fate_of, nowhere_else
from rmbus.manager.recorder import Recorder
from rmbus.messages.events import Reason
from rmbus.messages.fields import WorkStatus
from rmbus.messages.orders import TaskReport

REQUEUED = "requeued"

_WORDS = {
    "node_lost": "its node was lost",
    "node_restarted": "its node's supervisor restarted",
    "missing": "its node no longer knows it",
    "agent_stopped": "its node's agent stopped before it could start",
}


def end_task(recorder: Recorder, task: Task, report: TaskReport, elsewhere: Elsewhere, now: float) -> None:
    """Take a node's word that the task has ended."""
    ended = min(max(report.ended or now, task.start.time), now)  # A node's clock may be off.
    result = _result(task, _cause_of(recorder, task, report), ended, report)
    master = task.app.master
    left_unfinished = master and master.registered and not task.app.verdict and not task.start.index
    if left_unfinished and (result.cause, result.exit_code) == ("exited", 0):
        result = replace(result, exit_code=1, message="it exited without calling `finish`")
    _record_end(recorder, task, result, elsewhere, now)


def lose_tasks(recorder: Recorder, tasks: Iterable[Task], cause: str, now: float) -> None:
    """End tasks whose fate no node will report."""
    for task in list(tasks):
        with recorder.containing_errors(task.app):
            result = _result(task, cause, now, TaskReport(task.id, message=_WORDS[cause]))
            _record_end(recorder, task, result, nowhere_else, now)


def stop_tasks(recorder: Recorder, tasks: Iterable[Task], cause: str, now: float) -> None:
    """A task on a lost node ends at once. It is killed if the node comes back."""
    tasks = list(tasks)
    for task in tasks:
        if not task.stopping:
            recorder.record(TaskStopping(task.id, cause))
    lose_tasks(recorder, (task for task in tasks if recorder.cluster.nodes[task.start.node].lost), "node_lost", now)


def decide(recorder: Recorder, app: App, status: WorkStatus, reason: Reason | None) -> None:
    """Settle the app's outcome, unless it is settled. All that it runs is then stopped."""
    if app.verdict is None:
        recorder.record(AppDecided(app.id, Verdict(status, reason)))


def fail_for(recorder: Recorder, app: App, result: TaskResult) -> None:
    what = result.message or (f"it exited with {result.exit_code}" if result.cause == "exited" else result.cause)
    which = f"{app.failed} of {app.size} tasks failed. Task {result.index}" if app.has_many else "It"
    decide(recorder, app, "failed", Reason(result.cause, f"{which} failed on {result.node}: {what}."))


def _cause_of(recorder: Recorder, task: Task, report: TaskReport) -> str:
    """Why the task ended, which is decided here alone.

    Once rmbus has set out to stop a task, that is the cause, even if the task died before its node heard of it: a rank
    of a gang often exits with an error as soon as a peer has gone. Only a task that finished its work is excepted,
    unless it was asked to run again: a task that requeues itself often exits with 0.
    """
    if task.stopping == REQUEUED or (task.is_to_be_requeued and not task.stopping):
        return REQUEUED
    if (report.cause, report.exit_code) == ("exited", 0):
        return "exited"
    if task.stopping:
        return task.stopping
    if (eviction := recorder.cluster.allocations[task.start.allocation].eviction) and not task.app.master:
        return eviction.cause  # Large work is stopped in slices, and this task's turn had yet to come.
    return "node_restarted" if report.cause == "stopped" else report.cause or "exited"


def _result(task: Task, cause: str, ended: float, report: TaskReport) -> TaskResult:
    # Anyone may read the message of a task that was stopped, and that of a failed start names the command.
    message = None if report.cause == "unstartable" and cause != report.cause else report.message
    start, details = task.start, (report.exit_code, message, report.peak_memory_mb, report.cpu_seconds, report.signal)
    return TaskResult(start.index, start.turn.attempt, start.node, start.time, ended, cause, *details, task.held)


def _record_end(recorder: Recorder, task: Task, result: TaskResult, elsewhere: Elsewhere, now: float) -> None:
    app, allocation = task.app, recorder.cluster.allocations[task.start.allocation]
    recorder.record(TaskEnded(task.id, result, *fate_of(task, result, elsewhere, now)))
    holder = recorder.cluster.app_of(allocation.work)
    if holder and holder.keeps_places:
        recorder.note_vacancy(allocation)
    elif allocation.grant.id in recorder.cluster.apps.in_allocation:
        return  # Other ranks, or steps, are still in it. The last to leave releases it.
    elif not (app.master and task.start.index):
        recorder.release([allocation], "evicted" if allocation.eviction else "ended")
    elif result.cause in ("exited", "unstartable"):
        recorder.release([allocation], "ended", result.exit_code, result.message)
    else:
        recorder.release([allocation], result.cause, None, result.message)
