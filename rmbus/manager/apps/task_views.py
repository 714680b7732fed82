"""An array's tasks as its users see them: one by itself, those that wait, and those that failed."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, islice

from rmbus.cluster.app_facts import TaskResult
from rmbus.cluster.apps import App, Task
from rmbus.cluster.attempts import Row
from rmbus.messages.apps import AppInfo, FailureGroup, TaskCounts, TaskInfo
from rmbus.messages.events import Reason
from rmbus.messages.fields import WorkStatus, moment
from rmbus.messages.indexes import MAX_CHOSEN, Indexes

_PARTS_IN_BRIEF = 100
_STATUS_OF: dict[str, WorkStatus] = {
    "waiting": "waiting",
    "running": "running",
    "stopping": "running",
    "succeeded": "succeeded",
    "failed": "failed",
    "dropped": "cancelled",
}


def running_task(task: Task) -> TaskInfo:
    start = task.start
    which = start.index, start.turn.attempt, start.node
    held = task.held.amounts() if task.held else None
    return TaskInfo(*which, moment(start.time), devices=start.devices, stopping=bool(task.stopping), held=held)


def ended_task(result: TaskResult, private: bool) -> TaskInfo:
    message = result.message if private or result.cause != "unstartable" else None
    times = moment(result.started), moment(result.ended)
    return TaskInfo(
        result.index,
        result.attempt,
        result.node,
        *times,
        result.exit_code,
        result.cause,
        message,
        result.peak_memory_mb,
        signal=result.signal,
        held=result.held.amounts() if result.held else None,
    )


def add_task_lists(info: AppInfo, app: App, *, is_brief: bool) -> None:
    """A page has many apps, so it leaves long lists out."""
    if app.kind != "array" or not app.has_many:
        return
    indexes = app.indexes
    if is_brief and len(indexes.ranges) + len(app.turns) + len(app.blocked) + len(app.cancelled) > _PARTS_IN_BRIEF:
        return
    info.indexes = str(indexes)
    if not app.verdict:
        again = Indexes.of(islice(chain(app.turns, app.blocked), 2 * MAX_CHOSEN))
        unstarted = indexes.from_on(app.next_index, without=app.cancelled)
        info.waiting_tasks = str(Indexes([*again.ranges, *unstarted.ranges])) or None
    info.cancelled_tasks = str(Indexes.of(app.cancelled)) or None


def failure_groups(app: App) -> list[FailureGroup]:
    if not app.failed:
        return []
    if app.kind == "gang":  # Its attempts also hold the failures of earlier starts, which no longer count.
        return _grouped(Row(x.index, x.attempt, x.node, x.cause, "failed", x.exit_code) for x in app.failures)
    return _grouped(row for _, row in islice(app.attempts.with_fate("failed"), MAX_CHOSEN))


def _grouped(failed: Iterable[Row]) -> list[FailureGroup]:
    """The largest first. An exit code tells failures apart only if the command chose it."""
    groups: defaultdict[tuple[str, int | None], list[Row]] = defaultdict(list)
    for row in failed:
        groups[row.cause, row.exit_code if row.cause == "exited" else None].append(row)
    return [
        FailureGroup(cause, len(rows), str(Indexes.of(row.task for row in rows)), rows[0].task, rows[0].attempt, code)
        for (cause, code), rows in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]


def narrow_to_task(info: AppInfo, app: App, index: int, *, private: bool) -> None:
    """Make the app's description that of one of its tasks."""
    status, row = _STATUS_OF[app.state_of_task(index)], app.attempts.latest(index)
    if status == "waiting" and app.verdict:
        status = "cancelled"
    results = {each.attempt: each for each in (*app.failures, *app.results) if each.index == index}
    info.tasks = [ended_task(results[attempt], private) for attempt in sorted(results)]
    info.tasks += [running_task(app.running[index])] if index in app.running else []
    last = info.tasks[-1] if row and info.tasks and info.tasks[-1].attempt == row.attempt else None
    info.task, info.task_number, info.status, info.version = index, app.number_of(index), status, info.version + status
    info.counts = TaskCounts(1, *(int(status == each) for each in ("waiting", "running", "succeeded", "failed")))
    info.counts.cancelled = int(status == "cancelled")
    info.started = info.ended = info.exit_code = info.peak_memory_mb = None
    info.nodes = []
    if status == "waiting":
        return
    info.reason, info.estimate = _reason_of(status, row, last), None
    if row:
        info.nodes, info.exit_code = [row.node], row.exit_code
        info.failures = _grouped([row] if status == "failed" else [])
    if last:
        info.started, info.ended, info.peak_memory_mb = last.started, last.ended, last.peak_memory_mb
    if status != "running" and not info.ended:
        # Its own time is not known: it never ran, or only the history still has it. This is the job's latest.
        info.ended = moment(app.ended or (app.results[-1].ended if app.results else app.spec.submitted))


def _reason_of(status: WorkStatus, row: Row | None, last: TaskInfo | None) -> Reason | None:
    if status == "cancelled":
        return Reason("cancelled", "It was cancelled.")
    if status != "failed" or row is None:
        return None
    what = (last and last.message) or (f"it exited with {row.exit_code}" if row.cause == "exited" else row.cause)
    return Reason(row.cause, f"Task {row.task} failed on {row.node}: {what}.")
