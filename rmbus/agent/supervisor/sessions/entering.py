"""Joins sessions to tasks: a task's own input or terminal, and the commands that `exec` starts inside it."""

import os
import selectors
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rmbus.agent.supervisor.pipes import Pipes
from rmbus.agent.supervisor.processes import ProcessTable
from rmbus.agent.supervisor.recipe import Recipe, Unstartable
from rmbus.agent.supervisor.sessions.session import Session
from rmbus.agent.supervisor.sessions.sessions import Sessions
from rmbus.agent.supervisor.spawning import Spawned, Spawner, read_failure
from rmbus.agent.supervisor.task import RunningTask
from rmbus.config.units import show_duration
from rmbus.messages.sessions import MAX_EXECS_IN_TASK, USER_GONE_SECONDS, Exec, TerminalSize

_KILLED = 137
_TASK_ENDED = "its task has ended"


class _Exec(NamedTuple):
    session: Session
    failures: int | None


class _Entrance(NamedTuple):
    task: RunningTask
    recipe: Recipe
    own: Session | None
    execs: dict[int, _Exec]  # Those that run, by process id.
    unread: list[Session]  # Those that have ended, and hold output until their user has left.


class Entrances:
    """An `exec` is made from the recipe of its task and is one of its roots, so it shares its limits and its end."""

    def __init__(
        self,
        state_dir: Path,
        selector: selectors.BaseSelector,
        spawner: Spawner,
        pipes: Pipes,
        by_root: dict[int, RunningTask],
    ) -> None:
        self.sessions = Sessions(state_dir, selector, self)
        self._spawner, self._pipes, self._by_root = spawner, pipes, by_root
        self._by_task: dict[str, _Entrance] = {}

    def add(self, task: RunningTask, recipe: Recipe, spawned: Spawned) -> None:
        own = None
        if recipe.stdin or recipe.pty:
            app_id, _, name = task.id.partition(".")
            own = self.sessions.open(app_id, name, spawned._replace(pipes={}), partial(_abandon, task))
        if recipe.pty:
            task.session_leaders.add(task.pid)
        self._by_task[task.id] = _Entrance(task, recipe, own, {}, [])

    def execute(self, app_id: str, name: str, start: Exec, size: TerminalSize | None) -> None:
        """It does nothing if the task does not run here. Raises Unstartable."""
        if (entrance := self._by_task.get(f"{app_id}.{start.task}")) is None:
            return
        task, environment = entrance.task, entrance.recipe.environment | start.environment
        if task.is_ending:
            raise Unstartable("the task is ending")
        entrance.unread[:] = (each for each in entrance.unread if not each.is_left)
        if len(entrance.execs) + len(entrance.unread) >= MAX_EXECS_IN_TASK:
            raise Unstartable(f"the task has {MAX_EXECS_IN_TASK} commands that run or have unread output, the most")
        command = start.command or [environment.get("SHELL") or "/bin/sh"]
        recipe = replace(
            entrance.recipe, command=command, environment=environment, script=None, files={}, stdin=True, pty=size
        )
        try:
            spawned = self._spawner.spawn(recipe)
        except (OSError, ValueError) as error:
            raise Unstartable(f"the node can't start a process: {error}") from None
        self._by_root[spawned.pid] = task
        task.roots.add(spawned.pid)
        task.session_leaders.add(spawned.pid)
        session = self.sessions.open(app_id, name, spawned, partial(task.hang_up, [spawned.pid]))
        entrance.execs[spawned.pid] = _Exec(session, spawned.failures)

    def has_ended(self, app_id: str, task: str) -> bool:
        return self._pipes.has_closed(app_id, f"{task}.stdout")

    def note_exit(self, task: RunningTask, pid: int, status: int) -> None:
        if ended := self._by_task[task.id].execs.pop(pid, None):
            code = os.waitstatus_to_exitcode(status)
            problem = read_failure(ended.failures) or (_TASK_ENDED if code and task.is_ending else "")
            ended.session.finish(128 - code if code < 0 else code, problem)
            self._by_task[task.id].unread.append(ended.session)

    def remove(self, task_id: str, exit_code: int) -> None:
        entrance = self._by_task.pop(task_id)
        for stuck in entrance.execs.values():
            stuck.session.finish(_KILLED, read_failure(stuck.failures) or _TASK_ENDED)
        if entrance.own:
            entrance.own.finish(exit_code)


def _abandon(task: RunningTask) -> None:
    """An end of file would let the task take a part of its input for the whole."""
    task.stop(
        ProcessTable(), "exited", f"whoever gave it its input has been gone for {show_duration(USER_GONE_SECONDS)}"
    )
