"""Arrays: their options, `rmbus rerun`, and what `rmbus show` says of their failures."""

import asyncio
import signal
from contextlib import suppress

import click

from rmbus.cli.calling import with_client
from rmbus.cli.flags import in_terms_of_options
from rmbus.cli.options import duration, option_group, size
from rmbus.cli.output import print_json, printable, say
from rmbus.client.apps import Apps
from rmbus.client.client import Client, RequestFailed
from rmbus.client.inputs import read_items
from rmbus.config.units import show_duration
from rmbus.failover import Unavailable
from rmbus.messages.apps import MAX_LIFETIME, AppInfo, FailureGroup
from rmbus.messages.indexes import Indexes
from rmbus.messages.scripts import ITEM_MARK, takes_item

_GROUPS_SHOWN = 5
_PATIENCE = 3  # Seconds that `show` waits for error output.
_LONGEST_LIST = 60
_LONGEST_LINE = 200
_CAUSES = {
    "memory": "ran out of memory",
    "time_limit": "reached the time limit",
    "unstartable": "could not start",
    "node_lost": "lost their node",
}
_REMEDIES = {"memory": " --memory SIZE", "time_limit": " --time-limit DURATION"}


def index_list(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    try:
        return None if text is None else str(Indexes.parse(text))
    except ValueError as error:
        raise click.BadParameter(str(error).replace("`indexes`", "it").replace("`parallel`", "--parallel")) from None


def _items(_context: click.Context, _option: click.Parameter, name: str | None) -> list[str] | None:
    if name is None:
        return None
    try:
        with click.open_file(name, "rb") as file:
            return read_items(file)  # type: ignore[arg-type]
    except (OSError, ValueError) as error:
        raise click.BadParameter(printable(f"{name}: {getattr(error, 'strerror', error)}")) from None


array_options = option_group(
    click.option(
        "--array", "indexes", metavar="LIST", callback=index_list, help="Run these tasks, such as 1-99:2,200."
    ),
    click.option(
        "--each",
        "items",
        metavar="FILE",
        callback=_items,
        help="Run a task for each line: it replaces {}, or else is the last argument.",
    ),
    click.option("--numbered", is_flag=True, help="Give each task an id of its own, in $RMBUS_TASK_NUMBER."),
)


def warn_of_idle_marks(command: list[str]) -> None:
    if any(ITEM_MARK in each for each in command) and not any(map(takes_item, command)):
        say('Warning: {} stays as it is in an argument with spaces; write "$RMBUS_ITEM" there', err=True)


@click.command()
@click.argument("app_id", metavar="ID")
@click.option(
    "--task",
    "tasks",
    metavar="LIST",
    callback=index_list,
    help="Only these tasks, which must have failed or been cancelled.",
)
@click.option("--memory", metavar="SIZE", callback=size, help="For each task from now on.")
@click.option("--time-limit", metavar="DURATION", callback=duration, help="For each task from now on.")
@with_client
async def rerun(
    client: Client, app_id: str, tasks: str | None, memory: int | None, time_limit: float | None, as_json: bool
) -> None:
    """Run a job's failed tasks again, revive the jobs that their failure cancelled, and print the id to wait for."""
    if time_limit is not None and not 0 < time_limit <= MAX_LIFETIME:
        raise click.BadParameter(
            f"it must be above 0 and at most {show_duration(MAX_LIFETIME, roughly=True)}", param_hint="'--time-limit'"
        )
    if memory == 0:
        raise click.BadParameter("no task can run without memory", param_hint="'--memory'")
    try:
        resources = {} if memory is None else {"memory_mb": memory}
        reply = await Apps(client).rerun(app_id, tasks, resources=resources, time_limit=time_limit)
    except ValueError as error:
        raise in_terms_of_options(str(error)) from None
    if as_json:
        print_json(reply)
    else:
        say(reply.message, err=True)
        say(reply.id, exactly=True)


def shortened(tasks: str | None) -> str | None:
    if tasks is None or len(tasks) <= _LONGEST_LIST:
        return tasks
    return tasks[:_LONGEST_LIST].rpartition(",")[0] + ",…"


async def print_failures(apps: Apps, app: AppInfo) -> None:
    """Only those who are shown the command may read the output, so for others nothing is fetched."""
    groups = app.failures[:_GROUPS_SHOWN]
    endings = await asyncio.gather(*(_last_lines(apps, app, each) for each in groups if app.command))
    for number, group in enumerate(groups):
        say("")
        cause = _CAUSES.get(group.cause, f"failed ({group.cause})")
        what = cause if group.exit_code is None else _exit_in_words(group.exit_code)
        say(f"{group.count} {'task' if group.count == 1 else 'tasks'} {what}: {shortened(group.tasks)}")
        if endings and endings[number]:
            say(f"  The error output of task {group.task} ends:")
            for line in endings[number]:
                say(f"    {line.expandtabs(4)[:_LONGEST_LINE]}", exactly=True)
    if others := app.failures[_GROUPS_SHOWN:]:
        say(f"--json lists {len(others)} more causes.")
    if groups and app.command and app.kind == "job" and not app.step:
        flags = "".join(_REMEDIES.get(each.cause, "") for each in groups)
        name = app.id + ("" if app.task is None else f".{app.task}")
        say("")
        say(f"To try again: rmbus rerun {name}{flags}")


def _exit_in_words(code: int) -> str:
    """Shells, and rmbus, report a signal as 128 and its number."""
    meaning = signal.strsignal(code - 128) if 0 < code - 128 <= signal.SIGSYS else None
    return f"exited with {code} ({meaning})" if meaning else f"exited with {code}"


async def _last_lines(apps: Apps, app: AppInfo, group: FailureGroup) -> list[str]:
    """A node that has gone must not keep `show` from saying the rest."""
    with suppress(TimeoutError, Unavailable, RequestFailed):
        async with asyncio.timeout(_PATIENCE):
            is_merged = app.output and app.error == app.output  # One file for both counts as the standard output.
            return await apps.last_lines(app.id, group.task, group.attempt, stream="stdout" if is_merged else "stderr")
    return []
