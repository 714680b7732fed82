"""The steps of jobs. Each of srun's is a piece of work of its own, and the script's is made from its job."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from rmbus.client.client import Client
from rmbus.slurm.syntax.ids import JobId
from rmbus.slurm.views.finding import batches, listed, named_by, whole_job
from rmbus.slurm.views.jobs import Job

BATCH = "batch"
_STOPPED_IN = ("TIMEOUT", "REQUEUED", "PREEMPTED", "NODE_FAIL", "DEADLINE")


class Step(NamedTuple):
    """`label` is a number or "batch". `run` has the step's own name, size, state and times."""

    job: Job
    label: str
    run: Job

    @property
    def id(self) -> str:
        return f"{self.job.id}.{self.label}"


async def running_steps(client: Client, jobs: list[Job]) -> list[Step]:
    live = [job for job in jobs if job.started and not job.ended]
    return list(steps_of(live, await running_runs(client, live)))


async def running_runs(client: Client, jobs: list[Job]) -> list[Job]:
    runs: list[Job] = []
    for some in batches(job.app.id for job in jobs if job.app.has_steps):
        runs += map(whole_job, await listed(client, steps_of=some, statuses=["running"]))
    return runs


def steps_of(jobs: list[Job], runs: Iterable[Job]) -> Iterator[Step]:
    """In the order of `jobs`. A job that was requeued has only the steps that began during this run of it."""
    by_task: dict[tuple[str, int], list[tuple[int, Job]]] = {}
    for run in runs:
        if run.started and (step := run.app.step):
            by_task.setdefault((step.job, step.task), []).append((step.number, run))
    for job in jobs:
        if job.started and job.is_batch:
            yield Step(job, BATCH, _as_step(_script_of(job)))
        for number, run in sorted(by_task.get((job.app.id, job.task or 0), ()), key=lambda pair: pair[0]):
            if job.started and job.started <= run.app.submitted <= (job.ended or run.app.submitted):
                yield Step(job, str(number), _as_step(_sized(run, job)))


def named_steps(ids: Collection[JobId], steps: list[Step]) -> list[Step]:
    """Of the steps of the jobs that these ids name. An id without a step names all of its job's."""
    if not any(each.step for each in ids):
        return steps
    return [step for step in steps if named_by_any([each for each in ids if each.step in (None, step.label)], step.job)]


def named_by_any(ids: Collection[JobId], job: Job) -> bool:
    return bool(ids and named_by(ids, [job]))


def _script_of(job: Job) -> Job:
    """It is one task, with all that the job has on its first node."""
    on_node = {name: job.total(name) / job.node_count for name in job.resource_names}
    alone = replace(job.app, name=BATCH, resources=on_node, node_count=1, rank_count=1, time_limit=None)
    return replace(job, app=alone, nodes=job.nodes[:1], held=None)


def _sized(run: Job, job: Job) -> Job:
    """A step's own `resources` leave out what it takes from its job without asking."""
    step, own, nodes = run.app.step, run.app.resources, run.node_count
    assert step

    def on_node(name: str) -> float:
        if step.whole:
            return job.total(name) / job.node_count
        of_rank = own.get(name, 0) if any(own.values()) else job.total(name) / job.task_count
        return of_rank * run.task_count / nodes + step.shared.get(name, 0)

    resources = {name: on_node(name) for name in job.resource_names}
    return replace(run, app=replace(run.app, resources=resources, resources_per_node=True))


def _as_step(run: Job) -> Job:
    """Whatever stopped a step, Slurm says that it was cancelled."""
    was_stopped = run.state in _STOPPED_IN or (run.state == "FAILED" and run.signal)
    return replace(run, state="CANCELLED") if was_stopped else run
