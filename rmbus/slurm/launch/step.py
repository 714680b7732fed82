"""One step, from its submission to srun's exit code."""

import asyncio
import math
import os
import time
from collections import defaultdict
from contextlib import suppress
from signal import SIGINT, SIGKILL, SIGTERM, Signals
from typing import Any

from rmbus.client.apps import Apps
from rmbus.client.attending import work
from rmbus.client.attending.printer import Printer
from rmbus.client.attending.terminal import read_stdin
from rmbus.client.client import Client, RequestFailed
from rmbus.client.keywords import checked
from rmbus.client.sessions.helpers import Helpers
from rmbus.failover import Unavailable
from rmbus.messages.apps import AppInfo, Attempt, Submit, SubmitReply, TaskInfo
from rmbus.messages.signals import SignalTarget
from rmbus.slurm.errors import Failure, printable
from rmbus.slurm.launch import step_ends
from rmbus.slurm.launch.allocation import BUSY, JOB_OVER, patience_of, wait_for_start
from rmbus.slurm.launch.interrupts import STOPPING, Interrupted, Interrupts
from rmbus.slurm.launch.layout import TOO_MANY_CPUS
from rmbus.slurm.launch.streams import Streams
from rmbus.slurm.submission.submitting import KILL_WAIT
from rmbus.slurm.syntax.flag_values import Rejected, count_of
from rmbus.slurm.syntax.flags import Options
from rmbus.slurm.syntax.ids import job_number

_CAUSE_OF_ERROR = {"not_authorized": "Access/permission denied", "conflict": JOB_OVER, "not_found": JOB_OVER}
_ABORT_SECONDS = KILL_WAIT + 2
_ABORTED = f"Job step aborted: Waiting up to {_ABORT_SECONDS} seconds for job step to finish."
_OUTPUT_SECONDS = 0.3  # A task's last words get this long to come before the line that says it has failed.


class Step:
    """`was_aborted` says afterwards whether a signal to this process has stopped it."""

    def __init__(self, client: Client, job: AppInfo, options: Options, streams: Streams, signals: Interrupts) -> None:
        self.was_aborted = False
        self._client, self._apps, self._job = client, Apps(client), job
        self._options, self._streams, self._signals = options, streams, signals
        self._job_number = job.task_number or job_number(job.id)
        self._wait = count_of(options, "wait") if options.get("wait", "").strip("0") else None
        self._patience = patience_of(options)
        self._id = self._name = ""
        self._number = 0
        self._reported: set[int] = set()
        self._has_failure, self._has_exit = asyncio.Event(), asyncio.Event()
        self._leaving = asyncio.timeout(None)

    async def run(self, fields: dict[str, Any]) -> int:
        """Raises Rejected if it can't start."""
        label_width = len(str(fields["ranks"] - 1)) if "label" in self._options else 0
        self._printer = Printer(_remark, label_width=label_width, route=self._streams.route)
        self._id = await self._submit(fields | self._streams.fields(self._job, fields["ranks"], fields["node_count"]))
        try:
            await self._wait_for_room()
            async with self._leaving:
                await self._attend(fields["ranks"])
                return await self._conclude()
        except TimeoutError:
            self._say("error: Timed out waiting for job step to complete")
            return 1
        except (Interrupted, Failure, OSError, RequestFailed):
            with suppress(Unavailable):
                await work.cancel(self._apps, self._id)
            raise
        finally:
            await self._printer.finish_soon()

    async def _submit(self, fields: dict[str, Any]) -> str:
        try:
            return (await self._client.request(checked(fields, Submit), SubmitReply)).id
        except ValueError as error:
            raise Rejected(str(error)) from None
        except RequestFailed as error:
            cause = TOO_MANY_CPUS if error.reply.about == "resources" else _CAUSE_OF_ERROR.get(error.error or "")
            detail = str(error).replace(self._job.id, f"job {job_number(self._job.id)}")
            raise (Rejected(cause, detail) if cause else Rejected(detail)) from None

    async def _wait_for_room(self) -> None:
        queued = [f"Job {self._job_number} step creation temporarily disabled, retrying ({BUSY})"]
        started = f"Step created for job {self._job_number}"
        waiting = wait_for_start(self._apps, self._id, self._patience, self._tell, queued=queued, started=started)
        step = await self._signals.unless_stopped(waiting)
        if not (step.step and step.attempts):
            raise Rejected(JOB_OVER)
        self._number = step.step.number
        self._name = f"{self._job_number}.{self._number}"

    async def _attend(self, ranks: int) -> None:
        apps, streams = self._apps, self._streams
        async with Helpers() as helpers:
            helpers.start(self._obey_signals())
            helpers.start(self._report_failures())
            if self._wait:
                helpers.start(self._stop_stragglers(self._wait))
            if streams.has_input:
                readers = None if streams.reader is None else {streams.reader}
                helpers.start(apps.feed(self._id, read_stdin(), tasks=readers))
                if readers:
                    helpers.start(apps.feed(self._id, b"", tasks=set(range(ranks)) - readers))
            await helpers.beside(self._follow())

    async def _follow(self) -> None:
        apps, printer = self._apps, self._printer
        if self._streams.has_terminal:
            await work.attach(apps, self._id, printer, self._note, on_escape=lambda: self._signals.put_nowait(SIGTERM))
        elif self._streams.stays_on_nodes:
            async for step in apps.watch(self._id):
                self._note(step, [])
        else:
            await work.follow(apps, self._id, printer, self._note, attend=True)

    def _note(self, step: AppInfo, fresh: list[Attempt]) -> None:
        self._streams.note_starts(self._number, fresh)
        self._printer.by_line &= "unbuffered" not in self._options
        if step.counts.failed and not step.ended:
            self._has_failure.set()
        if step.counts.failed or step.counts.succeeded:
            self._has_exit.set()

    async def _report_failures(self) -> None:
        """Those of tasks whose peers run on."""
        while await self._has_failure.wait():
            self._has_failure.clear()
            await asyncio.sleep(_OUTPUT_SECONDS)
            if not (step := await self._show(self._id)).ended:
                self._report([each for each in step.tasks if each.ended])

    async def _show(self, app_id: str, task: int | None = None) -> AppInfo:
        """It outlasts an outage, as the step does."""
        while True:
            with suppress(Unavailable):
                return await self._apps.show(app_id, task)

    def _report(self, ended: list[TaskInfo]) -> None:
        for line in step_ends.complaints(self._name, [each for each in ended if each.task not in self._reported]):
            self._printer.say(line)
        self._reported.update(each.task for each in ended)

    async def _conclude(self) -> int:
        step = await self._show(self._id)
        self._report([each for each in step.tasks if each.cause == "exited"])
        if step_ends.cancellation(self._name, step.tasks, None):
            if not (self.was_aborted or any(each.cause == "gang" for each in step.tasks)):
                self._tell(_ABORTED)
            job = await self._show(self._job.id, self._job.task)
            cause = job.reason.code if job.reason and job.status != "running" else None
            self._printer.say(step_ends.cancellation(self._name, step.tasks, cause) or "")
        self._report(step.tasks)
        await self._printer.write([])
        return step_ends.exit_code(step.tasks) or int(bool(self._printer.exit_code))

    async def _obey_signals(self) -> None:
        interrupted_at, was_sent = -math.inf, False
        is_impatient = "disable-status" in self._options or "quit-on-interrupt" in self._options
        while True:
            number = await self._signals.get()
            with suppress(Unavailable, RequestFailed):
                if number not in STOPPING:
                    await self._send(number, "command")
                elif number != SIGINT or (was_sent and time.monotonic() - interrupted_at < 1):
                    await self._abort(number)
                elif is_impatient or time.monotonic() - interrupted_at < 1:
                    self._tell(f"sending Ctrl-C to StepId={self._name}")
                    interrupted_at, was_sent, self.was_aborted = time.monotonic(), True, True
                    await self._send(SIGINT, "all")
                    if "quit-on-interrupt" in self._options:
                        await work.cancel(self._apps, self._id)
                else:
                    self._tell("interrupt (one more within 1 sec to abort)")
                    interrupted_at, was_sent = time.monotonic(), False
                    await self._list_tasks()

    async def _abort(self, number: Signals) -> None:
        """Inside the job, SIGTERM mostly means that the job is being stopped, and the tasks must keep their grace."""
        self._tell("forcing job termination")
        self._tell(_ABORTED)
        wait = 0 if self.was_aborted and self._leaving.when() else _ABORT_SECONDS
        self._leaving.reschedule(asyncio.get_running_loop().time() + wait)
        self.was_aborted = True
        if number != SIGTERM or os.environ.get("RMBUS_APP") != self._job.id:
            with suppress(RequestFailed):
                await self._send(SIGKILL, "all")
        await work.cancel(self._apps, self._id)

    async def _stop_stragglers(self, seconds: int) -> None:
        await self._has_exit.wait()
        await asyncio.sleep(seconds)
        self._tell(f"First task exited {seconds}s ago")
        with suppress(Unavailable, RequestFailed):
            await self._list_tasks()
            await self._send(SIGKILL, "all")

    async def _list_tasks(self) -> None:
        by_state = defaultdict(list)
        for each in await self._apps.attempts(self._id):
            state = "running" if not each.cause else "exited" if each.status == "succeeded" else "exited abnormally"
            by_state[state].append(each.task)
        for state, tasks in by_state.items():
            self._tell(f"StepId={self._name} {step_ends.name_tasks(tasks)}: {state}")

    async def _send(self, number: Signals, target: SignalTarget) -> None:
        await self._apps.signal(self._id, number, target=target)

    def _say(self, text: str) -> None:
        self._printer.say(f"srun: {text}")

    def _tell(self, text: str) -> None:
        if "quiet" not in self._options:
            self._say(text)


def _remark(text: str) -> str:
    """The printer's own remarks are about output that is missing."""
    return printable(text if text.startswith(("srun: ", "slurmstepd-")) else f"srun: error: {text}")
