"""One task, from its start to its report.

A task is over when its last process is. It gets there in one of two ways:

- It is stopped: all its processes get SIGTERM, and SIGKILL after its grace period. A warning may take up the first
  part of that period.
- Its command exits. What that left, such as a filter on its output, gets a moment to finish, and is then stopped too.
"""

import math
import os
import resource
import signal
import time
from collections.abc import Collection
from contextlib import suppress

from rmbus.agent.supervisor.cgroups import TaskGroup
from rmbus.agent.supervisor.memory import MemoryGauge
from rmbus.agent.supervisor.notices import Notices
from rmbus.agent.supervisor.processes import ProcessTable, signal_all
from rmbus.agent.supervisor.signals import Signals
from rmbus.agent.supervisor.spawning import Spawned, read_failure
from rmbus.config.units import show_duration, show_size
from rmbus.messages.orders import EndCause, Launch, TaskOrder, TaskReport

DRAIN_SECONDS = 2
LEFTOVER_GRACE = 5
_UNKILLABLE_SECONDS = 30  # After SIGKILL, a leftover that is stuck in the kernel holds the task up for this long.
_NEW_SECONDS = 0.05
_MB = 2**20
_TOLD_AT_END = ("memory", "unstartable")  # These causes may come to light only once the command has gone.


class RunningTask:
    def __init__(
        self,
        order: TaskOrder,
        launch: Launch,
        spawned: Spawned,
        tag: int,
        group: TaskGroup | None,
        scratch: list[str],
        notices: Notices,
    ) -> None:
        self.id = order.id
        self.pid = spawned.pid  # Of its command, which also leads its session and its process group.
        self.tag = tag
        self.group = group
        self.scratch = scratch
        self.roots = {spawned.pid}  # Those of its processes that are the supervisor's children.
        self.seen: set[int] = set()  # All of its processes, at the last look.
        self.session_leaders: set[int] = set()  # Roots that have a user's terminal, or that `exec` started.
        self.is_stopping = False
        self._failures = spawned.failures
        self._memory_mb, self._cpu = order.memory_mb, order.cpu
        self._grace, self._time_limit = launch.grace, launch.time_limit
        self._started_at = self._watched_at = time.monotonic()
        self._drained_at = self._terminate_at = self._kill_at = math.inf
        self._signals = Signals()
        self._notices = notices
        self._memory = MemoryGauge()
        self._cpu_seconds = 0.0
        self._code: int | None = None  # Negative for a signal.
        self._cause: EndCause | None = None
        self._message: str | None = None
        self.follow(order)

    @property
    def is_over(self) -> bool:
        return self._code is not None and (not self.roots or time.monotonic() > self._kill_at + _UNKILLABLE_SECONDS)

    @property
    def is_ending(self) -> bool:
        return self.is_stopping or self._code is not None

    @property
    def is_warned(self) -> bool:
        """Whether it is stopping, and has yet to get SIGTERM."""
        return self._terminate_at < math.inf

    @property
    def is_new(self) -> bool:
        return time.monotonic() - self._started_at < _NEW_SECONDS

    def has_yet_to_obey(self, order: TaskOrder) -> bool:
        """A cancel cuts short the wait that follows a warning."""
        return order.stop and (not self.is_stopping or (self.is_warned and not order.warn))

    def stop(
        self,
        table: ProcessTable,
        cause: EndCause,
        message: str | None = None,
        *,
        grace: float | None = None,
        warn: bool = False,
    ) -> None:
        """SIGTERM now and SIGKILL after the grace period. A command that has exited already keeps its own result."""
        if grace is None:
            grace = self._grace if self._code is None else min(self._grace, LEFTOVER_GRACE)
        self._kill_at = min(self._kill_at, time.monotonic() + grace)
        if self._cause is None:
            self._cause, self._message = cause, message
            if cause not in _TOLD_AT_END:
                self._notices.write(cause, message)
        if grace and not self.is_stopping:
            lead = self._signals.warn_of_stop(grace) if warn else 0
            self._terminate_at = time.monotonic() + lead
        elif self.is_warned and not warn:
            self._terminate_at = time.monotonic()
        self.is_stopping = True
        self._signal_if_due(table)

    def watch(self, table: ProcessTable, *, is_held_back: bool) -> None:
        """Hold it to its limits."""
        now, members = time.monotonic(), table.trees(self.roots)
        self.seen = {each.pid for each in members}
        if is_held_back:
            self._drained_at += now - self._watched_at
        self._watched_at = now
        if self.group:
            self._memory.peak = max(self._memory.peak, self.group.peak_bytes())
        elif self._memory.measure(members, self._memory_mb * _MB) > self._memory_mb * _MB:
            self._cause, self._message = "memory", self._memory_message()
            self.stop(table, "memory", grace=0)
        if not self.is_stopping and self._time_limit and now >= self._started_at + self._time_limit:
            self.stop(table, "time_limit", f"it reached its time limit of {show_duration(self._time_limit)}")
        if not self.is_stopping and now >= self._drained_at:
            self.stop(table, "exited")
        if self.is_warned and now >= self._drained_at:  # Its command has taken the hint, and left processes behind.
            self.stop(table, "stopped")
        self._signals.warn_if_due(now - self._started_at)
        self._signal_if_due(table)

    def follow(self, order: TaskOrder) -> None:
        """Take on what has changed in its order. The next look sends any new signals."""
        self._time_limit = order.time_limit or self._time_limit
        self._signals.follow(order)
        self._notices.follow(order)
        if (order.memory_mb, order.cpu) != (self._memory_mb, self._cpu):
            self._memory_mb, self._cpu = order.memory_mb, order.cpu
            if self.group:
                with suppress(OSError):
                    self.group.limit(order.memory_mb, order.cpu)

    def send_signal(self, table: ProcessTable, number: int) -> None:
        """Each process gets it once: through the group, which also reaches the newest, or else by itself."""
        members = table.trees(self.roots)
        if any(each.group == self.pid for each in members):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)
        signal_all((each.pid for each in members if each.group != self.pid), number)

    def hang_up(self, leaders: Collection[int]) -> None:
        """An interactive shell ignores SIGTERM, but ends when its line is cut, and passes that on to its jobs."""
        for number in (signal.SIGHUP, signal.SIGCONT):
            signal_all((-pid for pid in leaders if pid in self.roots), number)

    def note_exit(self, pid: int, status: int, usage: resource.struct_rusage) -> None:
        """One of its roots has been reaped."""
        self.roots.discard(pid)
        self.session_leaders.discard(pid)
        self._cpu_seconds += usage.ru_utime + usage.ru_stime
        if pid != self.pid or self._code is not None:
            return
        self._code = os.waitstatus_to_exitcode(status)
        self._drained_at = time.monotonic() + DRAIN_SECONDS
        self.hang_up(self.session_leaders)
        # A child inherits its parent's peak, so a figure that is no higher says nothing.
        if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
            self._memory.peak = max(self._memory.peak, min(usage.ru_maxrss * 1024, self._memory_mb * _MB))
        failure = read_failure(self._failures)
        if self._cause is None:
            self._cause, self._message = "unstartable" if failure else "exited", failure
            if self._code < 0:
                self._message = f"it was killed by signal {-self._code} ({signal.strsignal(-self._code)})"

    def conclude(self) -> TaskReport:
        """Call this once it is over."""
        assert self._code is not None and self._cause
        if self.group:
            self._memory.peak = max(self._memory.peak, self.group.peak_bytes())
            self._cpu_seconds = max(self._cpu_seconds, self.group.cpu_seconds())
            short = self.group.out_of_memory()
            if short == "task":
                self._memory.peak = max(self._memory.peak, self._memory_mb * _MB)
                self._cause, self._message = "memory", self._memory_message()
            elif short == "machine" and self._code:
                self._message = "the node ran out of memory, and the kernel killed it although it was within its limit"
        if self._cause in _TOLD_AT_END:
            self._notices.write(self._cause, self._message)
        code = 128 - self._code if self._code < 0 else self._code
        peak_mb = math.ceil(self._memory.peak / _MB) or None
        cpu_seconds, killed_by = round(self._cpu_seconds, 3), -self._code if self._code < 0 else None
        return TaskReport(self.id, self._cause, code, self._message, time.time(), peak_mb, cpu_seconds, killed_by)

    def _memory_message(self) -> str:
        used, limit = show_size(math.ceil(self._memory.peak / _MB)), show_size(self._memory_mb)
        return f"it was killed for memory: it used {used}, and its limit is {limit}"

    def _signal_if_due(self, table: ProcessTable) -> None:
        for number, to_all in self._signals.take_due():
            if to_all:
                self.send_signal(table, number)
            elif self._code is None:
                signal_all([self.pid], number)
        if time.monotonic() >= self._terminate_at:
            self._terminate_at = math.inf
            self.hang_up(self.session_leaders)
            self.send_signal(table, signal.SIGTERM)
            self.send_signal(table, signal.SIGCONT)
        if time.monotonic() >= self._kill_at:
            if self.group:
                self.group.kill()
            self.send_signal(table, signal.SIGKILL)
