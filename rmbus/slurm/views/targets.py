"""The work that scancel or scontrol is to change. Slurm names single tasks where rmbus mostly takes all of an array."""

import os
import signal
from collections.abc import Callable, Collection
from typing import NamedTuple

from rmbus.client.client import Client, RequestFailed
from rmbus.messages.apps import AppChange, AppInfo
from rmbus.messages.indexes import Indexes
from rmbus.messages.replies import Reply
from rmbus.slurm.syntax.ids import JobId, job_number
from rmbus.slurm.views.finding import live_jobs, named_by
from rmbus.slurm.views.jobs import Job

INVALID_ID = "Invalid job id specified"
DENIED = "Access/permission denied"


class Target(NamedTuple):
    """The chosen jobs of one app. It `is_whole` if none was left out, and they were not named one by one."""

    app: AppInfo
    jobs: list[Job]
    is_whole: bool

    @property
    def id(self) -> str:
        return str(JobId(job_number(self.app.id), None if self.is_whole else self.tasks))

    @property
    def tasks(self) -> Indexes:
        return Indexes.of(task for job in self.jobs for task in job.tasks or [job.task or 0])

    @property
    def waiting(self) -> list[Job]:
        return [job for job in self.jobs if job.state == "PENDING"]

    @property
    def running(self) -> list[Job]:
        return [job for job in self.jobs if job.state != "PENDING"]

    @property
    def has_all_that_wait(self) -> bool:
        return (
            self.is_whole or sum(len(job.tasks) if job.tasks else 1 for job in self.waiting) >= self.app.counts.waiting
        )

    @property
    def has_all_that_run(self) -> bool:
        return self.is_whole or len(self.running) >= self.app.counts.running


def targets_in(
    apps: list[AppInfo], ids: Collection[JobId], is_wanted: Callable[[Job], bool] = lambda _: True
) -> list[Target]:
    """Of the live jobs, those that the ids name, or all if there are none."""
    chosen: dict[str, list[Job]] = {}
    for job in filter(is_wanted, named_by(ids, live_jobs(apps))):
        chosen.setdefault(job.app.id, []).append(job)
    named_whole = {each.job for each in ids if not each.tasks}

    def is_whole(jobs: list[Job]) -> bool:
        is_named = not ids or jobs[0].array_number in named_whole
        return is_named and len(jobs) == len(live_jobs([jobs[0].app]))

    return [Target(jobs[0].app, jobs, is_whole(jobs)) for jobs in chosen.values()]


async def change(client: Client, request: AppChange) -> None:
    """Raises RequestFailed if it is refused."""
    if not (reply := await client.request(request, Reply)).ok:
        raise RequestFailed(reply)


def outlast_own_job() -> None:
    """A job that cancels or requeues itself gets SIGTERM at once, and would take our death for a failure."""
    if "SLURM_JOB_ID" in os.environ:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
