"""scancel: cancel jobs, tasks of arrays or steps, or send them a signal."""

import asyncio
import sys
from contextlib import suppress
from itertools import filterfalse

from rmbus.client.client import Client, RequestFailed
from rmbus.client.queued import QueuedWork
from rmbus.messages.apps import AppInfo, Cancel, Signal
from rmbus.messages.signals import SignalTarget
from rmbus.slurm import notes
from rmbus.slurm.calling import call
from rmbus.slurm.errors import Failure, complain, tell
from rmbus.slurm.scancel_flags import FILTERS, filter_in, read_options, signal_in
from rmbus.slurm.syntax.flags import Options
from rmbus.slurm.syntax.ids import JobId, job_id, job_number, split_ids
from rmbus.slurm.views.finding import batches, find_apps, listed
from rmbus.slurm.views.targets import DENIED, INVALID_ID, Target, change, outlast_own_job, targets_in
from rmbus.slurm.views.values import user_named

# Slurm exits with the last byte of its error's number.
_DENIED_CODE, _NO_STEP_CODE, _PENDING_CODE = 210, 225, 228


def main(arguments: list[str]) -> int:
    options, words = read_options(arguments)
    cancelling = Cancelling(options, [_job_id(each) for word in words for each in split_ids(word)])
    outlast_own_job()
    return call(cancelling.run)


def _job_id(text: str) -> JobId:
    with suppress(ValueError):
        if (found := JobId.parse(text)).job and (found.step or "0").isdecimal():
            return found
    raise Failure(f"Invalid job id {text[:80]}")


class Cancelling:
    """It goes on after a job that fails, and exits with the highest code."""

    def __init__(self, options: Options, ids: list[JobId]) -> None:
        self._options, self._ids, self._code = options, ids, 0
        self._signal = signal_in(options)
        self._is_wanted = filter_in(options)
        self._has_filter = any(flag.name in options for flag in FILTERS)
        if not (ids or self._has_filter):
            raise Failure("No job identification provided")

    async def run(self, client: Client) -> int:
        apps = await find_apps(client, self._ids, ended=False, **await self._selection(client))
        jobs = [each for each in self._ids if not each.step]
        for step in (each for each in self._ids if each.step):
            await self._reach_step(client, apps, step)
        if jobs or not self._ids:
            targets = targets_in(apps, jobs, self._is_wanted)
            self._report_missing(jobs, targets)
            # The newest goes first, so that a job has gone before the end of its dependency could start it.
            agreed = [each for each in reversed(targets) if await self._agrees(each)]
            await (self._cancel(client, agreed) if self._is_cancel else self._send_signal(client, agreed))
        return self._code

    @property
    def _is_cancel(self) -> bool:
        return self._signal in (None, "KILL") and ("batch" not in self._options or "full" in self._options)

    async def _selection(self, client: Client) -> dict[str, list[str]]:
        options = self._options
        fields = {"names": [options["name"]]} if "name" in options else {}
        fields |= {"classes": options["partition"].split(",")} if "partition" in options else {}
        if whose := options.last_of("me", "user"):
            fields["users"] = [await client.user() if whose == "me" else user_named(options["user"])]
        return fields

    def _report_missing(self, ids: list[JobId], targets: list[Target]) -> None:
        """A plain cancel of a job that has gone is no error."""
        jobs = [job for target in targets for job in target.jobs]
        numbers = {number for job in jobs for number in (job.number, job.array_number)}
        tasks = {job_number(target.app.id): target.tasks for target in targets if not target.is_whole}

        def is_found(named: JobId) -> bool:
            if named.tasks and named.job in tasks:
                return any(task in named.tasks for task in tasks[named.job])
            return named.job in numbers

        for each in filterfalse(is_found, ids):
            if self._has_filter or self._signal or not self._is_cancel:
                self._fail(f"job id {each}", INVALID_ID)
            elif "verbose" in self._options:
                self._fail(f"job id {each}", INVALID_ID, code=0)
        if not (ids or targets) and "verbose" in self._options:
            complain("scancel", "No active jobs match ALL job filters")

    async def _cancel(self, client: Client, targets: list[Target]) -> None:
        """A cancel by selection is quick for many jobs, but passes over those that it may not touch in silence."""
        cancelled: set[str] = set()
        for some in batches(each.app.id for each in targets if each.is_whole):
            cancelled.update(await QueuedWork(client).cancel_selected(ids=some))
        for target in targets:
            self._mention(f"job {target.id}")
            if target.app.id not in cancelled:
                request = Cancel(target.app.id, None if target.is_whole else str(target.tasks))
                await self._send(client, request, f"job id {target.id}")

    async def _send_signal(self, client: Client, targets: list[Target]) -> None:
        name = self._signal or "KILL"
        for target in targets:
            app, reach = target.app, self._reach(target.app)
            self._mention(f"job {target.id}")
            tasks = (
                [None] if len(target.running) > 1 and target.has_all_that_run else [job.task for job in target.running]
            )
            for task in tasks:
                await self._send(client, Signal(app.id, name, reach, task), f"job id {job_id(app.id, task)}")
            if name == "KILL" and target.waiting:
                await self._cancel(client, [Target(app, target.waiting, target.is_whole and not target.running)])
            else:
                for job in target.waiting:
                    self._fail(f"job id {job.id}", "Job can not be altered now, try again later", _PENDING_CODE)

    def _reach(self, app: AppInfo) -> SignalTarget:
        """In work that came from `rmbus submit` and has no steps, the tasks stand for them."""
        if "full" in self._options:
            return "all"
        if "batch" in self._options:
            return "command"
        return "steps" if app.has_steps or notes.SUBMITTED_BY in app.notes else "all"

    async def _reach_step(self, client: Client, apps: list[AppInfo], named: JobId) -> None:
        """As in Slurm, a step that is cancelled gets no grace."""
        label = f"job step id {named}"
        if not (targets := targets_in(apps, [named], self._is_wanted)):
            return self._fail(label, INVALID_ID)
        (target,) = targets
        steps = [
            each
            for each in await listed(client, steps_of=target.app.id, statuses=["waiting", "running"])
            if each.step and each.step.number == int(named.step or 0)
            if target.is_whole or each.step.task in target.tasks
        ]
        if not steps:
            return self._fail(label, INVALID_ID, _NO_STEP_CODE)
        for step in steps if await self._agrees(target) else ():
            self._mention(f"step {named}")
            if self._signal not in (None, "KILL"):
                await self._send(client, Signal(step.id, self._signal, "all"), label)
            elif await self._send(client, Cancel(step.id), label):
                with suppress(RequestFailed):  # It may have ended already.
                    await change(client, Signal(step.id, "KILL", "all"))
        return None

    async def _send(self, client: Client, request: Cancel | Signal, label: str) -> bool:
        try:
            await change(client, request)
        except RequestFailed as error:
            if error.error == "not_authorized":
                complain("scancel", error)
                self._fail(label, DENIED, _DENIED_CODE)
            elif error.reply.about != "target":  # A signal for the steps of a job that has none is no error in Slurm.
                self._fail(label, error)
            return False
        return True

    async def _agrees(self, target: Target) -> bool:
        verb, app = "Cancel" if self._signal in (None, "KILL") else "Signal", target.app
        while "interactive" in self._options:
            print(f"{verb} job_id={target.id} name={app.name} partition={app.class_name} [y/n]? ", end="", flush=True)
            answer = (await asyncio.to_thread(sys.stdin.readline) or "n")[0].lower()
            if answer in "yn":
                return answer == "y"
        return True

    def _mention(self, what: str) -> None:
        if "verbose" in self._options:
            tell("scancel", f"Signal {self._signal} to {what}" if self._signal else f"Terminating {what}")

    def _fail(self, label: str, cause: object, code: int = 1) -> None:
        complain("scancel", f"Kill job error on {label}: {cause}")
        self._code = max(self._code, code)
