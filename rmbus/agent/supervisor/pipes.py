"""Copies tasks' output to the node's disk, and holds back the tasks whose reader is slow.

An attended app has one reader, which `rmbus run` is. When too much of the app's output on this node is unread, its
pipes are left to fill, and its tasks block as they would in a shell's pipeline. That happens well before the oldest
segment would be dropped, so the reader misses nothing. If the reader falls silent, the tasks are let go.
"""

import fcntl
import os
import pwd
import selectors
import time
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from rmbus.agent.supervisor.output import Note, OutputWriter, Redirect, add_notes, output_stem
from rmbus.agent.supervisor.readers import Readers
from rmbus.messages.channels import READER_GONE_SECONDS
from rmbus.messages.orders import Launch, TaskOrder

MAX_UNREAD_BYTES = 32 * 2**20
_READ_BYTES = 2**20
_USUAL_PIPE_BYTES = 2**16
_BUSY_PIPE_BYTES = 2**18  # More would soon use up what Linux allows one user's pipes.
_CLOSED_REMEMBERED = 20_000
_MOST_UNWRITTEN = 10_000
_AUDIENCE_KEPT_SECONDS = 3600


@dataclass(eq=False)
class _Pipe:
    descriptor: int
    task_id: str
    app_id: str
    writer: OutputWriter


@dataclass
class _Audience:
    """The reader of an attended app."""

    heard_at: float
    has_gone: bool = False
    unread: dict[str, int] = field(default_factory=dict)  # By stream.
    total: int = 0
    held: set[_Pipe] = field(default_factory=set)

    @property
    def is_behind(self) -> bool:
        return self.total >= MAX_UNREAD_BYTES and not self.has_gone

    def set_unread(self, stream: str, count: int) -> None:
        self.total += count - self.unread.pop(stream, 0)
        if count:
            self.unread[stream] = count


class Pipes:
    def __init__(self, state_dir: Path, selector: selectors.BaseSelector) -> None:
        self._state_dir = state_dir
        self._selector = selector
        self._pipes_of: dict[str, list[_Pipe]] = {}  # By task.
        self._writers: dict[tuple[str, str], OutputWriter] = {}  # By app and stream, like the next.
        self._closed: OrderedDict[tuple[str, str], None] = OrderedDict()
        self._audiences: dict[str, _Audience] = {}
        self._unwritten: dict[str, list[Note]] = {}  # The notes that the disk would not take.
        self._readers = Readers(state_dir, selector, self)

    def attach(self, order: TaskOrder, launch: Launch, owner: pwd.struct_passwd | None, pipes: dict[str, int]) -> None:
        """Take over the reading ends of a task's pipes, by stream. `owner` is None if it runs as the supervisor."""
        stems = {stream: output_stem(self._state_dir, order.id, stream) for stream in ("stdout", "stderr")}
        folder = stems["stdout"].parent
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)  # Its absence tells a reader that the output is gone.
        files = {"stdout": order.output, "stderr": None if order.error == order.output else order.error}
        start, user = launch.folder or (owner.pw_dir if owner else "~"), owner.pw_name if owner else None
        redirects = [Redirect(stems[name].name, str(Path(start, path)), user) for name, path in files.items() if path]
        self._note(folder.name, [*redirects])
        if launch.attended:
            self._audiences.setdefault(folder.name, _Audience(0)).heard_at = time.monotonic()
        self._pipes_of[order.id] = []
        for stream, descriptor in pipes.items():
            os.set_blocking(descriptor, False)
            pipe = _Pipe(descriptor, order.id, folder.name, OutputWriter(stems[stream]))
            self._pipes_of[order.id].append(pipe)
            self._writers[pipe.app_id, stems[stream].name] = pipe.writer
            self._watch(pipe)

    def is_open(self, task_id: str) -> bool:
        """Whether a process may still write to the task's output."""
        return bool(self._pipes_of[task_id])

    def is_held_back(self, task_id: str) -> bool:
        """Whether the task's output waits for a slow reader."""
        audience = self._audiences.get(task_id.partition(".")[0])
        return audience is not None and not audience.held.isdisjoint(self._pipes_of[task_id])

    def tick(self) -> None:
        """Call this a few times a second while tasks run."""
        now = time.monotonic()
        for app_id, audience in list(self._audiences.items()):
            if audience.is_behind and now - audience.heard_at > READER_GONE_SECONDS:
                audience.has_gone, audience.unread, audience.total = True, {}, 0
                self._release(audience)
            elif now - audience.heard_at > _AUDIENCE_KEPT_SECONDS and all(app_id != app for app, _ in self._writers):
                del self._audiences[app_id]
        for app_id in list(self._unwritten):
            self._note(app_id, [])
        self._readers.tick()

    def detach(self, task_id: str) -> None:
        """The task has ended. One read takes all that a pipe can hold."""
        for pipe in list(self._pipes_of[task_id]):
            self._copy(pipe)
            self._close(pipe)
        del self._pipes_of[task_id]
        app_id, _, attempt = task_id.partition(".")
        streams = f"{attempt}.stdout", f"{attempt}.stderr"
        self._closed.update(((app_id, stream), None) for stream in streams)
        while len(self._closed) > _CLOSED_REMEMBERED:
            self._closed.popitem(last=False)
        self._readers.poke(app_id, streams[0], streams[1])

    def writer_of(self, app_id: str, stream: str) -> OutputWriter | None:
        return self._writers.get((app_id, stream))

    def has_closed(self, app_id: str, stream: str) -> bool:
        return (app_id, stream) in self._closed

    def unwritten_notes(self, app_id: str) -> list[Note]:
        return self._unwritten.get(app_id, [])

    def hear_reader(self, app_id: str, offsets: dict[str, int], *, is_idle: bool = False) -> None:
        """The app's reader has come this far. An idle one has no use for the closed streams that it leaves out."""
        if (audience := self._audiences.get(app_id)) is None:
            return
        audience.heard_at, audience.has_gone = time.monotonic(), False
        for stream, offset in offsets.items():
            if writer := self.writer_of(app_id, stream):
                audience.set_unread(stream, max(writer.written - offset, 0))
        for stream in list(audience.unread) if is_idle else ():
            self.note_delivered(app_id, stream)
        self._release(audience)

    def note_delivered(self, app_id: str, stream: str) -> None:
        """The reader has been sent the end of a stream, and will not mention it again."""
        if (audience := self._audiences.get(app_id)) and not self.writer_of(app_id, stream):
            audience.set_unread(stream, 0)
            self._release(audience)

    def _watch(self, pipe: _Pipe) -> None:
        self._selector.register(pipe.descriptor, selectors.EVENT_READ, partial(self._hear, pipe))

    def _release(self, audience: _Audience) -> None:
        while audience.held and not audience.is_behind:
            self._watch(audience.held.pop())

    def _hear(self, pipe: _Pipe) -> None:
        audience = self._audiences.get(pipe.app_id)
        if pipe not in self._pipes_of.get(pipe.task_id, ()):
            return  # An earlier event of this turn of the loop has closed it.
        if audience and audience.is_behind:
            self._selector.unregister(pipe.descriptor)
            audience.held.add(pipe)
        elif self._copy(pipe):
            self._readers.poke(pipe.app_id, pipe.writer.stem.name)

    def _copy(self, pipe: _Pipe) -> bool:
        try:
            data = os.read(pipe.descriptor, _READ_BYTES)
        except BlockingIOError:
            return False
        if not data:
            self._close(pipe)
            return False
        if len(data) == _USUAL_PIPE_BYTES:  # The task writes faster than the loop turns.
            with suppress(OSError):
                fcntl.fcntl(pipe.descriptor, fcntl.F_SETPIPE_SZ, _BUSY_PIPE_BYTES)
        pipe.writer.write(data)
        if (audience := self._audiences.get(pipe.app_id)) and not audience.has_gone:
            stream = pipe.writer.stem.name
            audience.set_unread(stream, audience.unread.get(stream, 0) + len(data))
        return True

    def _close(self, pipe: _Pipe) -> None:
        if pipe not in self._pipes_of[pipe.task_id]:
            return
        self._pipes_of[pipe.task_id].remove(pipe)
        if (audience := self._audiences.get(pipe.app_id)) and pipe in audience.held:
            audience.held.remove(pipe)
        else:
            self._selector.unregister(pipe.descriptor)
        os.close(pipe.descriptor)
        self._writers.pop((pipe.app_id, pipe.writer.stem.name)).close()
        self._note(pipe.app_id, [*pipe.writer.gaps])

    def _note(self, app_id: str, notes: list[Note]) -> None:
        if notes := self._unwritten.pop(app_id, []) + notes:
            try:
                add_notes(self._state_dir / "logs" / app_id, notes)
            except OSError:
                self._unwritten[app_id] = notes[-_MOST_UNWRITTEN:]
