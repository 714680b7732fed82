"""`rmbus run`, `submit`, `wait` and `logs`."""

import asyncio
import sys
from typing import Any

import click

from rmbus.cli.calling import (
    broker_option,
    on_stop_signals,
    plain_errors,
    run_until_stopped,
    timeout_option,
    with_client,
)
from rmbus.cli.output import print_json, printable, say
from rmbus.cli.relay import Relay, copy_output
from rmbus.cli.submitting import TAKES_A_COMMAND, job_options, program_options, room_options, send
from rmbus.client.apps import Apps
from rmbus.client.client import Client
from rmbus.messages.apps import AppInfo

INTERRUPTED = 130


@click.command(context_settings=TAKES_A_COMMAND)
@room_options
@job_options
@program_options
@broker_option
@timeout_option
def run(urls: list[str], timeout: int, **options: Any) -> None:
    """Run COMMAND on the cluster, show its output, and exit with its code. Ctrl-C cancels it."""

    async def attend() -> int:
        async with Client(urls, timeout=timeout) as client:
            apps, interrupts = Apps(client), asyncio.Queue[None]()
            on_stop_signals(lambda: interrupts.put_nowait(None))
            app_id = (await send(apps, options)).id
            following = asyncio.create_task(follow_to_the_end(apps, app_id))
            try:
                if await _ends_first(following, interrupts):
                    return conclude(following.result())
                await apps.cancel(app_id)
                say(f"rmbus: cancelled {app_id}; Ctrl-C again leaves without waiting for it to stop", err=True)
                await _ends_first(following, interrupts)
                return INTERRUPTED
            except BrokenPipeError:
                await apps.cancel(app_id)
                raise
            finally:
                following.cancel()

    with plain_errors():
        sys.exit(asyncio.run(attend()))


@click.command(context_settings=TAKES_A_COMMAND)
@room_options
@job_options
@program_options
@with_client
async def submit(client: Client, as_json: bool, **options: Any) -> None:
    """Queue COMMAND, and print its id."""
    reply = await send(Apps(client), options)
    print_json(reply) if as_json else say(reply.id)


@click.command()
@click.argument("ids", nargs=-1, required=True)
@with_client
async def wait(client: Client, ids: tuple[str, ...], as_json: bool) -> None:
    """Wait for work to end. The exit code is that of the first that did not succeed."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TextColumn

    ended = []
    columns = TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:], MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as progress:
        for app_id in ids:
            bar = progress.add_task(printable(app_id))
            async for app in Apps(client).watch(app_id, pause=0.2):
                counts = app.counts
                note = f"{app.id}: {counts.running} running, {counts.failed} failed"
                progress.update(bar, description=note, total=counts.total, completed=counts.succeeded + counts.failed)
            ended.append(app)
    for app in ended:
        print_json(app) if as_json else say(f"{app.id}: {app.status}")
    sys.exit(next(filter(None, [conclude(app) for app in ended]), 0))


@click.command()
@click.argument("app_id", metavar="ID")
@click.option("-f", "--follow", is_flag=True, help="Go on until the work ends.")
@click.option("--task", type=click.IntRange(0), help="Only this task. Default: all that `rmbus show --json` lists.")
@click.option("--attempt", type=click.IntRange(1), help="This attempt. Default: the latest, or with -f each.")
@broker_option
@timeout_option
def logs(app_id: str, follow: bool, task: int | None, attempt: int | None, urls: list[str], timeout: int) -> None:
    """Print the output of work: its standard output and error go to yours."""

    async def print_logs() -> None:
        async with Client(urls, timeout=timeout) as client:
            apps = Apps(client)
            if follow and attempt is None:
                await follow_to_the_end(apps, app_id, task)
                return
            started = (
                [task] if task is not None else dict.fromkeys(each.task for each in (await apps.show(app_id)).tasks)
            )
            for index in started or [0]:
                await copy_output(apps, app_id, index, attempt, follow=follow, by_line=False)

    run_until_stopped(print_logs())


async def follow_to_the_end(apps: Apps, app_id: str, only_task: int | None = None) -> AppInfo:
    """Pass on the app's output, and say why whenever nothing of it runs."""
    code, requeued = None, set()
    try:
        async with asyncio.TaskGroup() as group:
            relay = Relay(apps, group, only_task)
            async for app in apps.watch(app_id, tasks=True):
                relay.follow(app)
                if app.status == "waiting" and app.reason and app.reason.code != code:
                    say(f"rmbus: {app.id} is waiting. {app.reason.message}", err=True)
                    code = app.reason.code
                for task in app.tasks:
                    if task.attempt > 1 and app.counts.total == 1 and task.attempt not in requeued:
                        requeued.add(task.attempt)
                        say(f"rmbus: attempt {task.attempt} runs on {task.node}", err=True)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return app


def conclude(app: AppInfo) -> int:
    """The exit code. A plain non-zero exit of a single task needs no comment."""
    if app.status == "succeeded":
        return 0
    if app.reason and (app.reason.code != "exited" or app.counts.total > 1 or (app.exit_code or 0) > 128):
        say(f"rmbus: {app.id}: {app.reason.message}", err=True)
    return app.exit_code or 1


async def _ends_first(following: asyncio.Task[AppInfo], interrupts: asyncio.Queue[None]) -> bool:
    interrupt = asyncio.create_task(interrupts.get())
    await asyncio.wait([following, interrupt], return_when=asyncio.FIRST_COMPLETED)
    interrupt.cancel()
    return following.done()
