"""squeue's columns, for jobs and for steps. Where rmbus has no such thing, a column has Slurm's word for "none"."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from rmbus.slurm import notes
from rmbus.slurm.syntax import hostlists
from rmbus.slurm.syntax.formats import Field
from rmbus.slurm.syntax.ids import job_number
from rmbus.slurm.syntax.spans import show_span
from rmbus.slurm.views.jobs import Job
from rmbus.slurm.views.states import SHORT
from rmbus.slurm.views.steps import Step
from rmbus.slurm.views.values import account_of, show_date, show_size, show_trackable

_NULL, _NONE = "(null)", "N/A"
_HIGHEST_PRIORITY = 2**32 - 1
_SHOWN_BY_REASON = frozenset({"PENDING", "FAILED", "TIMEOUT", "OUT_OF_MEMORY", "DEADLINE"})


def _always(title: str, text: str) -> Field[Any]:
    return Field(title, lambda _: text)


def _noted(title: str, note: str, absent: str = _NULL) -> Field[Job]:
    return Field(title, lambda job: job.app.notes.get(note, absent))


def _date(title: str, time_of: Callable[[Job], datetime | None]) -> Field[Job]:
    def key(job: Job) -> float:
        return time.timestamp() if (time := time_of(job)) else float("inf")

    return Field(title, lambda job: show_date(time_of(job), _NONE), key)


def _span(title: str, seconds_of: Callable[[Job], float | None]) -> Field[Job]:
    def show(job: Job) -> str:
        return "UNLIMITED" if (seconds := seconds_of(job)) is None else show_span(seconds)

    return Field(title, show, lambda job: float("inf") if (seconds := seconds_of(job)) is None else seconds)


def _end(job: Job) -> str:
    return show_date(job.expected_end, "NONE" if job.expected_start else _NONE)


def _pending_seconds(job: Job) -> int:
    return int((job.started or job.ended or datetime.now().astimezone()).timestamp() - job.app.submitted.timestamp())


def _by_id(job: Job) -> tuple[int, float]:
    return job.array_number, float("inf") if job.tasks else job.task or 0


def _by_priority(job: Job) -> tuple[bool, int]:
    return not job.app.held_by, job.app.priority


def _by_nodes(job: Job) -> object:
    return hostlists.natural_order(job.node_list)


def _tasks_on_node(job: Job) -> int:
    asked = job.app.notes.get(notes.NTASKS_PER_NODE, "")
    return int(asked) if asked.isdecimal() else 1


def _nodes_or_reason(job: Job) -> str:
    return f"({job.reason})" if job.state in _SHOWN_BY_REASON else job.node_list


def _reservation(job: Job) -> str:
    return str(job_number(job.app.reservation)) if job.app.reservation else _NULL


# Each has a letter for --format, and one name or more for --Format.
_BOTH: list[tuple[str, str, Field[Job]]] = [
    ("a", "account", _noted("ACCOUNT", notes.ACCOUNT)),
    ("A", "jobid", Field("JOBID", lambda job: job.number)),
    ("b", "tres-per-node gres", _noted("TRES_PER_NODE", notes.GRES, _NONE)),
    ("B", "batchhost", Field("EXEC_HOST", lambda job: job.nodes[0] if job.nodes else "n/a")),
    ("c", "mincpus", Field("MIN_CPUS", lambda job: job.cpus_per_task * _tasks_on_node(job))),
    ("C", "numcpus", Field("CPUS", lambda job: job.cpus)),
    ("d", "mintmpdisk", _always("MIN_TMP_DISK", "0")),
    ("D", "numnodes", Field("NODES", lambda job: job.node_count)),
    ("e", "endtime", _date("END_TIME", lambda job: job.expected_end)._replace(show=_end)),
    ("E", "dependency", Field("DEPENDENCY", lambda job: job.dependency or _NULL)),
    ("f", "feature", _noted("FEATURES", notes.FEATURES)),
    ("F", "arrayjobid", Field("ARRAY_JOB_ID", lambda job: job.array_number)),
    ("g", "groupname", Field("GROUP", lambda job: account_of(job.app.user).group)),
    ("G", "groupid", Field("GROUP", lambda job: account_of(job.app.user).gid)),
    ("h", "oversubscribe", Field("OVER_SUBSCRIBE", lambda job: "NO" if job.app.whole_nodes else "OK")),
    ("H", "sockets", _always("SOCKETS_PER_NODE", "*")),
    ("i", "jobarrayid", Field("JOBID", lambda job: job.id, _by_id)),
    ("I", "cores", _always("CORES_PER_SOCKET", "*")),
    ("j", "name", Field("NAME", lambda job: job.app.name)),
    ("J", "threads", _always("THREADS_PER_CORE", "*")),
    ("k", "comment", _noted("COMMENT", notes.COMMENT)),
    ("K", "arraytaskid", Field("ARRAY_TASK_ID", lambda job: job.task_text or _NONE, lambda job: _by_id(job)[1])),
    ("l", "timelimit", _span("TIME_LIMIT", lambda job: job.app.time_limit)),
    ("L", "timeleft", _span("TIME_LEFT", lambda job: job.app.time_limit and job.app.time_limit - job.elapsed)),
    ("m", "minmemory", Field("MIN_MEMORY", lambda job: show_size(job.memory[0]), lambda job: job.memory[0])),
    ("M", "timeused", _span("TIME", lambda job: job.elapsed)),
    ("n", "reqnodes", Field("REQ_NODES", lambda job: ",".join(job.app.allowed_nodes))),
    ("N", "nodelist", Field("NODELIST", lambda job: job.node_list, _by_nodes)),
    ("o", "command", Field("COMMAND", lambda job: job.command or _NULL)),
    ("O", "contiguous", _always("CONTIGUOUS", "0")),
    ("p", "priority", Field("PRIORITY", lambda job: f"{job.priority / _HIGHEST_PRIORITY:.14f}", _by_priority)),
    ("P", "partition", Field("PARTITION", lambda job: job.app.class_name)),
    ("q", "qos", _noted("QOS", notes.QOS)),
    ("Q", "prioritylong", Field("PRIORITY", lambda job: job.priority, _by_priority)),
    ("r", "reason", Field("REASON", lambda job: job.reason)),
    ("R", "reasonlist", Field("NODELIST(REASON)", _nodes_or_reason)),
    ("s", "selectjobinfo", _always("", "")),
    ("S", "starttime", _date("START_TIME", lambda job: job.expected_start)),
    ("t", "statecompact", Field("ST", lambda job: SHORT[job.state])),
    ("T", "state", Field("STATE", lambda job: job.state)),
    ("u", "username", Field("USER", lambda job: job.app.user)),
    ("U", "userid", Field("UID", lambda job: account_of(job.app.user).uid)),
    ("v", "reservation", Field("RESERVATION", _reservation)),
    ("V", "submittime", _date("SUBMIT_TIME", lambda job: job.app.submitted)),
    ("w", "wckey", _noted("WCKEY", notes.WCKEY)),
    ("W", "licenses", _always("LICENSES", _NULL)),
    ("x", "excnodes", Field("EXC_NODES", lambda job: ",".join(job.app.blacklist))),
    ("X", "corespec", _always("CORE_SPEC", _NONE)),
    ("y", "nice", Field("NICE", lambda job: -job.app.priority)),
    ("Y", "schednodes", _always("SCHEDNODES", _NULL)),
    ("z", "sct", _always("S:C:T", "*:*:*")),
    ("Z", "workdir", Field("WORK_DIR", lambda job: job.folder or _NULL)),
]
# The fields that rmbus has nothing for, as `name=TITLE`, by what Slurm shows for a job that doesn't use them.
_UNSET = {
    _NONE: "hetjobid=HET_JOB_ID hetjobidset=HET_JOB_ID_SET hetjoboffset=HET_JOB_OFFSET lastschedeval=LAST_SCHED_EVAL "
    "ntpercore=NTASKS_PER_CORE ntpersocket=NTASKS_PER_SOCKET preempttime=PREEMPT_TIME resizetime=RESIZE_TIME "
    "tres-freq=TRES_FREQ",
    _NULL: "allocnodes=ALLOC_NODES burstbuffer=BURST_BUFFER burstbufferstate=BURST_BUFFER_STATE "
    "clusterfeature=CLUSTER_FEATURES container=CONTAINER mcslabel=MCSLABEL",
    "0": "allocsid=ALLOC_SID associd=ASSOC_ID boardspernode=BOARDS_PER_NODE derivedec=DERIVED_EC "
    "ntperboard=NTASKS_PER_BOARD reboot=REBOOT reqswitch=REQ_SWITCH sperboard=SOCKETS_PER_BOARD",
    "0:00": "delayboot=DELAY_BOOT mintime=TIME_MIN wait4switch=WAIT4SWITCH",
    "NA": "origin=ORIGIN originraw=ORIGIN_RAW siblingsactive=ACTIVE_SIBLINGS siblingsactiveraw=ACTIVE_SIBLINGS_RAW "
    "siblingsviable=VIABLE_SIBLINGS siblingsviableraw=VIALBLE_SIBLINGS_RAW",
    "NotSet": "profile=PROFILE",
}
_ONLY_NAMED: dict[str, Field[Job]] = {
    "accruetime": _date("ACCRUE_TIME", lambda job: job.eligible),
    "batchflag": Field("BATCH_FLAG", lambda job: int(job.is_batch)),
    "cluster": _always("CLUSTER", notes.CLUSTER_NAME),
    "cpus-per-task": Field("CPUS_PER_TASK", lambda job: job.cpus_per_task),
    "deadline": _date("DEADLINE", lambda job: job.app.expires),
    "eligibletime": _date("ELIGIBLE_TIME", lambda job: job.eligible),
    "exit_code": Field("EXIT_CODE", lambda job: job.signal or job.exit_code << 8),
    "maxcpus": Field("MAX_CPUS", lambda job: job.cpus),
    "maxnodes": Field("MAX_NODES", lambda job: job.node_count),
    "ntpernode": _noted("NTASKS_PER_NODE", notes.NTASKS_PER_NODE, "0"),
    "numtasks": Field("TASKS", lambda job: job.task_count),
    "pendingtime": Field("PENDING_TIME", _pending_seconds),
    "requeue": Field("REQUEUE", lambda job: int(job.app.requeue)),
    "restartcnt": Field("RESTART_COUNT", lambda job: job.restarts),
    "stderr": Field("STDERR", lambda job: job.error_path or _NULL),
    "stdin": _always("STDIN", "/dev/null"),
    "stdout": Field("STDOUT", lambda job: job.output_path or _NULL),
    **dict.fromkeys(("tres", "tres-alloc"), Field("TRES_ALLOC", show_trackable)),
    **{name: _always(name.upper(), _NULL) for name in ("admin_comment", "system_comment", "network", "prefer")},
    **{
        name: _always(name.upper().replace("-", "_"), _NONE)
        for name in ("tres-per-job", "tres-per-task", "tres-per-socket", "tres-bind", "cpus-per-tres", "mem-per-tres")
    },
    **{
        name: _always(title, text)
        for text, pairs in _UNSET.items()
        for name, title in (pair.split("=") for pair in pairs.split())
    },
}


BY_LETTER = {letter: field for letter, _, field in _BOTH}
BY_NAME = {name: field for _, names, field in _BOTH for name in names.split()} | _ONLY_NAMED
UNCONVERTED_MEMORY = BY_LETTER["m"]._replace(show=lambda job: show_size(job.memory[0], to="M"))


def _of_step(name: str, part: Callable[[Step], Job]) -> Field[Step]:
    title, show, key = BY_NAME[name]
    return Field(title, lambda step: show(part(step)), lambda step: (key or show)(part(step)))


_OF_JOB = ("jobid", "arrayjobid", "arraytaskid", "partition", "username", "userid", "cluster")
_OF_RUN = ("name", "state", "timelimit", "timeused", "starttime", "nodelist", "numcpus", "numtasks", "tres-alloc")
STEP_BY_NAME: dict[str, Field[Step]] = {
    **{name: _of_step(name, lambda step: step.job) for name in _OF_JOB},
    **{name: _of_step(name, lambda step: step.run) for name in _OF_RUN},
    "stepid": Field("STEPID", lambda step: step.id, lambda step: (_by_id(step.job), len(step.label), step.label)),
    "stepname": _of_step("name", lambda step: step.run),
    "stepstate": _of_step("state", lambda step: step.run),
    "nodes": _of_step("nodelist", lambda step: step.run),
    "tres-per-job": _always("TRES_PER_JOB", _NULL),
}
_STEP_LETTERS = {"A": "numtasks", "b": "tres-per-job", "i": "stepid", "j": "name", "l": "timelimit", "M": "timeused"}
_STEP_LETTERS |= {"N": "nodelist", "P": "partition", "S": "starttime", "u": "username", "U": "userid"}
STEP_BY_LETTER = {letter: STEP_BY_NAME[name] for letter, name in _STEP_LETTERS.items()}
