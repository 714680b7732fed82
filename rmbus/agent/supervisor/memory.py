"""How much memory a task's processes hold, where no cgroup counts it.

Only anonymous and shared pages count: the kernel can drop a file's pages at any time. A task is killed on this figure,
so it may be too low for a moment, but never too high. Three things would inflate a plain sum:

- Forked workers share their parent's pages. So we add up proportional sizes, which divide each page among its users.
- A worker that exits after we have read it leaves its share to those that we read later. So we read everyone twice,
  and take the smaller figure of each. Whoever still holds a page at the second look held it all through the first.
- Until it execs, a `vfork` child *is* its parent's address space, and both show all of it. So we leave it out.

Proportional sizes are slow to read, so they are read only when the quick figures leave the answer open.
"""

import ctypes
import os
import re
import time

from rmbus.agent.supervisor.processes import Process, read_proc

_SIZE_LINE = re.compile(rb"^(\w+):\s+(\d+) kB", re.MULTILINE)
_KCMP = {"x86_64": 312, "aarch64": 272, "riscv64": 272, "ppc64le": 354}.get(os.uname().machine)
_KCMP_VM = 1
_PEAK_SECONDS = 5  # Between slow looks that can only improve the peak.
_REST_FACTOR = 4  # After a slow look, rest this many times as long as it took.
_libc = ctypes.CDLL(None)


class MemoryGauge:
    def __init__(self) -> None:
        self.peak = 0
        self._looked_at = self._rest_until = 0.0

    def measure(self, members: list[Process], limit: int) -> int:
        """Bytes that these processes certainly hold."""
        by_pid = {each.pid: each for each in members}
        spaces = [each for each in members if not _shares_address_space(each, by_pid.get(each.parent))]
        sizes = {each: _sizes(each.pid, "status") for each in spaces}
        anonymous = {each: size.get(b"RssAnon", 0) for each, size in sizes.items()}
        resident = [anonymous[each] + size.get(b"RssShmem", 0) for each, size in sizes.items()]
        # Processes that have each made their own exec share no anonymous page.
        used = max([sum(size for each, size in anonymous.items() if not each.is_fork), *resident])
        at_most, now = sum(resident), time.monotonic()
        may_be_peak = at_most > max(self.peak, used) and now > self._looked_at + _PEAK_SECONDS
        if used <= limit and (at_most > limit or may_be_peak) and now >= self._rest_until:
            first = {each.pid: _proportional_bytes(each.pid) for each in spaces}
            if sum(first.values()) > min(self.peak, limit):
                used = max(used, sum(min(size, _proportional_bytes(pid)) for pid, size in first.items()))
            self._looked_at = time.monotonic()
            self._rest_until = self._looked_at + (self._looked_at - now) * _REST_FACTOR
        self.peak = max(self.peak, used)
        return used


def _shares_address_space(process: Process, parent: Process | None) -> bool:
    if parent is None or not process.is_fork:
        return False
    answer: int = _libc.syscall(_KCMP, process.pid, parent.pid, _KCMP_VM, 0, 0) if _KCMP else -1
    # Containers often forbid that call. A real fork hardly ever has the very same sizes as its parent.
    return answer == 0 if answer >= 0 else process.pages == parent.pages


def _proportional_bytes(pid: int) -> int:
    sizes = _sizes(pid, "smaps_rollup")
    if b"Pss_Anon" in sizes:
        return sizes[b"Pss_Anon"] + sizes[b"Pss_Shmem"]
    return min(sizes.get(b"Pss", 0), sizes.get(b"Anonymous", 0))  # Linux before 5.3 doesn't split it by kind.


def _sizes(pid: int, name: str) -> dict[bytes, int]:
    return {key: int(size) * 1024 for key, size in _SIZE_LINE.findall(read_proc(pid, name))}
