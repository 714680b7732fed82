"""What scontrol reads of jobs: their records, their steps and their scripts."""

import math
from pathlib import Path

from rmbus.client.client import Client, RequestFailed
from rmbus.messages.apps import AppInfo, AppReply, QueryApp, ReadScript, ScriptReply
from rmbus.slurm import notes
from rmbus.slurm.errors import Failure, printable, stop, tell
from rmbus.slurm.scontrol.words import Command, Record
from rmbus.slurm.syntax.ids import JobId
from rmbus.slurm.syntax.spans import show_span
from rmbus.slurm.views.finding import find_jobs
from rmbus.slurm.views.jobs import Job
from rmbus.slurm.views.steps import BATCH, Step, named_steps, running_steps
from rmbus.slurm.views.targets import INVALID_ID
from rmbus.slurm.views.values import account_of, show_date, show_size, show_trackable

_NULL = "(null)"
_MEMORY_KEYS = {"node": "MinMemoryNode", "cpu": "MinMemoryCPU"}


async def show_jobs(client: Client, command: Command) -> int:
    ids = _ids_in(command.only_word(), "scontrol_print_job")
    if jobs := await find_jobs(client, ids, ended=True):
        command.print_records(_job(job, details="details" in command.options) for job in jobs)
    elif not ids:
        print("No jobs in the system")
    elif ids[0].tasks and await find_jobs(client, [JobId(ids[0].job)], ended=True):
        print(f"Job {ids[0]} not found")
        return 1
    else:
        stop(f"slurm_load_jobs error: {INVALID_ID}")
    return 0


async def show_steps(client: Client, command: Command) -> int:
    ids = _ids_in(command.only_word(), "slurm_get_job_steps")
    records = list(map(_step, named_steps(ids, await running_steps(client, await find_jobs(client, ids)))))
    command.print_records(records)
    if not records:
        print(f"Job step {ids[0]} not found" if ids else "No job steps in the system")
    return int(bool(ids and not records))


async def write_script(client: Client, command: Command) -> int:
    """Unlike Slurm, it exits with 1 if there is no script."""
    text, *rest = command.required()
    (named,), name = _ids_in(text, "job script retrieval"), command._replace(words=rest).only_word()
    try:
        script = (await client.request(ReadScript(named.native), ScriptReply)).script
    except RequestFailed as error:
        stop(f"job script retrieval failed: {INVALID_ID if error.error == 'not_found' else error}")
    if name == "-":
        print(script, end="")
    else:
        _save(name := name or f"slurm-{named.job}.sh", script)
        print(f"batch script for job {named.job} written to {printable(name)}")
    return 0


def _save(name: str, script: str) -> None:
    Path(name).write_bytes(script.encode())


async def wait_for_start(client: Client, command: Command) -> int:
    (named,), version = _ids_in(command.required()[0], "wait_job"), ""
    while True:
        app = (await client.request(QueryApp(named.native, tasks=False, wait=30, version=version), AppReply)).app
        if app.ended:
            raise Failure(f"Job {named} no longer running")
        if app.status == "running":
            tell("scontrol", f"Nodes are ready for job {named}")
            return 0
        version = app.version


def _ids_in(text: str | None, caller: str) -> list[JobId]:
    try:
        return [] if text is None else [JobId.parse(text)]
    except ValueError:
        stop(f"{caller} error: {INVALID_ID}")


def _limit_of(app: AppInfo) -> str:
    return show_span(app.time_limit, padded=True) if app.time_limit else "UNLIMITED"


def _job(job: Job, *, details: bool) -> Record:
    app, owner = job.app, account_of(job.app.user)
    noted = {name: app.notes.get(name, _NULL) for name in (notes.ACCOUNT, notes.QOS, notes.FEATURES)}
    array = f"ArrayJobId={job.array_number} ArrayTaskId={job.task_text} " if job.task_text else ""
    throttle = f"ArrayTaskThrottle={app.parallel} " if array and app.parallel else ""
    eligible = show_date(job.eligible)
    return [
        f"JobId={job.number} {array}{throttle}JobName={app.name}",
        f"UserId={app.user}({owner.uid}) GroupId={owner.group}({owner.gid}) MCS_label=N/A",
        f"Priority={job.priority} Nice={-app.priority} Account={noted[notes.ACCOUNT]} QOS={noted[notes.QOS]}"
        + (f" WCKey={app.notes[notes.WCKEY]}" if notes.WCKEY in app.notes else ""),
        f"JobState={job.state} Reason={job.reason.replace(' ', '_')} Dependency={job.dependency or _NULL}",
        f"Requeue={app.requeue:d} Restarts={job.restarts} BatchFlag={job.is_batch:d} Reboot=0 ExitCode={job.exit_text}",
        f"RunTime={show_span(job.elapsed, padded=True)} TimeLimit={_limit_of(app)} TimeMin=N/A",
        f"SubmitTime={show_date(app.submitted)} EligibleTime={eligible}",
        f"AccrueTime={eligible}",
        f"StartTime={show_date(job.expected_start)} EndTime={show_date(job.expected_end)} "
        f"Deadline={show_date(app.expires, 'N/A')}",
        "SuspendTime=None SecsPreSuspend=0",
        f"Partition={app.class_name}",
        f"ReqNodeList={','.join(app.allowed_nodes) or _NULL} ExcNodeList={','.join(app.blacklist) or _NULL}",
        f"NodeList={job.node_list}",
        *([f"BatchHost={job.nodes[0]}"] if job.nodes else []),
        *_size(job, details=details),
        f"Features={noted[notes.FEATURES]} DelayBoot=00:00:00",
        f"OverSubscribe={'NO' if app.whole_nodes else 'OK'} Contiguous=0 Licenses=(null) Network=(null)",
        *_files(job),
        *([f"TresPerNode={app.notes[notes.GRES]}"] if notes.GRES in app.notes else []),
    ]


def _size(job: Job, *, details: bool) -> Record:
    (megabytes, unit), nodes = job.memory, job.node_count
    memory_on_node, gpus = math.ceil(job.total("memory_mb") / nodes), math.ceil(job.total("gpu") / nodes)
    memory = f"{_MEMORY_KEYS.get(unit, 'MinMemoryNode')}={show_size(memory_on_node if unit == 'gpu' else megabytes)}"
    on_nodes = [f"JOB_GRES={f'gpu:{gpus * nodes}' if gpus else _NULL}"]
    on_nodes += [f"  Nodes={job.node_list} Mem={memory_on_node} GRES={f'gpu:{gpus}' if gpus else ''}"]
    return [
        f"NumNodes={nodes} NumCPUs={job.cpus} NumTasks={job.task_count} CPUs/Task={job.cpus_per_task} "
        "ReqB:S:C:T=0:0:*:*",
        f"TRES={show_trackable(job)}",
        f"Socks/Node=* NtasksPerN:B:S:C={job.app.notes.get(notes.NTASKS_PER_NODE, 0)}:0:*:* CoreSpec=*",
        *(on_nodes if details and job.nodes else []),
        f"MinCPUsNode={max(job.asked('cpu') // nodes, 1)} {memory} MinTmpDiskNode=0",
    ]


def _files(job: Job) -> Record:
    """Only its owner and admins are told these."""
    app = job.app
    streams = [f"StdErr={job.error_path}", "StdIn=/dev/null", f"StdOut={job.output_path}"]
    return [
        f"Command={job.command or _NULL}",
        f"WorkDir={job.folder or _NULL}",
        *([f"Comment={app.notes[notes.COMMENT]} "] if notes.COMMENT in app.notes else []),
        *(streams if job.output_path else []),
    ]


def _step(step: Step) -> Record:
    job, run, is_script = step.job, step.run, step.label == BATCH
    size = f"Nodes={run.node_count} CPUs={0 if is_script else run.cpus} Tasks={run.task_count}"
    times = f"StartTime={show_date(run.started)} TimeLimit={_limit_of(run.app)}"
    return [
        f"StepId={step.id} UserId={account_of(job.app.user).uid} {times}",
        f"State={run.state} Partition={job.app.class_name} NodeList={run.node_list}",
        f"{size} Name={run.app.name} Network=(null)",
        f"TRES={_NULL if is_script else show_trackable(run)}",
    ]
