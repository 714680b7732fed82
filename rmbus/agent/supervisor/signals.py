"""Which signals a task is due. Orders repeat themselves, so this remembers what has been sent."""

import signal

from rmbus.messages.orders import TaskOrder
from rmbus.messages.signals import SignalName, WarningOrder

_TERMINATION_SECONDS = 5  # Of the grace period, this much is always left between SIGTERM and SIGKILL.


class Signals:
    def __init__(self) -> None:
        self._due: list[tuple[int, bool]] = []
        self._last_number = 0
        self._warning: WarningOrder | None = None
        self._warned_after: float | None = None  # How long the task had run when it was warned of its time limit.

    def follow(self, order: TaskOrder) -> None:
        self._warning = order.warning
        for each in order.signals:
            if each.number > self._last_number:
                self._last_number = each.number
                self._add(each.signal, each.to_all)

    def warn_if_due(self, seconds_run: float) -> None:
        """A task whose limit is lengthened after its warning is warned again."""
        warning = self._warning
        if warning is None or warning.after is None or seconds_run < warning.after:
            return
        if self._warned_after is None or warning.after > self._warned_after:
            self._warned_after = seconds_run
            self._add(warning.signal, warning.to_all)

    def warn_of_stop(self, grace: float) -> float:
        """Returns how long SIGTERM is to wait. Others have been promised the room by the end of the grace period."""
        if self._warning is None:
            return 0
        self._add(self._warning.signal, self._warning.to_all)
        return min(self._warning.before, grace - min(grace / 2, _TERMINATION_SECONDS))

    def take_due(self) -> list[tuple[int, bool]]:
        """Each signal's number, and whether it is for all of the task's processes."""
        due, self._due = self._due, []
        return due

    def _add(self, name: SignalName | None, to_all: bool) -> None:
        if name:
            self._due.append((signal.Signals[f"SIG{name}"], to_all))
