"""Submitted work, from Python."""

import asyncio
import os
import socket
import warnings
from collections.abc import AsyncGenerator, Container, Mapping, Sequence
from contextlib import aclosing
from datetime import datetime
from pathlib import Path
from typing import Any, Unpack

from rmbus.client.channel import Channels
from rmbus.client.client import RequestFailed
from rmbus.client.inherited import SURROGATE, callers_environment, callers_process
from rmbus.client.inputs import has_directives, read_script
from rmbus.client.keywords import File, Size, Submission, checked, request_from
from rmbus.client.output.attempts import list_attempts
from rmbus.client.output.following import Following, OnChange
from rmbus.client.output.nodes import Reading
from rmbus.client.output.so_far import read_so_far
from rmbus.client.output.sources import Missing, Output
from rmbus.client.output.tail import read_last_lines
from rmbus.client.queued import QueuedWork, Selection
from rmbus.client.sessions.console import Console
from rmbus.client.sessions.entering import Entrance
from rmbus.client.sessions.input import Source
from rmbus.failover import Unavailable
from rmbus.messages import apps
from rmbus.messages.apps import AppInfo, Attempt, LogsReply, Stream, SubmitReply
from rmbus.messages.fields import WorkKind, WorkStatus
from rmbus.messages.signals import SignalTarget, parse_signal

_WAIT_SECONDS = 1


def _script_at(path: Path) -> str:
    with path.open("rb") as file:
        return read_script(file)


def _beside(given: Submission, **own: Unpack[Submission]) -> Submission:
    if twice := given.keys() & own.keys():
        raise TypeError(f"this method sets `{min(twice)}` itself")
    return given | own


def callers_task() -> dict[str, Any]:
    """The job and the task that this process is in. Raises ValueError outside a task."""
    if "RMBUS_APP" not in os.environ:
        raise ValueError("this process is not inside a task, so a step needs `job`")
    return {"job": os.environ["RMBUS_APP"], "task": int(os.environ.get("RMBUS_TASK", 0))}


class Apps(QueuedWork):
    """Jobs, services and reservations. An id may be only its last number."""

    async def submit(self, command: Sequence[File], **keywords: Unpack[Submission]) -> SubmitReply:
        """The folder and the environment default to this process's.

        Raises ValueError for keywords that no master would accept.
        """
        if isinstance(command, str) or SURROGATE.search("".join(map(str, command))):
            raise ValueError("`command` must be a list of arguments, each valid UTF-8")
        fields: dict[str, Any] = {"command": list(command), "host": socket.gethostname(), **keywords}
        if fields.get("kind") != "reservation":
            fields = {"environment": callers_environment(), **callers_process(), **fields}
            fields["folder"] = fields.get("folder") or Path.cwd()
        return await self._client.request(request_from(fields, apps.Submit), SubmitReply)

    async def submit_script(
        self, path: str | Path, arguments: Sequence[File] = (), **keywords: Unpack[Submission]
    ) -> SubmitReply:
        """Submit a copy of the file. Its #RMBUS lines are flags of the command line, and only get a warning here."""
        text = await asyncio.to_thread(_script_at, Path(path))
        if has_directives(text):
            warnings.warn(f"submit_script does not read the #RMBUS lines of {path}; give keywords", stacklevel=2)
        return await self.submit([str(path), *arguments], **_beside(keywords, script=text))

    async def start_service(
        self, command: Sequence[File], instances: int = 1, **keywords: Unpack[Submission]
    ) -> SubmitReply:
        return await self.submit(command, **_beside(keywords, kind="service", tasks=instances))

    async def start_step(
        self,
        command: Sequence[File],
        *,
        job: str | None = None,
        overlap: bool = False,
        whole: bool = False,
        keep_going: bool = False,
        round_robin: bool = False,
        shared: Mapping[str, float] | None = None,
        **keywords: Unpack[Submission],
    ) -> SubmitReply:
        """Start ranks in a running job, one of its tasks ("7.3") or a reservation. The default is the calling task."""
        host = {"job": job} if job else callers_task()
        step = host | {"overlap": overlap, "whole": whole, "keep_going": keep_going, "shared": shared}
        return await self.submit(command, **_beside(keywords, step=step | {"round_robin": round_robin}))

    async def reserve(self, places: int = 1, **keywords: Unpack[Submission]) -> SubmitReply:
        """With `start`, the room is booked for then, or the request is refused."""
        return await self.submit([], **_beside(keywords, kind="reservation", tasks=places))

    async def cancel(self, app_id: str, tasks: str | None = None) -> str:
        """This also stops a service, and releases a reservation. `tasks` is an index list, such as "3,5-9"."""
        return await self._change(apps.Cancel(app_id, tasks))

    async def rerun(self, app_id: str, tasks: str | None = None, **size: Unpack[Size]) -> apps.RerunReply:
        """Run the failed tasks again, or those in the index list."""
        request = request_from({"id": app_id, "tasks": tasks, **size}, apps.Rerun)
        return await self._client.request(request, apps.RerunReply)

    async def move(self, app_id: str, class_name: str) -> str:
        return await self._change(apps.Move(app_id, class_name))

    async def scale(self, app_id: str, instances: int) -> str:
        return await self._change(apps.Scale(app_id, instances))

    async def signal(
        self, app_id: str, signal: str | int, *, target: SignalTarget = "command", task: int | None = None
    ) -> str:
        """Send a signal, by name or number, to the tasks that run now or to one of them."""
        return await self._change(apps.Signal(app_id, parse_signal(signal), target, task))

    async def feed(self, app_id: str, stdin: Source, *, tasks: Container[int] | None = None) -> None:
        """Give input to these tasks, or to all, of work that was submitted with `stdin`. Returns when it has ended."""
        await Entrance(self._client, app_id).feed(self.watch(app_id), stdin, tasks)

    async def attach(self, app_id: str, console: Console) -> None:
        """Be the terminal of work that was submitted with `pty`. Returns when the work has ended."""
        await Entrance(self._client, app_id).attach(self.watch(app_id), console)

    async def execute(self, app_id: str, command: Sequence[str], console: Console, *, task: int | None = None) -> int:
        """Run a command inside one's own running task, and return its exit code. An empty one is the task's shell."""
        app_id, task = await self._app_and_task(app_id, task)
        return await Entrance(self._client, app_id).execute(command, task, console)

    async def show(self, app_id: str, task: int | None = None) -> AppInfo:
        request = apps.QueryApp(app_id if task is None else f"{app_id}.{task}")
        return (await self._client.request(request, apps.AppReply)).app

    async def script(self, app_id: str) -> str:
        """The copy that was made when it was submitted."""
        return (await self._client.request(apps.ReadScript(app_id), apps.ScriptReply)).script

    async def find(
        self,
        *,
        user: str | None = None,
        kind: WorkKind | None = None,
        statuses: Sequence[WorkStatus] = (),
        ended_since: datetime | None = None,
        details: bool = False,
        **selection: Unpack[Selection],
    ) -> AsyncGenerator[AppInfo, None]:
        """Newest first. `details` adds commands, constraints and running tasks."""
        fields = {"user": user, "kind": kind, "statuses": list(statuses), **selection}
        fields |= {"ended_since": ended_since, "details": details}
        async for app in self._listed(checked(fields, apps.QueryApps)):
            yield app

    async def steps(self, app_id: str) -> AsyncGenerator[AppInfo, None]:
        """Those of a job or a reservation, newest first."""
        async for app in self._listed(apps.QueryApps(steps_of=app_id)):
            yield app

    async def room(self, app_id: str) -> apps.RoomReply:
        """What a job, one of its tasks or a reservation has on each node, which is what its steps can use."""
        return await self._client.request(apps.QueryRoom(app_id), apps.RoomReply)

    async def _listed(self, request: apps.QueryApps) -> AsyncGenerator[AppInfo, None]:
        while True:
            page = await self._client.request(request, apps.AppsReply)
            for app in page.apps:
                yield app
            if page.next is None:
                return
            request.after = page.next

    async def watch(self, app_id: str, *, tasks: bool = False, pause: float = 0.05) -> AsyncGenerator[AppInfo, None]:
        """The app now and after each change, at most every `pause` seconds, until it has ended. It outlasts outages."""
        version = ""
        while True:
            try:
                app = (
                    await self._client.request(apps.QueryApp(app_id, tasks, _WAIT_SECONDS, version), apps.AppReply)
                ).app
            except Unavailable:
                if not version:
                    raise
                continue
            if app.version != version:
                version = app.version
                yield app
            if app.ended:
                return
            await asyncio.sleep(pause if app.counts.total > 1 else 0)

    async def wait(self, app_id: str, timeout: float | None = None) -> AppInfo:
        """Raises TimeoutError after `timeout` seconds, and leaves the work alone."""
        async with asyncio.timeout(timeout):
            async for app in self.watch(app_id):
                if app.ended:
                    break
        return app

    async def attempts(self, app_id: str, task: int | None = None) -> list[Attempt]:
        """Every attempt of its tasks, or of one, in the order that they started."""
        return (await list_attempts(self._client, app_id, task))[0]

    async def output(
        self,
        app_id: str,
        task: int | None = None,
        *,
        attempt: int | None = None,
        follow: bool = False,
        attend: bool = False,
        on_change: OnChange | None = None,
    ) -> AsyncGenerator[list[Output | Missing], None]:
        """All of its output, in batches: each task's latest attempt in turn or, with `follow`, all as it comes.

        To `attend` is to follow as the reader that work submitted with `attended` waits for. A follower's `on_change`
        is called with the app and its new attempts.
        """
        whole_id, task = (app_id, task) if attend else await self._app_and_task(app_id, task)
        channels = Channels(self._client, whole_id)
        reading = Reading(self._client, whole_id, channels, follow or attend, attend)
        try:
            await channels.open()
            if reading.follow:
                batches = Following(reading, task, attempt, on_change).parts(self.watch(app_id))
            else:
                batches = read_so_far(reading, task, attempt)
            async with aclosing(batches):
                async for batch in batches:
                    if batch:
                        yield batch
        finally:
            channels.close()

    async def last_lines(
        self, app_id: str, task: int = 0, attempt: int | None = None, *, stream: Stream = "stderr", count: int = 5
    ) -> list[str]:
        """The end of a task's stream, from its latest attempt unless one is named."""
        channels = Channels(self._client, app_id)
        try:
            await channels.open()
            return await read_last_lines(
                Reading(self._client, app_id, channels, follow=False), task, attempt, stream, count
            )
        finally:
            channels.close()

    async def logs(
        self, app_id: str, task: int = 0, *, stream: Stream = "stdout", attempt: int | None = None, follow: bool = False
    ) -> AsyncGenerator[LogsReply, None]:
        """One stream of one attempt, through the master: all that there is or, with `follow`, all until it ends."""
        offset = 0
        while True:
            request = apps.ReadLogs(app_id, task, attempt, stream, offset, _WAIT_SECONDS if follow else 0)
            try:
                piece = await self._client.request(request, LogsReply)
            except (Unavailable, RequestFailed) as error:
                passing = isinstance(error, Unavailable) or error.error == "unavailable"
                if not (follow and passing and await self._still_runs(app_id, task, attempt)):
                    raise
                continue
            attempt, offset = piece.attempt, piece.offset + len(piece.data)
            if piece.data or piece.cause:
                yield piece
            if piece.complete or not (follow or piece.data or piece.cause):
                return

    async def _app_and_task(self, app_id: str, task: int | None) -> tuple[str, int | None]:
        """The id may be that of one task."""
        if task is not None:
            return app_id, task
        app = (await self._client.request(apps.QueryApp(app_id, False, _WAIT_SECONDS), apps.AppReply)).app
        return app.id, app.task

    async def _still_runs(self, app_id: str, task: int, attempt: int | None) -> bool:
        """While the master can't be asked, it may."""
        await asyncio.sleep(1)
        try:
            app = await self.show(app_id)
        except Unavailable:
            return True
        return any(each.task == task and attempt in (None, each.attempt) and not each.ended for each in app.tasks)
