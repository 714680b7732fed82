"""How a job will fare, or has fared: --test-only, --wait, and the line that tells of a stop in its output."""

import asyncio
import time

from rmbus.client.client import Client
from rmbus.config.ranges import expand
from rmbus.failover import Unavailable
from rmbus.messages.apps import AppInfo, AppReply, QueryApp, Submit
from rmbus.messages.patterns import ANY_CAUSE
from rmbus.messages.replies.load import NodeOccupancy
from rmbus.messages.reports import WorkReport
from rmbus.slurm.syntax import hostlists

_A_YEAR = 365 * 86_400  # Slurm's guess for the end of a job that has no time limit.
_CANCELLED = "slurmstepd: error: *** JOB {number} ON {node} CANCELLED AT {time}%s ***"
STOP_NOTICES = {
    ANY_CAUSE: _CANCELLED % "",
    "time_limit": _CANCELLED % " DUE TO TIME LIMIT",
    "requeued": _CANCELLED % " DUE TO JOB REQUEUE",
    "node_lost": _CANCELLED % " DUE TO NODE FAILURE",
    **dict.fromkeys(("fair_share", "priority"), _CANCELLED % " DUE TO PREEMPTION"),
    "memory": "slurmstepd: error: Detected 1 oom-kill event(s) in StepId={number}.batch: {message}",
    "unstartable": "slurmstepd: error: {message}",
}


async def forecast(client: Client, job: Submit) -> str:
    """What --test-only says of a job, after its number. The nodes are some that could hold it."""
    places = job.node_count or job.ranks or 1
    likely = _likely_nodes(job, await client.nodes(job.nodes))[:places]
    size = dict(job.resources)
    if job.whole_nodes and likely:  # Nobody else runs on a node whose CPUs are all free.
        size["cpu"] = min(node.capacity["cpu"] for node in likely)
    work = WorkReport(
        "test-only",
        await client.user(),
        size,
        places,
        job.class_name,
        gang=True,
        labels=job.labels,
        nodes=job.nodes,
        blacklist=job.blacklist,
        time_limit=job.time_limit,
    )
    explained, now = await client.explain(work, as_job=True, grace=job.grace), time.time()
    if explained.fits_now >= places:
        start = now
    else:
        start = (
            explained.estimate.start.timestamp() if explained.estimate and explained.estimate.start else now + _A_YEAR
        )
    when = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(max(start, job.begin.timestamp() if job.begin else 0)))
    nodes = hostlists.compress_sorted(node.name for node in likely)
    cpus = int(places * size["cpu"])
    return f"to start at {when} using {cpus} processors on nodes {nodes} in partition {explained.class_name}"


def _likely_nodes(job: Submit, nodes: list[NodeOccupancy]) -> list[NodeOccupancy]:
    """Those that have the room free come first."""

    def holds(amounts: dict[str, float]) -> bool:
        return all(amounts.get(name, 0) >= amount for name, amount in job.resources.items())

    barred = set(expand(job.blacklist))
    usable = [each for each in nodes if each.name not in barred and job.labels.items() <= each.labels.items()]
    usable.sort(key=lambda node: (node.status != "online", not holds(node.free)))
    return [node for node in usable if holds(node.capacity)]


async def exit_code_at_end(client: Client, app_id: str) -> int:
    """The script's, or the highest of an array's. It is 1 after a signal, and for a job that never ran."""
    version = ""
    while True:
        try:
            app = (await client.request(QueryApp(app_id, tasks=False, wait=30, version=version), AppReply)).app
            if app.ended:
                return _exit_code((await client.request(QueryApp(app_id), AppReply)).app)
            version = app.version
        except Unavailable:  # The job outlasts a change of master, and so must this.
            await asyncio.sleep(1)


def _exit_code(app: AppInfo) -> int:
    if app.status == "succeeded":
        return 0
    if not app.indexes:
        last = max(app.tasks, key=lambda each: each.attempt, default=None)
        return 1 if last is None or last.signal or last.exit_code is None else last.exit_code
    killed = {(each.task, each.attempt) for each in app.tasks if each.signal}
    return max((1 if (each.task, each.attempt) in killed else each.exit_code or 1 for each in app.failures), default=1)
