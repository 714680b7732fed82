"""Copies tasks' output to their files."""

import os
import pwd
import selectors
from contextlib import suppress
from functools import partial
from pathlib import Path

from rmbus.agent.supervisor.output import OutputWriter, output_stem
from rmbus.messages.orders import Launch, TaskOrder

_READ_BYTES = 2**20


class Pipes:
    def __init__(self, state_dir: Path, selector: selectors.BaseSelector) -> None:
        self._state_dir = state_dir
        self._selector = selector
        self._writers: dict[int, OutputWriter] = {}
        self._pipes_of: dict[str, list[int]] = {}

    def attach(self, order: TaskOrder, launch: Launch, owner: pwd.struct_passwd | None, pipes: dict[str, int]) -> None:
        """Take over the reading ends of a task's pipes, by stream. `owner` is None if it runs as the supervisor."""
        self._pipes_of[order.id] = list(pipes.values())
        for stream, pipe in pipes.items():
            os.set_blocking(pipe, False)
            self._writers[pipe] = OutputWriter(output_stem(self._state_dir, order.id, stream))
            self._selector.register(pipe, selectors.EVENT_READ, partial(self._copy, order.id, pipe))

    def is_open(self, task_id: str) -> bool:
        """Whether a process may still write to the task's output."""
        return bool(self._pipes_of[task_id])

    def is_held_back(self, task_id: str) -> bool:
        """Whether the task's output waits for a slow reader."""
        return False

    def tick(self) -> None:
        """Call this a few times a second while tasks run."""

    def detach(self, task_id: str) -> None:
        """The task has ended. One read takes all that a pipe can hold."""
        for pipe in list(self._pipes_of[task_id]):
            self._copy(task_id, pipe)
            self._close(task_id, pipe)
        del self._pipes_of[task_id]

    def _copy(self, task_id: str, pipe: int) -> None:
        if pipe in self._pipes_of.get(task_id, ()):
            # On a full disk the output is dropped and the task goes on. The node is marked unhealthy.
            with suppress(OSError):
                if data := os.read(pipe, _READ_BYTES):
                    self._writers[pipe].write(data)
                else:
                    self._close(task_id, pipe)

    def _close(self, task_id: str, pipe: int) -> None:
        if pipe in self._pipes_of[task_id]:
            self._pipes_of[task_id].remove(pipe)
            self._selector.unregister(pipe)
            os.close(pipe)
            self._writers.pop(pipe).close()
