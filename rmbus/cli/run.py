"""`rmbus run`, `wait` and `logs`."""

import asyncio
import sys
from contextlib import aclosing
from pathlib import PurePath
from typing import Any

import click
from msgspec.structs import asdict

from rmbus.cli.calling import (
    broker_option,
    on_stop_signals,
    plain_errors,
    timeout_option,
    with_client,
)
from rmbus.cli.estimates import full_estimate
from rmbus.cli.options import ids_argument
from rmbus.cli.output import print_json, printable, remark, say, short_ids
from rmbus.cli.scripts import SHELLS, TakesScript
from rmbus.cli.submitting import TAKES_A_COMMAND, job_options, program_options, room_options, send
from rmbus.client.apps import Apps
from rmbus.client.attending import work
from rmbus.client.attending.printer import Printer, StreamError
from rmbus.client.attending.terminal import terminal_size
from rmbus.client.client import Client, RequestFailed
from rmbus.client.output.following import OnChange
from rmbus.messages.apps import AppInfo, Attempt

INTERRUPTED = 130

label_option = click.option("--label-lines", is_flag=True, help="Start each line with the number of its task.")


@click.command(cls=TakesScript, context_settings=TAKES_A_COMMAND)
@room_options
@job_options
@click.option("--stdin", is_flag=True, help="Pass your input on, to each task. Default: its input is empty.")
@click.option("--pty", is_flag=True, help="Give it a terminal, as for a shell. Ctrl-] three times cancels it.")
@label_option
@program_options
@broker_option
@timeout_option
def run(urls: list[str], timeout: int, label_lines: bool, **options: Any) -> None:
    """Run COMMAND on the cluster, show its output, and exit with its code. Ctrl-C cancels it."""
    pty = options.pop("pty")
    if pty and label_lines:
        raise click.UsageError("--label-lines has no meaning for a terminal")
    if not (pty or options["stdin"] or options.get("script") or options.get("items")):
        _warn_of_lone_interpreter(options["command"])
    options |= {"pty": asdict(terminal_size()), "stdin": False} if pty else {"attended": True}

    async def attend() -> int:
        async with Client(urls, timeout=timeout) as client:
            apps, interrupts, printer = (
                Apps(client),
                asyncio.Queue[None](),
                Printer(remark, label_width=int(label_lines)),
            )
            on_stop_signals(lambda: interrupts.put_nowait(None))
            sending = asyncio.create_task(send(apps, options))
            if not await _ends_first(sending, interrupts):
                printer.say("waiting to hear whether the work was taken, so as to cancel it; Ctrl-C again leaves")
                if not await _ends_first(sending, interrupts):
                    return INTERRUPTED
                interrupts.put_nowait(None)
            app_id = sending.result().id
            following = asyncio.create_task(
                work.attach(apps, app_id, printer, _reporter(printer), on_escape=lambda: interrupts.put_nowait(None))
                if pty
                else work.attend(apps, app_id, printer, _reporter(printer), stdin=options["stdin"])
            )
            try:
                if await _ends_first(following, interrupts):
                    return conclude(following.result()) or printer.exit_code
                if pty:  # Give the terminal back at once, as the cluster may be out of reach.
                    following.cancel()
                    await asyncio.wait([following])
                    following = asyncio.create_task(apps.wait(app_id))
                cancelling = asyncio.create_task(work.cancel(apps, app_id))
                if await _ends_first(cancelling, interrupts):
                    cancelling.result()
                    printer.say(f"cancelled {app_id}; Ctrl-C again leaves without waiting for it to stop")
                    await _ends_first(following, interrupts)
                else:
                    printer.say(f"{app_id} may still run; `rmbus cancel {app_id}` stops it")
                await printer.finish_soon()
                return INTERRUPTED
            except (BrokenPipeError, StreamError, RequestFailed):
                await work.cancel(apps, app_id)
                raise
            finally:
                following.cancel()
                await asyncio.gather(following, return_exceptions=True)

    with plain_errors():
        sys.exit(asyncio.run(attend()))


@click.command()
@ids_argument(required=True)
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
                note = f"{short_ids(app.id)}: {counts.running} running, {counts.failed} failed"
                progress.update(
                    bar, description=note, total=counts.total, completed=counts.total - counts.waiting - counts.running
                )
            ended.append(app)
    for app in ended:
        print_json(app) if as_json else say(
            f"{app.id}: {app.status}" if app.task is None else f"{app.id}.{app.task}: {app.status}"
        )
    sys.exit(next(filter(None, [conclude(app) for app in ended]), 0))


@click.command()
@click.argument("app_id", metavar="ID")
@click.option("-f", "--follow", is_flag=True, help="Go on until the work ends.")
@click.option("--task", type=click.IntRange(0), help="Only this task. Default: all.")
@click.option("--attempt", type=click.IntRange(1), help="This attempt. Default: the latest, or with -f each.")
@label_option
@broker_option
@timeout_option
def logs(
    app_id: str, follow: bool, task: int | None, attempt: int | None, label_lines: bool, urls: list[str], timeout: int
) -> None:
    """Print the output of work: its standard output and error go to yours. ID.3 is its task 3."""

    async def print_logs(apps: Apps, printer: Printer) -> None:
        if follow:
            await work.follow(apps, app_id, printer, _reporter(printer), task=task, attempt=attempt)
            return
        async with aclosing(apps.output(app_id, task, attempt=attempt)) as batches:
            await printer.print_all(batches)

    async def until_interrupted() -> int:
        async with Client(urls, timeout=timeout) as client:
            interrupts, printer = asyncio.Queue[None](), Printer(remark, label_width=int(label_lines))
            on_stop_signals(lambda: interrupts.put_nowait(None))
            printing = asyncio.create_task(print_logs(Apps(client), printer))
            if await _ends_first(printing, interrupts):
                printing.result()
                return printer.exit_code
            printing.cancel()
            await asyncio.gather(printing, return_exceptions=True)
            return printer.exit_code if follow else INTERRUPTED

    with plain_errors():
        sys.exit(asyncio.run(until_interrupted()))


def _warn_of_lone_interpreter(command: tuple[str, ...]) -> None:
    if len(command) == 1 and PurePath(command[0]).name in (*SHELLS, "python", "python3", "ipython"):
        say(f"Warning: {command[0]} gets no input, so it ends at once; give it --pty or --stdin", err=True)


def _reporter(printer: Printer) -> OnChange:
    """Says why, whenever nothing of the app runs."""
    told = None

    def note(app: AppInfo, fresh: list[Attempt]) -> None:
        nonlocal told
        if app.status == "waiting" and app.reason and (news := (app.reason.code, bool(app.estimate))) != told:
            start = f" Start: {full_estimate(app.estimate)}" if app.estimate else ""
            printer.say(f"{app.id} is waiting. {app.reason.message}{start}")
            told = news
        for each in fresh:
            if each.attempt > 1 and app.counts.total == 1:
                printer.say(f"attempt {each.attempt} runs on {each.node}")

    return note


def conclude(app: AppInfo) -> int:
    """The exit code. A plain non-zero exit of a single task needs no comment."""
    if app.status == "succeeded":
        return 0
    if app.reason and (app.reason.code != "exited" or app.counts.total > 1 or (app.exit_code or 0) > 128):
        say(f"rmbus: {app.id}: {app.reason.message}", err=True)
    return app.exit_code or 1


async def _ends_first(task: asyncio.Task[Any], interrupts: asyncio.Queue[None]) -> bool:
    interrupt = asyncio.create_task(interrupts.get())
    await asyncio.wait([task, interrupt], return_when=asyncio.FIRST_COMPLETED)
    interrupt.cancel()
    return task.done()
