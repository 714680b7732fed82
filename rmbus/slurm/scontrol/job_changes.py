"""`scontrol hold`, `release`, `requeue` and `top`, and what they share with `update`."""

from collections.abc import Awaitable, Callable
from functools import partial

from rmbus.client.client import Client, RequestFailed
from rmbus.messages.apps import Amend, Rerun
from rmbus.messages.queued import Hold, Release, Requeue
from rmbus.slurm.errors import complain, say
from rmbus.slurm.scontrol.words import Command
from rmbus.slurm.syntax.ids import JobId, split_ids
from rmbus.slurm.views.finding import find_apps, find_jobs
from rmbus.slurm.views.jobs import Job
from rmbus.slurm.views.targets import DENIED, INVALID_ID, Target, change, outlast_own_job, targets_in

FINISHED = "Job has already finished"
NOT_PENDING = "Job is no longer pending execution"
DISABLED = "Requested operation is presently disabled"

_CAUSE_OF_FIELD = {"class": "Invalid partition name specified", "dependencies": "Job dependency problem"}


class Declined(Exception):
    """One job can't be changed. `cause` is in Slurm's words, and `detail` in rmbus's."""

    def __init__(self, cause: str, detail: object = "") -> None:
        super().__init__(cause)
        self.detail = detail


async def for_each(command: Command, ids: list[str], act: Callable[[str], Awaitable[None]]) -> int:
    """It goes on after a job that fails."""
    code = 0
    for text in ids:
        try:
            try:
                await act(text)
            except RequestFailed as error:
                raise _declined(error) from None
        except Declined as cause:
            code = 1
            if command.options.last_of("quiet", "verbose") != "quiet":
                if cause.detail:
                    complain("scontrol", cause.detail)
                say(f"{cause} for job {text}")
    return code


def _declined(error: RequestFailed) -> Declined:
    other = {"not_authorized": DENIED, "conflict": DISABLED}.get(error.error or "", "Invalid argument")
    return Declined(_CAUSE_OF_FIELD.get(error.reply.about or "", other), error)


def ids_in(words: list[str]) -> list[str]:
    """From lists of ids, which may follow `JobId=`, and from `Name=NAME`, which stays as it is."""
    found = []
    for word in words:
        key, equals, value = word.partition("=")
        found += [word] if _is_name(word) else split_ids(value if equals and key.lower() in ("job", "jobid") else word)
    return found


def _is_name(word: str) -> bool:
    return word.lower().startswith(("name=", "jobname="))


def parse_id(text: str) -> JobId:
    try:
        if not (named := JobId.parse(text)).step:
            return named
    except ValueError:
        pass
    raise Declined(INVALID_ID)


async def live_targets(client: Client, text: str) -> list[Target]:
    """A name stands for all of one's own jobs that have it, which may be none."""
    if _is_name(text):
        return targets_in(
            await find_apps(client, ended=False, names=[text.partition("=")[2]], user=await client.user()), []
        )
    ids = [parse_id(text)]
    if targets := targets_in(await find_apps(client, ids, ended=False), ids):
        return targets
    raise Declined(FINISHED if await find_jobs(client, ids, ended=True) else INVALID_ID)


def require_all_that_wait(target: Target, verb: str) -> None:
    if not target.has_all_that_wait:
        raise Declined(
            DISABLED, f"rmbus {verb} all of an array's waiting tasks together; name job {target.jobs[0].array_number}"
        )


async def hold(client: Client, command: Command, *, for_owner: bool = False) -> int:
    async def act(text: str) -> None:
        for target in await live_targets(client, text):
            require_all_that_wait(target, "holds")
            if for_owner and target.app.user != await client.user():
                raise Declined(DISABLED, "only an admin can lift an admin's hold in rmbus; use `scontrol hold`")
            await change(client, Hold(target.app.id))

    return await for_each(command, ids_in(command.required()), act)


hold_for_owner = partial(hold, for_owner=True)


async def release(client: Client, command: Command) -> int:
    async def act(text: str) -> None:
        for target in await live_targets(client, text):
            if target.app.held_by:
                require_all_that_wait(target, "releases")
                await change(client, Release(target.app.id))

    return await for_each(command, ids_in(command.required()), act)


async def requeue(client: Client, command: Command, *, held: bool = False) -> int:
    """What runs is stopped first. What has failed runs again, unless the first word is `Incomplete`."""
    words = command.required()
    only_live = words[0].lower() == "incomplete"

    async def act(text: str) -> None:
        ids = [parse_id(text)]
        targets = [each for each in targets_in(await find_apps(client, ids, ended=False), ids) if each.running]
        for target in targets:
            await _requeue_running(client, target, held=held)
        if not targets:
            await _requeue_others(client, await find_jobs(client, ids, ended=True), held=held, only_live=only_live)

    outlast_own_job()
    return await for_each(command, ids_in(command._replace(words=words[only_live:]).required()), act)


requeue_and_hold = partial(requeue, held=True)


async def _requeue_running(client: Client, target: Target, *, held: bool) -> None:
    if held:
        require_all_that_wait(target, "holds")
    app_id = target.app.id
    for each in [app_id] if target.is_whole else [f"{app_id}.{job.task}" for job in target.running]:
        await change(client, Requeue(each, held))


async def _requeue_others(client: Client, jobs: list[Job], *, held: bool, only_live: bool) -> None:
    if not jobs:
        raise Declined(INVALID_ID)
    if not (ended := [job for job in jobs if job.ended]):
        raise Declined("Job is pending execution")
    if only_live:
        raise Declined(FINISHED)
    if held:
        raise Declined(FINISHED, "rmbus can't hold a job that has ended; requeue it, and then hold it")
    app = ended[0].app
    await change(client, Rerun(app.id, str(Target(app, ended, is_whole=False).tasks) if app.indexes else None))


async def put_first(client: Client, command: Command) -> int:
    """Before the owner's other work in its class. The first job of a list ends up first."""

    async def act(text: str) -> None:
        for target in await live_targets(client, text):
            app = target.app
            if not target.waiting:
                raise Declined(NOT_PENDING)
            require_all_that_wait(target, "orders")
            rivals = await find_apps(client, ended=False, user=app.user, classes=[app.class_name])
            await change(client, Amend(app.id, priority=max((each.priority for each in rivals), default=0) + 1))

    return await for_each(command, ids_in(command.required())[::-1], act)
