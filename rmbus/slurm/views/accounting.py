"""Jobs and steps of any age: those that live from a listing, and then those that have ended from the history."""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Any

from rmbus.client.client import Client
from rmbus.messages.apps import APPS_OWNER, AppInfo
from rmbus.messages.fields import Amounts
from rmbus.messages.history import Gap, Record
from rmbus.messages.indexes import Indexes
from rmbus.messages.record_views import app_info_of
from rmbus.slurm import notes
from rmbus.slurm.errors import warn
from rmbus.slurm.syntax.ids import JobId, job_number
from rmbus.slurm.views.finding import (
    attempts_of,
    batches,
    find_apps,
    job_of_attempt,
    jobs_of,
    named_by,
    recorded,
    whole_job,
)
from rmbus.slurm.views.jobs import Job
from rmbus.slurm.views.steps import Step, running_runs, steps_of
from rmbus.slurm.views.values import show_date


async def find_accounted(
    client: Client, ids: Collection[JobId], since: datetime | None, *, every_run: bool, **fields: Any
) -> list[Job]:
    """Oldest first. `fields` are those that both queries have. With `every_run`, a requeued job has a row for each."""
    apps = {app.id: app for app in await find_apps(client, ids, ended=False, **fields)}
    records: dict[str, Record] = {}
    for some in batches(str(each.job) for each in ids) if ids else [[]]:
        # Work that was rerun has ended more than once. Its last end counts, unless it lives again.
        found = await recorded(client, _mention, ids=some, since=since, **fields)
        records |= {x.id: x for x in found if x.owner == APPS_OWNER and x.kind != "step" and x.id not in apps}
    apps |= {app_id: app_info_of(record) for app_id, record in records.items()}
    attempts = await attempts_of(client, filter(_has_several_runs, apps.values()))
    jobs: list[Job] = []
    for app_id in sorted(apps, key=job_number):
        app, own = apps[app_id], attempts.get(app_id, [])
        latest = [_ended_job(app, records[app_id], own)] if app.ended and not app.indexes else jobs_of(app, own)
        jobs += [*_earlier_runs(app, own, latest), *latest] if every_run else latest
    await _add_whole_nodes(client, jobs)
    return named_by(ids, jobs)


async def find_steps(client: Client, jobs: list[Job]) -> list[Step]:
    runs = {run.app.id: run for run in await running_runs(client, jobs)}
    for some in batches(job.app.id for job in jobs if job.started):
        runs |= {x.id: _ended_job(app_info_of(x), x, []) for x in await recorded(client, steps_of=some)}
    return list(steps_of(jobs, runs.values()))


async def _add_whole_nodes(client: Client, jobs: list[Job]) -> None:
    """The record of work has what it asked for. Those of its attempts have what it held on each node."""
    unknown = [job for job in jobs if job.nodes and not job.held and notes.EXCLUSIVE in job.app.notes]
    sizes: dict[tuple[str, str], Amounts] = {}
    for some in batches(job.app.id for job in unknown):
        sizes |= {(x.id, x.nodes[0]): x.resources for x in await recorded(client, level="attempt", ids=some)}
    for job in unknown:
        found = [sizes[key] for node in job.nodes if (key := (job.app.id, node)) in sizes]
        if len(found) == job.node_count:
            job.held = {name: sum(each.get(name, 0) for each in found) for size in found for name in size}


def _mention(gap: Gap) -> None:
    warn("sacct", f"the history lacks {gap.records} records from {show_date(gap.since)} to {show_date(gap.until)}")


def _has_several_runs(app: AppInfo) -> bool:
    """The attempts of a gang or a service are its ranks or instances, and Slurm has no row for those."""
    if app.indexes:
        return app.attempts > 0
    return app.kind == "job" and app.counts.total == 1 and app.attempts > (app.status != "waiting")


def _ended_job(app: AppInfo, record: Record, attempts: list[Record]) -> Job:
    job = whole_job(app)
    job.signal, job.cpu_seconds = record.signal or 0, record.cpu_seconds
    if attempts:
        last = job_of_attempt(app, None, attempts[-1])
        job.started, job.restarts, job.cpu_seconds = last.started, last.restarts, last.cpu_seconds
        job.nodes = last.nodes if job.node_count == 1 or app.rank_count is None else job.nodes
    return job


def _earlier_runs(app: AppInfo, attempts: list[Record], latest: list[Job]) -> Iterator[Job]:
    indexes = Indexes.parse(app.indexes) if app.indexes else None
    shown = {(job.task, job.restarts) for job in latest if job.started}
    for attempt in attempts:
        job = job_of_attempt(app, indexes, attempt)
        if (job.task, job.restarts) not in shown:
            yield job
