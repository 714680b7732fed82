"""The job of an salloc, or of an srun outside any job: room for steps, which lasts while the command does.

It is an ordinary job, whose script only waits for the command's exit code on its input, and exits with that. If the
command is killed, the input never comes, and the node ends the job as it does any that has lost its input. The script
has no working folder, as that of an salloc need not be on any node.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress

from rmbus.client.apps import Apps
from rmbus.client.attending.work import cancel
from rmbus.client.client import Client
from rmbus.client.sessions.helpers import Helpers
from rmbus.failover import Unavailable
from rmbus.messages.apps import AppInfo, RoomReply
from rmbus.slurm import notes
from rmbus.slurm.submission.submitting import BAD_DEPENDENCY, Job
from rmbus.slurm.syntax.flag_values import Rejected, count_of
from rmbus.slurm.syntax.flags import Options
from rmbus.slurm.syntax.ids import job_number

JOB_OVER = "Job/step already completing or completed"
NOT_ALLOCATED = "Unable to allocate resources: "
BUSY = "Requested nodes are busy"
_HOLD = "#!/bin/sh\n# This holds the room of an srun or an salloc.\ntrap '' HUP INT QUIT USR1 USR2 ALRM\n"
_UNTIL_TOLD = 'read -r code\nexit "$code"\n'
_UNTIL_CANCELLED = "while :; do sleep 86400; done\n"
_QUIET_SECONDS = 0.5  # Work that starts within this time is not said to have waited.
_LEAST_PATIENCE = 1
_PARTING_SECONDS = 10

Tell = Callable[[str], None]


def patience_of(options: Options) -> float | None:
    """The seconds of --immediate."""
    if "immediate" not in options:
        return None
    return count_of(options, "immediate") if options["immediate"].strip("0") else _LEAST_PATIENCE


async def wait_for_start(
    apps: Apps, app_id: str, patience: float | None, tell: Tell, *, queued: Sequence[str], started: str
) -> AppInfo:
    """Returns when it runs or has ended, and tells the lines if that takes long. Raises Rejected if patience ends."""
    changes = apps.watch(app_id)
    app = await anext(changes)

    async def wait() -> None:
        nonlocal app
        while app.status == "waiting":
            app = await anext(changes)

    async with aclosing(changes), Helpers() as helpers:
        waiting = helpers.start(wait())
        await asyncio.wait([waiting], timeout=_QUIET_SECONDS)
        is_told = not waiting.done() and patience != _LEAST_PATIENCE
        for line in queued if is_told else ():
            tell(line)
        await asyncio.wait([waiting], timeout=patience and patience - _QUIET_SECONDS)
        if not waiting.done():
            raise Rejected(BAD_DEPENDENCY if app.held_by or app.dependencies else BUSY)
        waiting.result()
    if is_told and app.attempts:
        tell(started)
    return app


class Allocation:
    def __init__(self, apps: Apps, app_id: str) -> None:
        self.id, self.number = app_id, job_number(app_id)
        self._apps = apps
        self._exit_code: asyncio.Future[int] = asyncio.get_running_loop().create_future()

    @classmethod
    async def submit(cls, client: Client, job: Job, name: str, command: list[str]) -> "Allocation":
        """With no command, it lasts until it is cancelled. Raises Rejected."""
        reply = await job.submit(
            client,
            name=job.options.get("job-name") or name,
            command=[job.command, notes.FOLDER_FLAG + job.folder, *command],
            script=_HOLD + (_UNTIL_TOLD if command else _UNTIL_CANCELLED),
            stdin=bool(command),
            requeue=False,
            dry_run="test-only" in job.options,
            warning=job.warning and job.warning | {"target": "steps"},
        )
        return cls(Apps(client), reply.id)

    async def granted(self, patience: float | None, tell: Tell, *, preface: Sequence[str] = ()) -> RoomReply:
        """Raises Rejected."""
        queued = [*preface, f"job {self.number} queued and waiting for resources"]
        started = f"job {self.number} has been allocated resources"
        await wait_for_start(self._apps, self.id, patience, tell, queued=queued, started=started)
        room = await self._apps.room(self.id)
        if not room.nodes:
            raise Rejected(JOB_OVER, room.app.reason.message if room.app.reason else "")
        return room

    @asynccontextmanager
    async def held(self) -> AsyncIterator[Helpers]:
        """Run the work `beside` these helpers. The job is cancelled unless it has been given its exit code."""
        async with Helpers() as helpers:
            feeding = helpers.start(self._apps.feed(self.id, self._input()))
            try:
                yield helpers
            finally:
                with suppress(TimeoutError, Unavailable):
                    async with asyncio.timeout(_PARTING_SECONDS):
                        if not self._exit_code.done():
                            await cancel(self._apps, self.id)
                        await asyncio.wait([feeding])

    def end_with(self, exit_code: int) -> None:
        self._exit_code.set_result(exit_code)

    async def _input(self) -> AsyncIterator[bytes]:
        yield b"%d\n" % await asyncio.shield(self._exit_code)
