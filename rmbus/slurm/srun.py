"""srun: run tasks as a step of a job. Outside a job, it first makes one of its own."""

import os
import shutil
import socket
from functools import partial
from pathlib import Path
from typing import Any

from rmbus.client.apps import Apps
from rmbus.client.client import Client, RequestFailed
from rmbus.messages.apps import AppInfo, RoomReply
from rmbus.slurm.calling import call
from rmbus.slurm.errors import Exit, Failure, complain, tell, warn
from rmbus.slurm.launch.allocation import JOB_OVER, NOT_ALLOCATED, Allocation, patience_of
from rmbus.slurm.launch.interrupts import Interrupted, Interrupts
from rmbus.slurm.launch.layout import Layout, all_of
from rmbus.slurm.launch.multi_prog import multi_prog
from rmbus.slurm.launch.srun_flags import PARSER, with_variables
from rmbus.slurm.launch.step import Step
from rmbus.slurm.launch.streams import Streams
from rmbus.slurm.submission.exports import exported, inherited_process
from rmbus.slurm.submission.job_flags import HETEROGENEOUS, list_if_verbose
from rmbus.slurm.submission.outcomes import forecast
from rmbus.slurm.submission.submitting import KILL_WAIT, NEVER_INHERITED, Job, is_cyclic
from rmbus.slurm.submission.variables import ARRAY_PATTERNS, STEP_PATTERNS, step_variables
from rmbus.slurm.syntax.flag_values import BAD_VALUE, Rejected, unsupported, value_of
from rmbus.slurm.syntax.flags import Options
from rmbus.slurm.syntax.ids import JobId, job_number
from rmbus.slurm.syntax.patterns import literal
from rmbus.slurm.syntax.spans import parse_time_limit

_PRESERVED = ("SLURM_NTASKS", "SLURM_NPROCS", "SLURM_NNODES", "SLURM_TASKS_PER_NODE")


def main(arguments: list[str]) -> int:
    typed, command = PARSER.read_command_line(arguments, permute=False)
    options = PARSER.settle(with_variables(typed, os.environ))
    _check(options, command)
    try:
        srun = Srun(options, command)
        return call(srun.run_in_job if "jobid" in options and "test-only" not in options else srun.run_in_own_job)
    except Rejected as refusal:
        raise refusal.explained("srun", NOT_ALLOCATED) from None


def _check(options: Options, command: list[str]) -> None:
    if options.get("mpi") == "list":
        print("MPI plugin types are...\n\tnone")
        raise Exit(0)
    if not (command and command[0]):
        tell("srun", "fatal: No command given to execute.")
        raise Exit(1)
    if ":" in command:
        raise Failure(HETEROGENEOUS, BAD_VALUE)
    if options.get("mpi", "none") != "none":
        raise unsupported(options, "mpi", "it offers no PMI; start the program with mpirun, or leave the flag out")
    if "quiet" in options:
        return
    if set(options.get("cpu-bind", "q").lower().split(",")).difference(("q", "quiet", "no", "none")):
        warn("srun", "--cpu-bind is ignored: rmbus binds no task to sockets, cores or threads")
    list_if_verbose("srun", options)


class Srun:
    def __init__(self, options: Options, command: list[str]) -> None:
        self._options, self._command = options, command
        self._folder = os.path.normpath(Path(options.get("chdir", "")).absolute())
        self._environment = exported(options.get("export") or "ALL")
        self._streams = Streams(options, self._folder)
        self._process = inherited_process(options)
        self._keeps_going = not value_of(options, "kill-on-bad-exit", lambda text: int(text or 1))

    async def run_in_job(self, client: Client) -> int:
        signals, options = Interrupts(), self._options
        job = await self._confirm(Apps(client))
        number = job.app.task_number or job_number(job.app.id)
        try:
            layout = Layout(job, options, os.environ)
            for warning in layout.warnings:
                self._tell(f"Warning: {warning}")
            fields = layout.fields() | {"time_limit": value_of(options, "time", parse_time_limit)}
            return await Step(client, job.app, options, self._streams, signals).run(self._fields(job.app, fields))
        except Rejected as refusal:
            raise refusal.explained("srun", f"Unable to create step for job {number}: ") from None
        except Interrupted:
            self._tell("Cancelled pending job step")
            raise Failure(f"Unable to create step for job {number}: {JOB_OVER}") from None

    async def run_in_own_job(self, client: Client) -> int:
        signals, job = Interrupts(), Job("srun", self._options)
        patience = patience_of(self._options)
        kept = {name: value for name, value in self._environment.items() if name not in NEVER_INHERITED}
        self._environment = kept | job.variables
        allocation = await Allocation.submit(client, job, Path(self._command[0]).name, self._command)
        if job.sent.dry_run:
            tell("srun", f"Job {allocation.number} {await forecast(client, job.sent)}")
            return 0

        async def run() -> int:
            room = await signals.unless_stopped(allocation.granted(patience, self._tell))
            step = Step(client, room.app, self._options, self._streams, signals)
            exit_code = await step.run(self._fields(room.app, all_of(room, job.room)))
            if not step.was_aborted:
                allocation.end_with(exit_code)
            return exit_code

        try:
            async with allocation.held() as helpers:
                return await helpers.beside(run())
        except Interrupted:
            self._tell(f"Job allocation {allocation.number} has been revoked")
            self._tell(f"Force Terminated JobId={allocation.number}")
            return 1

    async def _confirm(self, apps: Apps) -> RoomReply:
        job_id = value_of(self._options, "jobid", JobId.parse)
        assert job_id
        try:
            room = await apps.room(job_id.native)
        except RequestFailed as error:
            if error.error != "not_found":
                raise
            complain("srun", f"Unable to confirm allocation for job {job_id.job}: Invalid job id specified")
        else:
            if room.nodes:
                return room
            if room.app.status == "waiting":
                raise Failure(f"Unable to create step for job {job_id.job}: Job is pending execution")
            complain("srun", f"Slurm job {job_id.job} has expired")
        self._tell(f"Check SLURM_JOB_ID environment variable. Expired or invalid job {job_id.job}")
        raise Exit(1)

    def _fields(self, job: AppInfo, layout: dict[str, Any]) -> dict[str, Any]:
        options = self._options
        patterns = STEP_PATTERNS | (ARRAY_PATTERNS if job.task_number else {})
        if "preserve-env" in options:
            patterns = {
                name: each for name, each in patterns.items() if name not in _PRESERVED or name not in os.environ
            }
        if name := options.get("job-name") or ("jobid" in options and os.environ.get("SLURM_JOB_NAME")):
            patterns["SLURM_JOB_NAME"] = literal(name)
        step = {"job": job.id, "task": job.task or 0, "keep_going": self._keeps_going}
        step["overlap"] = "overlap" in options or "external-launcher" in options
        may_mix = layout["ranks"] > layout["node_count"] > 1
        step["round_robin"] = bool(value_of(options, "distribution", partial(is_cyclic, matters=may_mix)))
        return (
            self._process
            | layout
            | {
                "name": options.get("job-name") or Path(self._command[0]).name or None,
                "command": self._program(layout["ranks"]),
                "folder": self._folder,
                "environment": self._environment | step_variables(options),
                "variables": patterns,
                "grace": KILL_WAIT,
                "host": socket.gethostname(),
                "step": layout["step"] | step,
            }
        )

    def _program(self, tasks: int) -> list[str]:
        """A program that is not on PATH is looked for in the working folder."""
        name, *arguments = self._command
        if "multi-prog" in self._options:
            return multi_prog(name, arguments, tasks)
        is_here = "/" not in name and shutil.which(name, path=self._folder) and not shutil.which(name)
        return [f"./{name}" if is_here else name, *arguments]

    def _tell(self, message: str) -> None:
        if "quiet" not in self._options:
            tell("srun", message)
