"""`scontrol show` for nodes, partitions, reservations and the configuration, and `scontrol ping`."""

from collections import Counter
from datetime import UTC, datetime

from rmbus.client.client import Client
from rmbus.failover import Unavailable
from rmbus.messages.replies import HeadStatus
from rmbus.messages.reports import MAX_PROCESSES
from rmbus.slurm import notes
from rmbus.slurm.errors import Failure, complain, printable
from rmbus.slurm.scontrol.words import Command, Record
from rmbus.slurm.submission.room import DEFAULT_MEMORY_PER_CPU
from rmbus.slurm.submission.submitting import KILL_WAIT
from rmbus.slurm.syntax import hostlists
from rmbus.slurm.syntax.flags import SLURM_VERSION
from rmbus.slurm.syntax.ids import job_id
from rmbus.slurm.syntax.spans import show_span
from rmbus.slurm.views.finding import MIN_JOB_AGE, whole_job
from rmbus.slurm.views.nodes import Node, Partition, names_of, read_cluster, show_amounts
from rmbus.slurm.views.reservations import NONE_MESSAGE, Reservation, find_reservations
from rmbus.slurm.views.values import show_date

# Tools choose what to do by these. Each names the setting of Slurm's that behaves most like rmbus.
_SETTINGS: dict[str, object] = {
    "AccountingStorageEnforce": "none",
    "AccountingStorageType": "accounting_storage/slurmdbd",
    "AccountingStoreFlags": "job_comment",
    "ClusterName": notes.CLUSTER_NAME,
    "DefMemPerCPU": DEFAULT_MEMORY_PER_CPU,
    "EnforcePartLimits": "ALL",
    "JobFileAppend": 0,
    "JobRequeue": 1,
    "KillOnBadExit": 0,
    "KillWait": f"{KILL_WAIT} sec",
    "MaxArraySize": MAX_PROCESSES,
    "MaxMemPerNode": "UNLIMITED",
    "MinJobAge": f"{MIN_JOB_AGE} sec",
    "MpiDefault": "none",
    "OverTimeLimit": "0 min",
    "PriorityType": "priority/multifactor",
    "PrivateData": "none",
    "SchedulerType": "sched/backfill",
    "SelectType": "select/cons_tres",
    "SelectTypeParameters": "CR_CPU_MEMORY",
    "SLURM_VERSION": SLURM_VERSION,
}


async def show_nodes(client: Client, command: Command) -> int:
    try:
        named = hostlists.expand(command.only_word() or "")
    except ValueError as error:
        raise Failure(f"Invalid node name specified: {error}") from None
    partitions, nodes = await read_cluster(client, named)
    by_name = {node.name: node for node in nodes}
    shown = [by_name[name] for name in named or by_name if name in by_name]
    command.print_records(_node(node, partitions, details="details" in command.options) for node in shown)
    if not (named or nodes):
        print("No nodes in the system")
    return max((_not_found("Node", name) for name in named if name not in by_name), default=0)


async def show_partitions(client: Client, command: Command) -> int:
    name = command.only_word()
    shown = [each for each in (await read_cluster(client))[0] if name in (None, each.name)]
    command.print_records(map(_partition, shown))
    return 0 if shown else _not_found("Partition", name)


async def show_reservations(client: Client, command: Command) -> int:
    name = command.only_word()
    found = await find_reservations(client)
    shown = [each for each in found if name in (None, each.name, each.app and job_id(each.app.id))]
    command.print_records(map(_reservation, shown))
    if not (name or shown):
        print(NONE_MESSAGE)
    return _not_found("Reservation", name) if name and not shown else 0


async def show_config(client: Client, _: Command) -> int:
    heads = await _heads(client)
    counted = {name for pool in (await client.load()).pools for name in pool.capacity} - {"cpu", "memory_mb"}
    settings = _SETTINGS | {f"SlurmctldHost[{position}]": head.host for position, head in enumerate(heads)}
    settings |= {"BOOT_TIME": show_date(heads[0].started), "GresTypes": ",".join(sorted(counted)) or "(null)"}
    print(f"Configuration data as of {show_date(datetime.now(UTC))}")
    for name in sorted(settings, key=str.lower):
        print(f"{name:<23} = {printable(settings[name])}")
    print("", *_greetings(heads), sep="\n")
    return 0


async def show_licenses(_client: Client, _command: Command) -> int:
    print("No licenses configured in Slurm.")
    return 0


async def ping(client: Client, _: Command) -> int:
    try:
        print(*_greetings(await _heads(client)), sep="\n")
    except Unavailable as error:
        complain("scontrol", error)
        print(f"Slurmctld(primary) at {notes.CLUSTER_NAME} is DOWN")
        return 1
    return 0


async def _heads(client: Client) -> list[HeadStatus]:
    """The master comes first."""
    return sorted((await client.heads()).heads, key=lambda head: head.role != "master")


def _greetings(heads: list[HeadStatus]) -> list[str]:
    backups = ["backup"] if len(heads) == 2 else [f"backup{position}" for position in range(1, len(heads))]
    roles = zip(["primary", *backups], heads, strict=True)
    return [f"Slurmctld({role}) at {printable(head.host)} is UP" for role, head in roles]


def _not_found(kind: str, name: str | None) -> int:
    print(f"{kind} {printable(name)} not found")
    return 1


def _node(node: Node, partitions: list[Partition], *, details: bool) -> Record:
    load = "N/A" if node.load is None else f"{node.load:.2f}"
    free = "N/A" if node.free_memory is None else node.free_memory
    state = "+".join(node.states).upper().replace("MAINT", "MAINTENANCE")
    off = node.source.varied_off
    return [
        f"NodeName={node.name} CoresPerSocket=1 ",
        f"CPUAlloc={node.held_cpus} CPUEfctv={node.cpus} CPUTot={node.cpus} CPULoad={load}",
        f"AvailableFeatures={node.features}",
        f"ActiveFeatures={node.features}",
        f"Gres={node.gres}",
        *([f"GresUsed={node.gres_used}"] if details else []),
        f"NodeAddr={node.address} NodeHostName={node.name} Version={SLURM_VERSION}",
        f"RealMemory={node.memory} AllocMem={node.held_memory} FreeMem={free} Sockets={node.cpus} Boards=1",
        f"State={state} ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A",
        f"Partitions={','.join(each.name for each in partitions if node.source.pool in each.rules.pools)} ",
        f"CfgTRES={show_amounts(dict(node.total), billing=node.cpus)}",
        f"AllocTRES={show_amounts(dict(node.held))}",
        *([f"Reason={node.reason}" + (f" [{off.by}@{show_date(off.time)}]" if off else "")] if node.reason else []),
    ]


def _partition(partition: Partition) -> Record:
    rules, nodes, total = partition.rules, partition.nodes, Counter[str]()
    for node in nodes:
        total.update(node.total)
    default_time = show_span(rules.default_run_time, padded=True) if rules.default_run_time else "NONE"
    max_time = show_span(rules.max_run_time, padded=True) if rules.max_run_time else "UNLIMITED"
    priorities = f"PriorityJobFactor={rules.weight} PriorityTier={partition.tier}"
    return [
        f"PartitionName={partition.name}",
        "AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL",
        f"AllocNodes=ALL Default={'YES' if partition.is_default else 'NO'} QoS=N/A",
        f"DefaultTime={default_time} DisableRootJobs=NO ExclusiveUser=NO GraceTime=0 Hidden=NO",
        f"MaxNodes=UNLIMITED MaxTime={max_time} MinNodes=0 LLN=NO MaxCPUsPerNode=UNLIMITED",
        f"Nodes={names_of(nodes) or '(null)'}",
        f"{priorities} RootOnly=NO ReqResv=NO OverSubscribe={partition.oversubscribe}",
        f"OverTimeLimit=NONE PreemptMode={partition.preempt_mode}",
        f"State=UP TotalCPUs={total['cpu']} TotalNodes={len(nodes)} SelectTypeParameters=NONE",
        "JobDefaults=(null)",
        f"DefMemPerCPU={DEFAULT_MEMORY_PER_CPU} MaxMemPerNode=UNLIMITED",
        f"TRES={show_amounts(dict(total), node=len(nodes), billing=total['cpu']) or '(null)'}",
    ]


def _reservation(each: Reservation) -> Record:
    nodes = f"Nodes={hostlists.compress_sorted(each.nodes) or '(null)'} NodeCnt={len(each.nodes)}"
    if each.app:
        rest = f"CoreCnt={whole_job(each.app).cpus} Features=(null) PartitionName={each.app.class_name} Flags="
    else:
        rest = "Features=(null) PartitionName=(null) Flags=MAINT,SPEC_NODES"
    times = f"StartTime={show_date(each.start)} EndTime={show_date(each.end)} Duration={each.duration}"
    return [
        f"ReservationName={each.name} {times}",
        f"{nodes} {rest}",
        f"Users={each.user} Groups=(null) Accounts=(null) Licenses=(null) State={each.state}",
    ]
