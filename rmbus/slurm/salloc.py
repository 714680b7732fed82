"""salloc: get a job's room, and run a command on this machine, whose sruns use that room."""

import asyncio
import os
from contextlib import suppress
from signal import SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, Signals

from rmbus.client.apps import Apps
from rmbus.client.attending.work import cancel
from rmbus.client.client import Client
from rmbus.client.sessions.helpers import Helpers
from rmbus.config.ranges import compress, with_repeats
from rmbus.failover import Unavailable
from rmbus.messages.apps import RoomReply
from rmbus.messages.patterns import fill_variables
from rmbus.messages.signals import parse_signal
from rmbus.slurm import notes
from rmbus.slurm.calling import call
from rmbus.slurm.errors import Failure, complain, tell
from rmbus.slurm.launch.allocation import NOT_ALLOCATED, Allocation, patience_of
from rmbus.slurm.launch.interrupts import Interrupted, Interrupts
from rmbus.slurm.submission.job_flags import HETEROGENEOUS, JOB_FLAGS, input_variables, list_if_verbose
from rmbus.slurm.submission.submitting import NEVER_INHERITED, Job
from rmbus.slurm.submission.variables import JOB_PATTERNS
from rmbus.slurm.syntax.flag_values import BAD_VALUE, Rejected, value_of
from rmbus.slurm.syntax.flags import Flag, Options, Parser, advisory, refused
from rmbus.slurm.syntax.ids import job_number

_FLAGS = (
    *JOB_FLAGS,
    Flag("--bell", "Ring the terminal's bell when the room is granted"),
    Flag("-h --help", "Show this"),
    Flag("-I --immediate[=SECONDS]", "Give up if there is no room by then"),
    Flag("-K --kill-command[=SIGNAL]", "Signal the command if the job ends before it"),
    Flag("--no-bell", "Ring no bell, which is the default"),
    Flag("--no-shell", "Run no command, and keep the room until `scancel`"),
    *advisory("a job starts once all of its nodes are ready", "--wait-all-nodes=0|1"),
    *refused("the command has your own environment", "--get-user-env[=HOW]"),
)
PARSER = Parser("salloc", "[FLAGS] [COMMAND [ARGUMENTS]]", _FLAGS, BAD_VALUE)
_VARIABLES = input_variables("SALLOC_") | {
    "SALLOC_BELL": "bell",
    "SALLOC_IMMEDIATE": "immediate",
    "SALLOC_KILL_CMD": "kill-command",
    "SALLOC_NO_BELL": "no-bell",
    "SALLOC_WAIT_ALL_NODES": "wait-all-nodes",
    "SLURM_CLUSTERS": "clusters",
}
_SIGNALS_THAT_ARE_NO_FAILURE = (SIGHUP, SIGINT, SIGQUIT, SIGKILL)


def main(arguments: list[str]) -> int:
    typed, command = PARSER.read_command_line(arguments, permute=False)
    options = PARSER.settle([*PARSER.read_variables(_VARIABLES, os.environ), *typed])
    if command[:1] == [":"]:
        raise Failure(HETEROGENEOUS, BAD_VALUE)
    list_if_verbose("salloc", options)
    try:
        return call(Salloc(options, command).run)
    except Rejected as refusal:
        raise refusal.explained("salloc", "Job submit/allocate failed: ") from None


class Salloc:
    def __init__(self, options: Options, command: list[str]) -> None:
        self._options, self._job = options, Job("salloc", options)
        self._command = command or [os.environ.get("SHELL") or "/bin/sh"]
        self._patience = patience_of(options)
        usual = SIGHUP if os.isatty(0) else SIGTERM
        self._kill = value_of(options, "kill-command", lambda text: Signals[f"SIG{parse_signal(text or usual)}"])
        self._is_revoked = self._has_hung_up = False

    async def run(self, client: Client) -> int:
        signals, apps = Interrupts(), Apps(client)
        has_command = "no-shell" not in self._options
        name, command = ("interactive", self._command) if has_command else ("no-shell", [])
        allocation = await Allocation.submit(client, self._job, name, command)
        pending = f"Pending job allocation {allocation.number}"
        try:
            room = await signals.unless_stopped(allocation.granted(self._patience, self._tell, preface=[pending]))
        except (Interrupted, Rejected) as error:
            await cancel(apps, allocation.id)
            self._tell(f"Job allocation {allocation.number} has been revoked.")
            if isinstance(error, Rejected):
                raise error.explained("salloc", NOT_ALLOCATED) from None
            self._tell("Job aborted due to signal")
            return 1
        self._tell(f"Granted job allocation {allocation.number}")
        if self._options.last_of("bell", "no-bell") == "bell" and os.isatty(1):
            os.write(1, b"\a")
        if not has_command:
            return 0
        async with allocation.held() as helpers:
            exit_code = await helpers.beside(self._run_command(apps, room, signals))
            if not self._is_revoked:
                self._tell(f"Relinquishing job allocation {allocation.number}")
            allocation.end_with(exit_code)
            return exit_code

    async def _run_command(self, apps: Apps, room: RoomReply, signals: Interrupts) -> int:
        """Ctrl-C is for the command, which gets it from the terminal."""
        try:
            process = await asyncio.create_subprocess_exec(
                *self._command, env=self._environment(room), cwd=self._job.folder, close_fds=False
            )
        except OSError as error:
            complain("salloc", f'Unable to find command "{self._command[0]}": {error.strerror}')
            return 1

        def send(number: Signals) -> None:
            with suppress(ProcessLookupError):
                process.send_signal(number)

        async def obey_signals() -> None:
            while number := await signals.get():
                if number == SIGHUP:
                    self._has_hung_up = True
                    send(SIGHUP)
                if number in (SIGHUP, SIGTERM):
                    with suppress(Unavailable):
                        await cancel(apps, room.app.id)

        async def notice_end() -> None:
            job, number = await apps.wait(room.app.id), job_number(room.app.id)
            self._is_revoked = True
            if job.reason and job.reason.code == "time_limit":
                self._tell(f"Job {number} has exceeded its time limit and its allocation has been revoked.")
            else:
                if job.reason and job.status == "failed":
                    complain("salloc", job.reason.message)
                self._tell(f"Job allocation {number} has been revoked.")
            if self._kill:
                send(self._kill)

        async with Helpers() as helpers:
            helpers.start(obey_signals())
            helpers.start(notice_end())
            code = await helpers.beside(process.wait())
        return code if code >= 0 else int(self._has_hung_up or -code not in _SIGNALS_THAT_ARE_NO_FAILURE)

    def _environment(self, room: RoomReply) -> dict[str, str]:
        """The job's variables, but for those that describe a task or its node."""
        job, tasks = room.app, room.app.notes.get(notes.NTASKS)
        cpus = [int(each.resources.get("cpu", 0)) for each in room.nodes]
        slots = [max(each // (self._job.room.cpus_per_task or 1), 1) for each in cpus]
        values: dict[str, int | str] = {
            "number": job_number(job.id),
            "name": job.name,
            "user": job.user,
            "class": job.class_name,
            "job_nodes": compress(each.node for each in room.nodes),
            "job_node_count": len(cpus),
            "node_count": len(cpus),
            "job_cpus_on_nodes": with_repeats(cpus),
            "ranks_on_nodes": with_repeats([each.ranks for each in room.nodes] if tasks else slots),
        }
        kept = {name: value for name, value in os.environ.items() if name not in NEVER_INHERITED}
        counts = dict.fromkeys(("SLURM_NTASKS", "SLURM_NPROCS"), tasks) if tasks else {}
        return kept | self._job.variables | fill_variables(JOB_PATTERNS, values) | counts

    def _tell(self, message: str) -> None:
        if "quiet" not in self._options:
            tell("salloc", message)
