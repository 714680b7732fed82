"""The figures of a replay. Times are in seconds, and utilizations from 0 to 1."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

from msgspec import Struct

from rmbus.sim.nodes import Nodes
from rmbus.sim.replay import ReplayedJob, Stretch
from rmbus.sim.swf import Trace

_TIMELINE_STEPS = 200


class Waits(Struct):
    """Percentiles are by nearest rank, so each is a wait that some job had."""

    mean: float
    p50: float
    p90: float
    p99: float
    max: float


class Group(Struct):
    """`waits` and `bounded_slowdown`, which is a mean, cover the jobs that finished."""

    jobs: int
    finished: int
    dropped: int
    never_ran: int
    evictions: int
    cpu_seconds: float
    lost_cpu_seconds: float
    waits: Waits | None
    bounded_slowdown: float | None


class NeverRan(Struct):
    """The jobs with one reason's code. `line` and `message` are those of the first."""

    code: str
    jobs: int
    line: int
    message: str


class Run(Struct):
    config: str
    seconds: float
    cpu_utilization: float
    cpu_utilization_during_arrivals: float | None
    memory_utilization: float | None
    total: Group
    classes: dict[str, Group]
    users: dict[str, Group]
    never_ran: list[NeverRan]
    cpu_timeline: list[float]  # The utilization in equal steps of `seconds`.


class Report(Struct):
    jobs: int
    skipped: dict[str, int]
    nodes: int
    cpus: int
    memory_mb: int | None
    recorded_waits: Waits | None
    runs: list[Run]


def report_of(trace: Trace, nodes: Nodes, runs: list[Run]) -> Report:
    return Report(
        jobs=len(trace.jobs),
        skipped=trace.skipped,
        nodes=len(nodes.capacities),
        cpus=nodes.total("cpu"),
        memory_mb=nodes.total("memory_mb") or None,
        recorded_waits=waits_of(job.recorded_wait for job in trace.jobs if job.recorded_wait is not None),
        runs=runs,
    )


def summarize(config_name: str, outcomes: Sequence[ReplayedJob], nodes: Nodes) -> Run:
    stretches = [each for outcome in outcomes for each in outcome.stretches]
    end, last_arrival = max((each.end for each in stretches), default=0), outcomes[-1].job.submit
    cpus, memory = nodes.total("cpu"), nodes.total("memory_mb")
    memory_seconds = sum((each.end - each.start) * each.memory_mb for each in stretches)
    # A few long jobs at the end of a trace leave the cluster nearly empty, which says little about the scheduler.
    during_arrivals = _ratio(_cpu_seconds(stretches, last_arrival), cpus * last_arrival) if last_arrival else None
    return Run(
        config=config_name,
        seconds=end,
        cpu_utilization=_ratio(_cpu_seconds(stretches, end), cpus * end),
        cpu_utilization_during_arrivals=during_arrivals,
        memory_utilization=_ratio(memory_seconds, memory * end) if memory else None,
        total=_group(outcomes),
        classes=_groups(outcomes, lambda outcome: outcome.class_name),
        users=_groups(outcomes, lambda outcome: outcome.job.user),
        never_ran=_never_ran(outcomes),
        cpu_timeline=_timeline(stretches, end, cpus) if end else [],
    )


def waits_of(seconds: Iterable[float]) -> Waits | None:
    waits = sorted(seconds)
    if not waits:
        return None
    p50, p90, p99 = (waits[(len(waits) * percent - 1) // 100] for percent in (50, 90, 99))
    return Waits(round(sum(waits) / len(waits), 3), p50, p90, p99, waits[-1])


def busiest_first(tables: Sequence[dict[str, Group]]) -> list[str]:
    """The names in any of the runs' tables, by the CPU time that they kept."""
    kept: dict[str, float] = defaultdict(float)
    for table in tables:
        for name, group in table.items():
            kept[name] += group.cpu_seconds - group.lost_cpu_seconds
    return sorted(kept, key=lambda name: (-kept[name], name))


def _group(outcomes: Sequence[ReplayedJob]) -> Group:
    finished = [each for each in outcomes if each.finished]
    never_ran = sum(each.obstacle is not None for each in outcomes)
    return Group(
        jobs=len(outcomes),
        finished=len(finished),
        dropped=len(outcomes) - len(finished) - never_ran,
        never_ran=never_ran,
        evictions=sum(each.evictions for each in outcomes),
        cpu_seconds=sum((each.end - each.start) * each.cpus for outcome in outcomes for each in outcome.stretches),
        lost_cpu_seconds=sum(each.lost_cpu_seconds for each in outcomes),
        waits=waits_of(each.wait for each in finished),
        bounded_slowdown=round(fmean(each.bounded_slowdown for each in finished), 3) if finished else None,
    )


def _groups(outcomes: Sequence[ReplayedJob], name_of: Callable[[ReplayedJob], str]) -> dict[str, Group]:
    members = defaultdict(list)
    for outcome in outcomes:
        # A job that was refused outright has no class.
        if name := name_of(outcome):
            members[name].append(outcome)
    return {name: _group(each) for name, each in members.items()}


def _never_ran(outcomes: Sequence[ReplayedJob]) -> list[NeverRan]:
    causes: dict[str, NeverRan] = {}
    for outcome in outcomes:
        if reason := outcome.obstacle:
            causes.setdefault(reason.code, NeverRan(reason.code, 0, outcome.job.line, reason.message)).jobs += 1
    return list(causes.values())


def _cpu_seconds(stretches: list[Stretch], until: float) -> float:
    return sum(max(min(each.end, until) - each.start, 0) * each.cpus for each in stretches)


def _timeline(stretches: list[Stretch], end: float, cpus: int) -> list[float]:
    held = [0.0] * _TIMELINE_STEPS
    for each in stretches:
        first, last = (time / end * _TIMELINE_STEPS for time in (each.start, each.end))
        for step in range(int(first), min(int(last) + 1, _TIMELINE_STEPS)):
            held[step] += (min(last, step + 1) - max(first, step)) * each.cpus
    return [_ratio(amount, cpus) for amount in held]


def _ratio(part: float, whole: float) -> float:
    return round(part / whole, 6) if whole else 0.0
