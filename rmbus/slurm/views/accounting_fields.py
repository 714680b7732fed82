"""sacct's columns. Those for what rmbus doesn't measure are empty, as they are in a Slurm that gathers nothing."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from rmbus.slurm import notes
from rmbus.slurm.syntax.ids import job_number
from rmbus.slurm.syntax.spans import show_span
from rmbus.slurm.syntax.tables import Column
from rmbus.slurm.views.jobs import Job
from rmbus.slurm.views.values import account_of, show_date, show_size, trackable

USUAL = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"
BRIEF = "JobID,State,ExitCode"
LONG = (
    "JobID,JobIDRaw,JobName,Partition,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,MaxRSSNode,MaxRSSTask,"
    "AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks,AllocCPUS,Elapsed,"
    "State,ExitCode,AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ReqMem,ConsumedEnergy,MaxDiskRead,"
    "MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite,ReqTRES,"
    "AllocTRES,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask,TRESUsageInMin,TRESUsageInMinNode,"
    "TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutAve,"
    "TRESUsageOutTot"
)
_EMPTY = (
    "AdminComment%15 AssocID%7 AveCPUFreq%10 AveDiskRead%14 AveDiskWrite%14 AvePages%10 AveRSS%10 AveVMSize%10 "
    "BlockID%16 ConsumedEnergy%14 ConsumedEnergyRaw%17 Container%19 DBIndex%10 Flags%19 Layout%9 MaxDiskRead%12 "
    "MaxDiskReadNode%15 MaxDiskReadTask%15 MaxDiskWrite%12 MaxDiskWriteNode%16 MaxDiskWriteTask%16 MaxPages%8 "
    "MaxPagesNode%12 MaxPagesTask%14 MaxRSSNode%10 MaxRSSTask%10 MaxVMSize%10 MaxVMSizeNode%14 MaxVMSizeTask%14 "
    "McsLabel%12 MinCPU%10 MinCPUNode%10 MinCPUTask%10 QOSRAW%6 ReqCPUFreq%10 ReqCPUFreqGov%13 ReqCPUFreqMax%13 "
    "ReqCPUFreqMin%13 ReservationId%8 SubmitLine%20 SystemComment%15 SystemCPU%10 TRESUsageInAve%14 TRESUsageInMax%14 "
    "TRESUsageInMaxNode%18 TRESUsageInMaxTask%18 TRESUsageInMin%14 TRESUsageInMinNode%18 TRESUsageInMinTask%18 "
    "TRESUsageInTot%14 TRESUsageOutAve%15 TRESUsageOutMax%15 TRESUsageOutMaxNode%19 TRESUsageOutMaxTask%19 "
    "TRESUsageOutMin%15 TRESUsageOutMinNode%19 TRESUsageOutMinTask%19 TRESUsageOutTot%15 UserCPU%10 WCKeyID%10"
)
_ENDED_BY_ITSELF = ("COMPLETED", "FAILED")


class Entry(NamedTuple):
    """A job's row or, with a `step`, that of one of its steps. `run` is the step's, or else the job itself."""

    job: Job
    run: Job
    raw_id: int
    step: str | None = None
    steps: tuple[Job, ...] = ()


Show = Callable[[Entry], object]


def columns(unit: str | None, *, converts: bool) -> list[Column[Entry]]:
    """All of them, by name. Sizes are in `unit`, if there is one."""
    size_unit = unit or (None if converts else "M")

    def peak_memory(entry: Entry) -> str:
        """Slurm shows it for steps alone. Work from rmbus's own commands has no step for its script."""
        if not entry.run.peak_memory_mb or (entry.step is None and notes.SUBMITTED_BY in entry.job.app.notes):
            return ""
        kilobytes = entry.run.peak_memory_mb * 1024
        return show_size(kilobytes, "K", unit or "K") if unit or converts else str(kilobytes * 1024)

    def amounts(entry: Entry, run: Job) -> str:
        found = sorted(trackable(run, size_unit).items())
        return ",".join(f"{name}={amount}" for name, amount in found if not (entry.step and name == "billing"))

    sizes: list[Column[Entry]] = [
        Column("AllocTRES", 10, lambda entry: amounts(entry, entry.run) if entry.run.started else ""),
        Column("MaxRSS", 10, peak_memory),
        Column("ReqMem", 10, _of_job(lambda job: show_size(job.asked("memory_mb"), to=size_unit))),
        Column("ReqTRES", 10, lambda entry: "" if entry.step else amounts(entry, replace(entry.run, held=None))),
    ]
    empty = [Column[Entry](name, int(width)) for name, width in (each.split("%") for each in _EMPTY.split())]
    return sorted([*_COLUMNS, *sizes, *empty], key=lambda column: column.title.lower())


def _of_job(show: Callable[[Job], object]) -> Show:
    return lambda entry: "" if entry.step else show(entry.job)


def _noted(note: str) -> Show:
    return _of_job(lambda job: job.app.notes.get(note, ""))


def _with_step(job_id: object, entry: Entry) -> str:
    return f"{job_id}.{entry.step}" if entry.step else str(job_id)


def _span(seconds: float) -> str:
    return show_span(seconds, padded=True)


def _cpu_time(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes:02}:{milliseconds / 1000:06.3f}" if minutes < 60 and milliseconds % 1000 else _span(seconds)


def _total_cpu(entry: Entry) -> str:
    return _cpu_time(sum(run.cpu_seconds or 0 for run in entry.steps or (entry.run,)))


def _average_cpu(entry: Entry) -> str:
    return _span(entry.run.cpu_seconds / entry.run.task_count) if entry.step and entry.run.cpu_seconds else ""


def _exit_code(entry: Entry) -> str:
    """A job that was stopped has no code of its own. Its steps show the signal."""
    if entry.run.state == "OUT_OF_MEMORY":
        return "0:125"
    return entry.run.exit_text if entry.step or entry.run.state in _ENDED_BY_ITSELF else "0:0"


def _worst_step(entry: Entry) -> str:
    """Slurm leaves the script's own code out."""
    worst = max(entry.steps[entry.job.is_batch :], key=lambda run: (run.exit_code, run.signal), default=None)
    return "" if entry.step else worst.exit_text if worst else "0:0"


def _waited(job: Job) -> int:
    until = job.started or job.ended or datetime.now().astimezone()
    return max(int(until.timestamp()) - int(job.eligible.timestamp()), 0) if job.eligible else 0


def _start(entry: Entry) -> str:
    return show_date(entry.run.started or entry.run.ended)


_COLUMNS: list[Column[Entry]] = [
    Column("Account", 10, lambda entry: entry.job.app.notes.get(notes.ACCOUNT, "")),
    Column("AllocCPUS", 10, lambda entry: entry.run.cpus),
    Column("AllocNodes", 10, lambda entry: entry.run.node_count if entry.run.started else 0),
    Column("AveCPU", 10, _average_cpu),
    Column("Cluster", 10, lambda _: notes.CLUSTER_NAME),
    Column("Comment", 14, _noted(notes.COMMENT)),
    Column("Constraints", 19, _noted(notes.FEATURES)),
    Column("CPUTime", 10, lambda entry: _span(entry.run.elapsed * entry.run.cpus)),
    Column("CPUTimeRAW", 10, lambda entry: entry.run.elapsed * entry.run.cpus),
    Column("DerivedExitCode", 15, _worst_step),
    Column("Elapsed", 10, lambda entry: _span(entry.run.elapsed)),
    Column("ElapsedRaw", 10, lambda entry: entry.run.elapsed),
    Column("Eligible", 19, lambda entry: _start(entry) if entry.step else show_date(entry.job.eligible)),
    Column("End", 19, lambda entry: show_date(entry.run.ended)),
    Column("ExitCode", 8, _exit_code),
    Column("GID", 6, _of_job(lambda job: account_of(job.app.user).gid)),
    Column("Group", 9, _of_job(lambda job: account_of(job.app.user).group)),
    Column("JobID", -12, lambda entry: _with_step(entry.job.id, entry)),
    Column("JobIDRaw", -12, lambda entry: _with_step(entry.raw_id, entry)),
    Column("JobName", 10, lambda entry: entry.run.app.name),
    Column("NCPUS", 10, lambda entry: entry.run.cpus),
    Column("NNodes", 8, lambda entry: entry.run.node_count),
    Column("NodeList", 15, lambda entry: entry.run.node_list or "None assigned"),
    Column("NTasks", 8, lambda entry: entry.run.task_count if entry.step else ""),
    Column("Partition", 10, _of_job(lambda job: job.app.class_name)),
    Column("Priority", 10, _of_job(lambda job: job.priority)),
    Column("QOS", 10, _noted(notes.QOS)),
    Column("Reason", 22, _of_job(lambda job: job.reason if job.state == "PENDING" else "None")),
    Column("ReqCPUS", 8, lambda entry: entry.run.asked("cpu")),
    Column("ReqNodes", 8, lambda entry: entry.run.node_count),
    Column("Reservation", 20, _of_job(lambda job: job_number(job.app.reservation) if job.app.reservation else "")),
    Column("Reserved", 10, _of_job(lambda job: _span(_waited(job)))),
    Column("ResvCPU", 10, _of_job(lambda job: _span(_waited(job) * job.cpus))),
    Column("ResvCPURAW", 10, _of_job(lambda job: _waited(job) * job.cpus)),
    Column("Start", 19, _start),
    Column("State", 10, lambda entry: entry.run.state),
    Column("Submit", 19, lambda entry: _start(entry) if entry.step else show_date(entry.job.app.submitted)),
    Column("Suspended", 10, lambda _: _span(0)),
    Column("Timelimit", 10, _of_job(lambda job: _span(limit) if (limit := job.app.time_limit) else "UNLIMITED")),
    Column("TimelimitRaw", 10, _of_job(lambda job: job.limit_in_minutes or "UNLIMITED")),
    Column("TotalCPU", 10, _total_cpu),
    Column("UID", 6, _of_job(lambda job: account_of(job.app.user).uid)),
    Column("User", 9, _of_job(lambda job: job.app.user)),
    Column("WCKey", 10, _noted(notes.WCKEY)),
    Column("WorkDir", 20, _of_job(lambda job: job.folder or "")),
]
