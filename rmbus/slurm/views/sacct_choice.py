"""Which jobs sacct shows: by time and state, and by what they asked for."""

import math
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from rmbus.slurm import notes
from rmbus.slurm.errors import Failure, stop
from rmbus.slurm.syntax import hostlists
from rmbus.slurm.syntax.flag_values import value_of
from rmbus.slurm.syntax.flags import Options
from rmbus.slurm.syntax.spans import parse_time_limit
from rmbus.slurm.syntax.times import parse_moment
from rmbus.slurm.views.jobs import Job
from rmbus.slurm.views.states import parse_states
from rmbus.slurm.views.values import show_date

_NOTED = {"accounts": notes.ACCOUNT, "qos": notes.QOS, "wckeys": notes.WCKEY, "constraints": notes.FEATURES}
_LAST_TIME = 253_402_000_000  # Near the end of the year 9999.

Test = Callable[[Job], bool]


class Period(NamedTuple):
    """A job counts if it lived at any time from `start` to `end`, or with `states`, if it was in one of those."""

    start: datetime
    end: datetime | None  # None is now, by the master's clock.
    states: set[str]
    is_instant: bool  # Whether only `start` counts for PENDING and RUNNING, or if none was given, only now.
    has_start: bool

    @classmethod
    def of(cls, options: Options) -> "Period":
        now = time.time()
        given, end = _moment(options, "starttime", now), _moment(options, "endtime", now)
        midnight = datetime.fromtimestamp(now).replace(hour=0, minute=0, second=0, microsecond=0).astimezone()
        start = given or (datetime.fromtimestamp(0, UTC) if options.get("jobs") else midnight)
        if start > (last := end or datetime.fromtimestamp(now, UTC)):
            raise Failure(f"Start time ({show_date(start)}) requested is after end time ({show_date(last)}).")
        try:
            states = parse_states(options.get("state", ""))
        except ValueError as word:
            stop(f"sacct: fatal: unrecognized job state value '{word}'")
        is_now = options.get("endtime", "now").strip().lower() == "now"
        return cls(start, None if is_now else end, states, not (end or options.get("jobs")), bool(given))

    def has(self, job: Job) -> bool:
        if not self.states:
            return self.overlaps(job.app.submitted, job.ended)
        if job.ended and job.state in self.states and self.overlaps(job.ended, job.ended):
            return True
        waited = "PENDING" in self.states and self._was_in(job.app.submitted, job.started or job.ended)
        ran = "RUNNING" in self.states and job.started is not None and self._was_in(job.started, job.ended)
        return waited or ran

    def overlaps(self, first: datetime, last: datetime | None) -> bool:
        """The flags name whole seconds, and all of the last one counts."""
        has_begun = self.end is None or first.replace(microsecond=0) <= self.end
        return has_begun and (last is None or last >= self.start)

    def cut(self, job: Job) -> Job:
        """With its times kept inside the period, for --truncate."""
        if not job.started:
            return job
        end = self.end or datetime.now(UTC)
        return replace(job, started=min(max(job.started, self.start), end), ended=min(job.ended or end, end))

    def _was_in(self, first: datetime, last: datetime | None) -> bool:
        if not self.is_instant:
            return self.overlaps(first, last)
        return self._replace(end=self.start).overlaps(first, last) if self.has_start else last is None


def tests_of(options: Options) -> list[Test]:
    tests = [_has_note(note, options.listed(flag)) for flag, note in _NOTED.items() if options.listed(flag)]
    if nodes := set(value_of(options, "nodelist", hostlists.expand) or ()):
        tests.append(lambda job: not nodes.isdisjoint(job.nodes))
    if node_counts := value_of(options, "nnodes", _counts):
        tests.append(lambda job: job.node_count in node_counts)
    if cpus := value_of(options, "ncpus", _counts):
        tests.append(lambda job: job.cpus in cpus)
    if least := value_of(options, "timelimit-min", _limit):
        most = value_of(options, "timelimit-max", _limit) or least
        tests.append(lambda job: least <= (job.limit_in_minutes or math.inf) * 60 <= most)
    return tests


def _has_note(note: str, values: list[str]) -> Test:
    wanted = {value.lower() for value in values}
    return lambda job: job.app.notes.get(note, "").lower() in wanted


def _limit(text: str) -> float:
    return parse_time_limit(text) or math.inf


def _counts(text: str) -> range:
    if not (found := re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", text.strip())):
        raise ValueError(text)
    if not (counts := range(int(found[1]), int(found[2] or found[1]) + 1)):
        raise ValueError(text)
    return counts


def _moment(options: Options, flag: str, now: float) -> datetime | None:
    if flag not in options:
        return None
    try:
        seconds = parse_moment(options[flag], now, looking_back=True)
    except (ValueError, OverflowError):
        stop(f"Invalid time specification (pos=0): {options[flag][:40]}")
    return datetime.fromtimestamp(min(max(int(seconds), 0), _LAST_TIME), UTC)
