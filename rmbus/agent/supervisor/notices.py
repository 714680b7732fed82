"""The line that says in a task's own file why it was stopped."""

import os
import pwd
import time
from pathlib import Path

from rmbus.agent.supervisor.user_files import append_as_owner
from rmbus.messages.orders import TaskOrder
from rmbus.messages.patterns import ANY_CAUSE


class Notices:
    def __init__(self, order: TaskOrder, folder: str, owner: pwd.struct_passwd | None) -> None:
        self._by_cause = order.stop_notices
        self._path = Path(folder, order.error or order.output or os.devnull)
        self._user = owner.pw_name if owner else None
        self._masters_cause: str | None = None

    def follow(self, order: TaskOrder) -> None:
        self._masters_cause = order.stop_cause

    def write(self, cause: str, message: str | None) -> None:
        """`cause` is the node's. If that is only `stopped`, the master may have said why."""
        if cause == "stopped":
            cause = self._masters_cause or cause
        if notice := self._by_cause.get(cause, self._by_cause.get(ANY_CAUSE)):
            line = notice.replace("{time}", time.strftime("%Y-%m-%dT%H:%M:%S")).replace("{message}", message or cause)
            append_as_owner(self._path, f"{line}\n", self._user)
