"""Reading the Standard Workload Format of the Parallel Workloads Archive."""

import re
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from rmbus.config.units import show_size
from rmbus.sim.trace_file import Row, TraceError, read_rows

COLUMNS = 18
QUEUE_COLUMN = 15
STANDARD_MEMORY_UNIT = "kb-per-cpu"
# Each unit's size in megabytes, and whether it covers the whole job.
MEMORY_UNITS = {
    f"{unit}-per-{scope}": (megabytes, scope == "job")
    for scope in ("cpu", "job")
    for unit, megabytes in (("bytes", 2.0**-20), ("kb", 2.0**-10), ("mb", 1.0))
}

_MOST_SECONDS = 1e10
_LONGEST_LIMIT = 1e9  # Some sites write a huge number for none.
_MOST_CPUS = 1e8
_IMPLAUSIBLE_MB_PER_CPU = 64 * 1024
# A job that was swapped out has a row for each stretch, besides the row for the whole.
_STRETCH_STATUSES = (2, 3, 4)
_SIZE_HEADER = re.compile(r"[;\s]*(maxnodes|maxprocs)\s*:\s*([0-9]{1,9})(?:\s|$)", re.IGNORECASE)


class TraceJob(NamedTuple):
    line: int
    submit: float  # Seconds after the first job.
    run_time: float
    cpus: int
    mb_per_cpu: float  # 0 if the trace doesn't say.
    user: str
    queue: str  # The value that picks its class.
    recorded_wait: float | None
    time_limit: float | None = None


class Trace(NamedTuple):
    """`jobs` are in the order of submission. `skipped` counts the other rows by cause."""

    jobs: list[TraceJob]
    skipped: dict[str, int]
    max_nodes: int | None
    max_procs: int | None


def is_trace(path: Path) -> bool:
    return path.name.lower().endswith((".swf", ".swf.gz"))


def read_trace(path: Path, memory_unit: str = STANDARD_MEMORY_UNIT, class_column: int = QUEUE_COLUMN) -> Trace:
    jobs: list[TraceJob] = []
    skipped: Counter[str] = Counter()
    header: dict[str, int] = {}
    for row in read_rows(path):
        if not row.cells:
            if size := _SIZE_HEADER.match(row.comment):
                header[size[1].lower()] = int(size[2])
            continue
        if len(row.cells) < COLUMNS:
            raise row.error(
                f"a job has {COLUMNS} columns with spaces between them, and this has {len(row.cells)};"
                " a comment starts with ';'"
            )
        if len(row.cells) < class_column:
            raise row.error(f"there is no column {class_column} to pick the class; the last is {len(row.cells)}")
        job = _job(row, memory_unit, class_column)
        if cause := _cause_to_skip(row, job):
            skipped[cause] += 1
        else:
            jobs.append(job)
    if not jobs:
        raise TraceError(f"it has no job to replay; rows skipped: {show_skipped(skipped)}")
    jobs.sort(key=lambda job: job.submit)
    start = jobs[0].submit
    jobs = [job._replace(submit=job.submit - start) for job in jobs]
    return Trace(jobs, dict(skipped), header.get("maxnodes"), header.get("maxprocs"))


def with_waits(path: Path, waits: Mapping[int, float]) -> Iterator[str]:
    """The trace's lines with other waits, which are given by line. A job that has none gets -1."""
    for row in read_rows(path):
        cells = list(row.cells)
        if cells:
            cells[2] = f"{waits.get(row.line, -1):.6f}".rstrip("0").rstrip(".")
        yield " ".join([*cells, ";" + row.comment.rstrip()] if row.comment else cells) + "\n"


def show_skipped(skipped: dict[str, int]) -> str:
    causes = ", ".join(f"{count:,} with {cause.replace('_', ' ')}" for cause, count in sorted(skipped.items()))
    return causes or "none"


def check_memory_is_plausible(trace: Trace) -> None:
    """Some converters write bytes for the whole job, and read as the standard's unit many such jobs would still fit."""
    sizes = [job.mb_per_cpu for job in trace.jobs if job.mb_per_cpu]
    if sizes and (typical := statistics.median(sizes)) > _IMPLAUSIBLE_MB_PER_CPU:
        raise TraceError(
            f"read as KB per CPU, column 10 has the median job asking for {show_size(typical)} per CPU;"
            f" give its unit, as in --memory-unit bytes-per-job, or --memory-unit {STANDARD_MEMORY_UNIT} if that is so"
        )


def _job(row: Row, memory_unit: str, class_column: int) -> TraceJob:
    # The run time was measured on the processors that the job got, so those come before the ones it asked for.
    cpus = row.whole_number(5, "processors allocated", _MOST_CPUS)
    if cpus <= 0:
        cpus = row.whole_number(8, "processors requested", _MOST_CPUS)
    wait, run_time = row.number(3, "wait", _MOST_SECONDS), row.number(4, "run time", _MOST_SECONDS)
    return TraceJob(
        line=row.line,
        submit=row.number(2, "submit time", _MOST_SECONDS),
        run_time=run_time,
        cpus=cpus,
        mb_per_cpu=_mb_per_cpu(row, max(cpus, 1), memory_unit),
        user=row.name(12, "user"),
        queue=row.name(class_column, "class"),
        recorded_wait=wait if wait >= 0 else None,
        time_limit=min(max(row.number(9, "time requested"), run_time), _LONGEST_LIMIT),
    )


def _mb_per_cpu(row: Row, cpus: int, memory_unit: str) -> float:
    requested = row.number(10, "memory requested")
    if requested <= 0:
        return max(row.number(7, "memory used"), 0) / 1024
    megabytes, whole_job = MEMORY_UNITS[memory_unit]
    return requested * megabytes / (cpus if whole_job else 1)


def _cause_to_skip(row: Row, job: TraceJob) -> str | None:
    if row.number(11, "status") in _STRETCH_STATUSES:
        return "part_of_a_run"
    if job.submit < 0:
        return "no_submit_time"
    if job.run_time <= 0:
        return "no_run_time"
    return "no_processors" if job.cpus <= 0 else None
