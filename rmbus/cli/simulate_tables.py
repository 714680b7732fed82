"""What `rmbus simulate` prints for people."""

from collections.abc import Callable, Sequence

from rmbus.cli.output import say
from rmbus.cli.tables import print_table
from rmbus.config.units import show_size
from rmbus.sim.scenario import ScenarioResult
from rmbus.sim.summary import Group, Report, Run, Waits, busiest_first
from rmbus.sim.swf import show_skipped

_JOBS_SHOWN = 8
_ABSENT = "-"

_RUN_ROWS: dict[str, Callable[[Run], str]] = {
    "Jobs finished": lambda run: f"{run.total.finished:,}",
    "Jobs dropped when evicted": lambda run: f"{run.total.dropped:,}",
    "Jobs that never ran": lambda run: f"{run.total.never_ran:,}",
    "Time until the last ended": lambda run: _duration(run.seconds),
    "CPU utilization": lambda run: _percent(run.cpu_utilization),
    "  while jobs arrived": lambda run: _percent(run.cpu_utilization_during_arrivals),
    "Memory utilization": lambda run: _percent(run.memory_utilization),
    "Evictions": lambda run: f"{run.total.evictions:,}",
    "CPU hours lost to them": lambda run: f"{run.total.lost_cpu_seconds / 3600:,.1f}",
    "Bounded slowdown": lambda run: f"{run.total.bounded_slowdown:,.1f}" if run.total.bounded_slowdown else _ABSENT,
}
_GROUP_COLUMNS: dict[str, Callable[[Group], str]] = {
    "Finished": lambda group: f"{group.finished:,}",
    "Wait p50": lambda group: _wait(group.waits, "p50"),
    "p90": lambda group: _wait(group.waits, "p90"),
    "p99": lambda group: _wait(group.waits, "p99"),
    "Evictions": lambda group: f"{group.evictions:,}",
}


def print_scenarios(results: Sequence[ScenarioResult]) -> None:
    rows = [
        (result.name, number, "yes" if phase.settled else "no", phase.evictions, phase.plan_ms, _held(phase.held))
        for result in results
        for number, phase in enumerate(result.phases, 1)
    ]
    print_table(["Scenario", "Phase", "Settled", "Evictions", "Plan ms", "Processes held"], rows)


def print_report(report: Report) -> None:
    runs = report.runs
    memory = show_size(report.memory_mb) if report.memory_mb else "memory not simulated"
    say(f"Jobs: {report.jobs:,}. Rows skipped: {show_skipped(report.skipped)}.")
    say(f"Nodes: {report.nodes:,} ({report.cpus:,} CPUs, {memory}).")
    say("")
    _print_totals(report)
    for run in runs:
        for cause in run.never_ran:
            say(f"Never ran with {run.config}: {cause.jobs:,} ({cause.code}), as on line {cause.line}: {cause.message}")
    if len(runs) > 1:
        say("")
        say(f"Each pair below is {' | '.join(run.config for run in runs)}.")
    _print_groups("Class", [run.classes for run in runs])
    _print_groups("User", [run.users for run in runs])


def _print_totals(report: Report) -> None:
    runs, recorded = report.runs, report.recorded_waits
    rows = [[heading, *map(show, runs), *([""] if recorded else [])] for heading, show in _RUN_ROWS.items()]
    for figure in Waits.__struct_fields__:
        waits = [run.total.waits for run in runs] + ([recorded] if recorded else [])
        rows.append([f"Wait {figure}", *(_wait(each, figure) for each in waits)])
    print_table(["", *(run.config for run in runs), *(["As recorded"] if recorded else [])], rows)


def _print_groups(kind: str, tables: Sequence[dict[str, Group]]) -> None:
    names = busiest_first(tables)
    columns = [names]
    for show in _GROUP_COLUMNS.values():
        sides = [_aligned([show(table[name]) if name in table else _ABSENT for name in names]) for table in tables]
        columns.append([" | ".join(cells) for cells in zip(*sides, strict=True)])
    say("")
    print_table([kind, *_GROUP_COLUMNS], zip(*columns, strict=True))


def _aligned(cells: list[str]) -> list[str]:
    width = max(map(len, cells), default=0)
    return [cell.rjust(width) for cell in cells]


def _held(held: dict[str, int]) -> str:
    if len(held) > _JOBS_SHOWN:
        return f"{sum(held.values())} by {len(held)} jobs"
    return " ".join(f"{job}={count}" for job, count in held.items())


def _wait(waits: Waits | None, figure: str) -> str:
    return _duration(getattr(waits, figure)) if waits else _ABSENT


def _duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= size:
            return f"{seconds / size:.1f}{unit}"
    return f"{seconds:.0f}s"


def _percent(share: float | None) -> str:
    return _ABSENT if share is None else f"{share:.1%}"
