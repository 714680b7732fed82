"""Replays a trace's jobs, each a gang with a process for every CPU, by jumping from one event to the next."""

import heapq
import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from rmbus.config.units import show_duration
from rmbus.messages.events import Grant, Reason, WorkEntry
from rmbus.messages.fields import Amounts
from rmbus.messages.reports import NodeMetrics, WorkReport
from rmbus.sim.driver import Simulation
from rmbus.sim.nodes import Nodes
from rmbus.sim.swf import TraceJob
from rmbus.sim.trace_file import TraceError

OnEviction = Literal["restart", "resume", "drop"]

# The nodes never change during a replay, so these reasons never lift.
_HOPELESS = ("too_large", "no_matching_node")
_MAX_CYCLES_AT_ONCE = 10_000
_MAX_YEARS = 1000


class Stretch(NamedTuple):
    """A time during which a job ran, and what it was granted."""

    start: float
    end: float
    cpus: float
    memory_mb: float


@dataclass(slots=True)
class ReplayedJob:
    job: TraceJob
    class_name: str = ""
    stretches: list[Stretch] = field(default_factory=list)
    evictions: int = 0
    lost_cpu_seconds: float = 0
    finished: bool = False
    obstacle: Reason | None = None  # Why it never ran.

    @property
    def seconds_run(self) -> float:
        return sum(each.end - each.start for each in self.stretches)

    @property
    def wait(self) -> float:
        """All of its time in line, after evictions too."""
        ready = [self.job.submit, *(each.end for each in self.stretches)]
        return sum(each.start - since for each, since in zip(self.stretches, ready, strict=False))

    @property
    def bounded_slowdown(self) -> float:
        """Its wait and run time over its run time, which counts as 10 s at least so that tiny jobs don't decide."""
        return max((self.wait + self.job.run_time) / max(self.job.run_time, 10), 1)


def replay(
    jobs: Sequence[TraceJob],
    nodes: Nodes,
    config_text: str = "",
    classes: Mapping[str, str] | None = None,
    on_eviction: OnEviction = "restart",
    on_job_done: Callable[[], None] = lambda: None,
) -> list[ReplayedJob]:
    """`jobs` are in the order of submission. `classes` gives the class of each queue that has one."""
    outcomes = [ReplayedJob(job) for job in jobs]
    _Replay(outcomes, nodes, config_text, classes or {}, on_eviction, on_job_done).run()
    return outcomes


class _Replay:
    def __init__(
        self,
        outcomes: list[ReplayedJob],
        nodes: Nodes,
        config_text: str,
        classes: Mapping[str, str],
        on_eviction: OnEviction,
        on_job_done: Callable[[], None],
    ) -> None:
        self._simulation = Simulation(config_text)
        for name, capacity in nodes.capacities.items():
            self._simulation.send(NodeMetrics(name, capacity))
        self._with_memory = nodes.total("memory_mb") > 0
        self._classes = classes
        self._on_eviction = on_eviction
        self._on_job_done = on_job_done
        self._future = deque(outcomes)
        self._live: dict[str, ReplayedJob] = {}
        self._running: set[str] = set()
        self._ends: list[tuple[float, str]] = []

    def run(self) -> None:
        simulation = self._simulation
        while (now := self._next_event()) < math.inf:
            if now > _MAX_YEARS * 365 * 86_400:
                raise TraceError(f"its jobs take more than {_MAX_YEARS} years on these nodes")
            simulation.now = now
            finished, arrived = self._finish_due_jobs(), self._admit_due_jobs()
            if finished or arrived:
                simulation.report(arrived, finished)
            self._settle()
        # The cluster is idle and nothing more will come, so a cap or an allotment is too small for these.
        reasons = {work.key[1]: reason for work, reason in simulation.manager.scheduler.reasons.items()}
        for work_id in list(self._live):
            self._retire(work_id).obstacle = reasons.get(work_id, Reason("unexplained", "It was never granted room."))

    def _next_event(self) -> float:
        while self._ends and not self._still_ends(*self._ends[0]):
            heapq.heappop(self._ends)
        arrival = self._future[0].job.submit if self._future else math.inf
        end = self._ends[0][0] if self._ends else math.inf
        wake_at = self._simulation.manager.scheduler.wake_at
        # Like the trace's own times, the scheduler's are whole seconds, so that waits add up exactly.
        return max(self._simulation.now, min(arrival, end, math.ceil(wake_at) if math.isfinite(wake_at) else wake_at))

    def _still_ends(self, time: float, work_id: str) -> bool:
        """An eviction leaves the job's old end in the heap."""
        return work_id in self._running and self._live[work_id].stretches[-1].end == time

    def _finish_due_jobs(self) -> list[str]:
        finished = []
        while self._ends and self._ends[0][0] <= self._simulation.now:
            time, work_id = heapq.heappop(self._ends)
            if self._still_ends(time, work_id):
                self._running.remove(work_id)
                self._retire(work_id).finished = True
                finished.append(work_id)
        return finished

    def _admit_due_jobs(self) -> list[WorkReport]:
        reports = []
        while self._future and self._future[0].job.submit <= self._simulation.now:
            outcome = self._future.popleft()
            job, work_id = outcome.job, str(outcome.job.line)
            self._live[work_id] = outcome
            size: Amounts = {"cpu": 1, "memory_mb": math.ceil(job.mb_per_cpu) if self._with_memory else 0}
            try:
                class_name = self._classes.get(job.queue)
                reports.append(
                    WorkReport(work_id, job.user, size, job.cpus, class_name, gang=True, time_limit=job.time_limit)
                )
            except ValueError as error:
                self._retire(work_id).obstacle = Reason("invalid", str(error))
        return reports

    def _settle(self) -> None:
        simulation = self._simulation
        for _ in range(_MAX_CYCLES_AT_ONCE):
            entries = simulation.cycle()
            given_up = [entry.id for entry in entries if entry.id in self._live and not self._follow(entry)]
            if given_up:
                simulation.report(finished=given_up)
            # Nothing in a replay depends on whether a process has said that it runs, so that is saved.
            if not simulation.obey(entries, reports_starts=False) and not given_up:
                return
        raise TraceError(
            f"the scheduler does not settle {show_duration(simulation.now, roughly=True)} after the first job"
        )

    def _follow(self, entry: WorkEntry) -> bool:
        """Returns whether the job stays."""
        outcome = self._live[entry.id]
        outcome.class_name = entry.class_name
        # One entry can evict a gang and grant it other room, or grant room and take it back before the job starts.
        granted, evicted = {each.id for each in entry.granted}, {each.id for each in entry.evicting}
        kept, stopped = [each for each in entry.granted if each.id not in evicted], evicted - granted
        if {len(kept), len(stopped)} - {0, outcome.job.cpus}:
            raise TraceError(f"line {outcome.job.line}: the scheduler split this job's gang, which is a bug in rmbus")
        if stopped:
            self._evict(entry.id, outcome)
        if entry.reason and (entry.status == "refused" or entry.reason.code in _HOPELESS):
            outcome.obstacle = entry.reason
        if outcome.obstacle or (stopped and self._on_eviction == "drop"):
            self._retire(entry.id)
        elif kept:
            self._start(entry.id, outcome, kept)
        return entry.id in self._live

    def _start(self, work_id: str, outcome: ReplayedJob, grants: list[Grant]) -> None:
        now = self._simulation.now
        end = now + outcome.job.run_time - (outcome.seconds_run if self._on_eviction == "resume" else 0)
        cpus, memory = (sum(grant.resources.get(name, 0) for grant in grants) for name in ("cpu", "memory_mb"))
        outcome.stretches.append(Stretch(now, end, cpus, memory))
        self._running.add(work_id)
        heapq.heappush(self._ends, (end, work_id))

    def _evict(self, work_id: str, outcome: ReplayedJob) -> None:
        self._running.remove(work_id)
        cut = outcome.stretches[-1] = outcome.stretches[-1]._replace(end=self._simulation.now)
        outcome.evictions += 1
        if self._on_eviction != "resume":
            outcome.lost_cpu_seconds += (cut.end - cut.start) * cut.cpus

    def _retire(self, work_id: str) -> ReplayedJob:
        self._on_job_done()
        return self._live.pop(work_id)
