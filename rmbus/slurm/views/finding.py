"""Asking the master for work, and turning it into Slurm's jobs.

A listing has all that waits or runs. The tasks of an array that have ended are in the history, which is asked
afterwards, so a task that ends between the two questions is in both answers and never in neither.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import msgspec

from rmbus.client.client import Client
from rmbus.messages.apps import MAX_SELECTED, AppInfo, AppsReply, QueryApps, TaskInfo
from rmbus.messages.history import Gap, HistoryReply, QueryHistory, Record
from rmbus.messages.indexes import Indexes
from rmbus.slurm.errors import Failure
from rmbus.slurm.syntax.ids import JobId, job_number, own_number
from rmbus.slurm.views.jobs import Job
from rmbus.slurm.views.states import ended_app_state, ended_state, reason_of_end, reason_to_wait

MIN_JOB_AGE = 300  # Seconds for which squeue and scontrol show a job that has ended.

_Query = TypeVar("_Query", QueryApps, QueryHistory)


async def find_jobs(client: Client, ids: Collection[JobId] = (), *, ended: bool = False, **fields: Any) -> list[Job]:
    """Oldest first. `fields` are those of `query_apps`. With `ended`, those of the last five minutes are included."""
    apps = await find_apps(client, ids, ended=ended, **fields)
    return named_by(ids, await recent_jobs(client, apps) if ended else live_jobs(apps))


async def find_apps(client: Client, ids: Collection[JobId] = (), *, ended: bool, **fields: Any) -> list[AppInfo]:
    when = {"ended_since": _recently()} if ended else {"statuses": ["waiting", "running"]}
    found: dict[str, AppInfo] = {}
    for some in batches(str(each.job) for each in ids) if ids else [[]]:
        found |= {app.id: app for app in await listed(client, ids=some, **when, **fields)}
    return sorted(found.values(), key=lambda app: job_number(app.id))


async def listed(client: Client, **fields: Any) -> list[AppInfo]:
    query, apps = _checked({**fields, "details": True}, QueryApps), []
    while True:
        page = await client.request(query, AppsReply)
        apps += page.apps
        if page.next is None:
            return apps
        query.after = page.next


async def recorded(client: Client, on_gap: Callable[[Gap], None] | None = None, **fields: Any) -> list[Record]:
    """The last to end comes last. `on_gap` hears of each time for which the history lacks records."""
    query, records = _checked(fields, QueryHistory), []
    while True:
        page = await client.request(query, HistoryReply)
        records += page.records
        if page.next is None:
            for gap in page.gaps:
                if on_gap and not (query.since and gap.until < query.since):
                    on_gap(gap)
            return records[::-1]
        query.after = page.next


async def attempts_of(client: Client, apps: Iterable[AppInfo], **fields: Any) -> dict[str, list[Record]]:
    """The attempts that have ended, by the id of their app."""
    found: dict[str, list[Record]] = {}
    for some in batches(app.id for app in apps):
        for record in await recorded(client, level="attempt", ids=some, **fields):
            if record.task is not None:
                found.setdefault(record.id, []).append(record)
    return found


def batches(ids: Iterable[str]) -> list[list[str]]:
    distinct = list(dict.fromkeys(ids))
    return [distinct[first : first + MAX_SELECTED] for first in range(0, len(distinct), MAX_SELECTED)]


def live_jobs(apps: Iterable[AppInfo]) -> list[Job]:
    return [job for app in apps if not app.ended for job in (_live_tasks(app) if app.indexes else [whole_job(app)])]


async def recent_jobs(client: Client, apps: list[AppInfo]) -> list[Job]:
    attempts, since = await attempts_of(client, (app for app in apps if app.indexes and app.started)), _recently()
    jobs = (job for app in apps for job in jobs_of(app, attempts.get(app.id, [])))
    return [job for job in jobs if not job.ended or job.ended >= since]


def jobs_of(app: AppInfo, attempts: list[Record]) -> list[Job]:
    """Its one job or, of an array, all that it has or has had."""
    if not app.indexes:
        return [whole_job(app)]
    live, indexes = _live_tasks(app), Indexes.parse(app.indexes)
    waiting = Indexes.from_reply(app.waiting_tasks)
    running = {job.task for job in live}
    latest = {each.task: each for each in attempts if each.task not in running and (each.task or 0) not in waiting}
    ended = [job_of_attempt(app, indexes, each) for each in latest.values()]
    for job, attempt in zip(ended, latest.values(), strict=True):
        if attempt.status == "requeued":  # It was to run again, and no longer is.
            job.state, job.reason = "CANCELLED", "None"
    jobs = sorted([*ended, *(job for job in live if not job.tasks)], key=lambda job: job.task or 0)
    if never_ran := _never_ran(app, indexes, jobs):
        end = app.ended or max((each.ended for each in attempts), default=app.submitted)
        jobs.append(Job(app=app, state="CANCELLED", number=job_number(app.id), tasks=never_ran, ended=end))
    return jobs + [job for job in live if job.tasks]


def whole_job(app: AppInfo) -> Job:
    """Work that is not an array."""
    job = Job(app=app, state="PENDING", number=job_number(app.id), restarts=app.restarts)
    run = app.tasks[0] if app.tasks else None
    if app.status == "waiting" and not app.stopping:
        job.reason = reason_to_wait(app)
        return job
    job.nodes, job.started = app.nodes, run.started if run and app.kind == "job" else app.started
    job.held = app.held
    if run and app.kind == "job" and not app.rank_count:
        job.nodes = [run.node]  # The app also lists the nodes of earlier attempts.
    if not app.ended:
        job.state = "COMPLETING" if app.stopping or (run and run.stopping and app.kind == "job") else "RUNNING"
        return job
    job.state, job.ended, job.peak_memory_mb = ended_app_state(app), app.ended, app.peak_memory_mb
    job.exit_code, job.signal = app.exit_code or 0, (run and app.exit_code and run.signal) or 0
    job.reason = reason_of_end(job.state, app.reason.code if app.reason else None, job.signal)
    return job


def job_of_attempt(app: AppInfo, indexes: Indexes | None, attempt: Record) -> Job:
    state, task = ended_state(attempt.status, attempt.cause), attempt.task or 0
    return Job(
        app=app,
        state=state,
        reason=reason_of_end(state, attempt.cause, attempt.signal),
        number=own_number(app.id, app.first_number, indexes, task) if indexes else job_number(app.id),
        task=task if indexes else None,
        nodes=attempt.nodes,
        started=attempt.started,
        ended=attempt.ended,
        exit_code=attempt.exit_code or 0,
        signal=attempt.signal or 0,
        restarts=(attempt.attempt or 1) - 1,
        cpu_seconds=attempt.cpu_seconds,
        peak_memory_mb=attempt.peak_memory_mb,
        held=attempt.resources if indexes else app.held,
    )


def named_by(ids: Collection[JobId], jobs: list[Job]) -> list[Job]:
    """The jobs that these ids name, or all if there are none. A task that is named gets a row of its own."""
    if not ids:
        return jobs
    whole = {each.job for each in ids if not each.tasks}
    parts: dict[int, list[Indexes]] = {}
    for each in ids:
        if each.tasks:
            parts.setdefault(each.job, []).append(each.tasks)

    def is_named(job: Job) -> bool:
        lists = parts.get(job.array_number, ())
        return job.number in whole or (job.task is not None and any(job.task in tasks for tasks in lists))

    def narrowed(job: Job) -> Job:
        """A million tasks may share a row, so those that are named are picked before any gets a row of its own."""
        if not job.tasks:
            return job
        indexes, first = Indexes.parse(job.app.indexes or ""), job.app.first_number
        numbered = [indexes.at(each - first) for each in whole if first and 0 <= each - first < len(indexes)]
        named = [task for tasks in parts.get(job.array_number, ()) for task in min(tasks, job.tasks, key=len)]
        return msgspec.structs.replace(job, tasks=Indexes.of(filter(job.tasks.__contains__, numbered + named)))

    found: list[Job] = []
    for job in jobs:
        found += [job] if job.array_number in whole else filter(is_named, one_by_one(narrowed(job)))
    return found


def one_by_one(job: Job) -> Iterator[Job]:
    """A row for each of the tasks that share this one."""
    if job.tasks is None:
        yield job
        return
    app, indexes = job.app, Indexes.parse(job.app.indexes or "")
    for task in job.tasks:
        number = own_number(app.id, app.first_number, indexes, task)
        yield msgspec.structs.replace(job, task=task, tasks=None, number=number)


def _live_tasks(app: AppInfo) -> list[Job]:
    indexes = Indexes.parse(app.indexes or "")
    jobs = [_running_task(app, indexes, run) for run in app.tasks if not run.ended]
    if app.waiting_tasks:
        tasks, number = Indexes.from_reply(app.waiting_tasks), job_number(app.id)
        jobs.append(Job(app=app, state="PENDING", reason=reason_to_wait(app), number=number, tasks=tasks))
    return jobs


def _running_task(app: AppInfo, indexes: Indexes, run: TaskInfo) -> Job:
    return Job(
        app=app,
        state="COMPLETING" if run.stopping or app.stopping else "RUNNING",
        number=own_number(app.id, app.first_number, indexes, run.task),
        task=run.task,
        nodes=[run.node],
        started=run.started,
        restarts=run.attempt - 1,
        held=run.held,
    )


def _never_ran(app: AppInfo, indexes: Indexes, ran: list[Job]) -> Indexes:
    """The tasks that were cancelled before they started. If the history lacks some that did run, it can't be told."""
    have_run = {job.task or 0 for job in ran}
    if not (app.ended or app.stopping):
        return Indexes.from_reply(app.cancelled_tasks).from_on(0, have_run)
    is_complete = len(have_run) >= app.counts.succeeded + app.counts.failed
    return indexes.from_on(0, have_run) if is_complete else Indexes([])


def _recently() -> datetime:
    return datetime.now(UTC) - timedelta(seconds=MIN_JOB_AGE)


def _checked(fields: dict[str, Any], kind: type[_Query]) -> _Query:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        which = str(error).rpartition("$.")[2].partition("[")[0].strip("`")
        limits = f"at most {MAX_SELECTED} entries, each of 1 to 255 printable characters"
        raise Failure(f"The list of {which} can have {limits}") from None
