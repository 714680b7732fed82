"""Commands that show and change submitted work."""

import shlex
import sys
from collections.abc import Awaitable, Callable, Iterable
from contextlib import aclosing
from datetime import UTC, datetime
from typing import Any

import click

from rmbus.cli.arrays import index_list, print_failures, shortened
from rmbus.cli.calling import REFUSED, with_client
from rmbus.cli.dependencies import brief_reason, waiting_facts
from rmbus.cli.estimates import brief_estimate, full_estimate
from rmbus.cli.flags import in_terms_of_options, with_flags
from rmbus.cli.options import ids_argument
from rmbus.cli.output import print_json, say
from rmbus.cli.ranks import facts_about_ranks, print_steps
from rmbus.cli.selection import cancel_selection, selection_options
from rmbus.cli.tables import print_table
from rmbus.client.apps import Apps
from rmbus.client.client import Client, RequestFailed
from rmbus.config.units import show_amounts, show_duration, show_size
from rmbus.messages.apps import AppInfo, AvoidedNode, TaskInfo
from rmbus.messages.fields import WorkKind
from rmbus.messages.replies import Reply

_HEADINGS = ["Id", "Name", "User", "Kind", "Class", "Status", "Tasks", "Time", "Reason", "Starts"]
_USERS_OWN = ("Item", "Command", "Folder", "Output", "Errors", "Tags", "Notes")
_TASKS_SHOWN = 20


async def list_apps(
    client: Client, user: str | None, kind: WorkKind | None, *, ended: bool, most: int, **selection: Any
) -> list[AppInfo]:
    found: list[AppInfo] = []
    selection["statuses"] = selection.get("statuses") or (() if ended else ("waiting", "running"))
    async with aclosing(Apps(client).find(user=user, kind=kind, **selection)) as apps:
        async for app in apps:
            found.append(app)
            if len(found) == most:
                break
    return found[::-1]


def print_apps(apps: Iterable[AppInfo]) -> None:
    print_table(_HEADINGS, map(_app_row, apps), minor=["Class", "Starts", "Kind", "Reason", "Tasks"])


def _app_row(app: AppInfo) -> list[object]:
    time = _elapsed(app.started, app.ended) if app.started else ""
    return [
        app.id,
        app.name,
        app.user,
        app.kind,
        app.class_name,
        app.status,
        _counts(app),
        time,
        brief_reason(app),
        brief_estimate(app.estimate),
    ]


@click.command()
@ids_argument()
@click.option("-a", "--all", "ended", is_flag=True, help="Include work that has ended.")
@selection_options
@click.option("--limit", type=click.IntRange(1), default=1000, show_default=True, help="List only the newest.")
@with_client
async def ps(client: Client, ended: bool, limit: int, as_json: bool, **selection: Any) -> None:
    """List jobs, services and reservations, or those with these IDS."""
    try:
        found = await list_apps(client, None, None, ended=ended or bool(selection["ids"]), most=limit, **selection)
    except ValueError as error:
        raise in_terms_of_options(str(error)) from None
    print_json(found) if as_json else print_apps(found)
    if any(selection.values()) and not (found or as_json):
        say("Nothing matches. -a adds work that has just ended, and `rmbus history` has all that has.", err=True)


@click.command()
@click.argument("app_id", metavar="ID")
@click.option("--task", type=click.IntRange(0), help="Only this task, as does the id ID.TASK.")
@click.option("--script", is_flag=True, help="Print the script that it was submitted with, and nothing else.")
@with_client
async def show(client: Client, app_id: str, task: int | None, script: bool, as_json: bool) -> None:
    """Show one piece of work, its running, failed and latest tasks, and its failures by cause."""
    if script:
        text = await Apps(client).script(app_id)
        print_json({"script": text}) if as_json else click.echo(text, nl=False, color=True)
        return
    app = await Apps(client).show(app_id, task)
    if as_json:
        print_json(app)
        return
    times = {"Submitted": app.submitted, "Started": app.started, "Ended": app.ended, "Expires": app.expires}
    facts = {
        "Id": f"{app.id} ({app.kind} {app.name})",
        "Task": app.task is not None and f"{app.task}{f', with the id {app.task_number}' if app.task_number else ''}",
        "Item": app.item,
        "User": f"{app.user}, in class {app.class_name}",
        "Status": f"{app.status} ({_counts(app)})" if _counts(app) else app.status,
        "Tasks": shortened(app.indexes),
        "Waiting": shortened(app.waiting_tasks),
        "Cancelled": shortened(app.cancelled_tasks),
        "Reason": app.reason and app.reason.message,
        **waiting_facts(app),
        "Starts": app.estimate and full_estimate(app.estimate),
        "Command": app.command and shlex.join(app.command),
        "Folder": app.folder,
        "Output": app.output,
        "Errors": app.error if app.error != app.output else None,
        "Size": show_amounts(app.resources) if any(app.resources.values()) else "a whole place",
        "Holds": app.held and show_amounts(app.held),
        "Time limit": app.time_limit and show_duration(app.time_limit),
        "Only on": ", ".join([*app.allowed_nodes, *map("=".join, app.labels.items())]),
        "Not on": ", ".join(app.blacklist),
        "Inside": app.reservation,
        "Parent": app.parent,
        "Nodes": ", ".join(app.nodes),
        **facts_about_ranks(app),
        "Avoids": "; ".join(map(_avoided_node, app.avoided)),
        "Tags": ", ".join(app.tags),
        "Notes": ", ".join(map("=".join, app.notes.items())),
        "Rule": app.rule,
        **{name: time and f"{time.astimezone():%F %T}" for name, time in times.items()},
        "Exit code": None if app.exit_code is None else str(app.exit_code),
        "Peak memory": app.peak_memory_mb and show_size(app.peak_memory_mb),
    }
    for name, value in facts.items():
        if value:
            say(f"{name + ':':13}{value}", exactly=name in _USERS_OWN)
    if app.tasks:
        notable = sorted(app.tasks, key=lambda task: task.exit_code == 0)[:_TASKS_SHOWN]
        say("")
        print_table(
            ["Task", "Attempt", "Node", "Time", "Exit", "Peak memory", "Cause"],
            map(_task_row, notable),
            minor=["Cause"],
        )
        if len(app.tasks) > _TASKS_SHOWN:
            say(f"--json lists {len(app.tasks) - _TASKS_SHOWN} more.")
    await print_steps(Apps(client), app)
    await print_failures(Apps(client), app)


@click.command()
@ids_argument()
@click.option("--task", "tasks", metavar="LIST", callback=index_list, help="Only these tasks. ID.3 names one.")
@selection_options
@click.option("-y", "--yes", is_flag=True, help="Don't ask before cancelling by selection.")
@with_client
async def cancel(
    client: Client, ids: tuple[str, ...], tasks: str | None, yes: bool, as_json: bool, **selection: Any
) -> None:
    """Cancel jobs or some of their tasks, stop services, or release reservations: by id, or all that are selected."""
    is_selected = any(selection.values())
    if not (ids or is_selected):
        raise click.UsageError("Give IDS, or select work with an option such as --name.")
    if is_selected and (tasks or any("." in each for each in ids)):
        raise click.UsageError("A selection takes whole jobs, so it can't be used with single tasks.")
    if is_selected:
        asks_first = sys.stdin.isatty() and not yes
        await cancel_selection(Apps(client), selection | {"ids": ids}, asks_first=asks_first, as_json=as_json)
    else:
        await cancel_each(client, ids, as_json, tasks=tasks)


async def cancel_each(
    client: Client, ids: tuple[str, ...], as_json: bool, only: WorkKind | None = None, tasks: str | None = None
) -> None:
    apps = Apps(client)

    async def cancel_one(app_id: str) -> str:
        if only and (app := await apps.show(app_id)).kind != only:
            message = f"{app.id} is a {app.kind}, not a {only}; `rmbus cancel` ends any work"
            raise RequestFailed(Reply(ok=False, message=message, error="conflict"))
        return await apps.cancel(app_id, tasks)

    await change_each(cancel_one, ids, as_json)


async def change_each(change: Callable[[str], Awaitable[str]], ids: Iterable[str], as_json: bool) -> None:
    """An id that is refused does not spare those after it."""
    refused = False
    for app_id in ids:
        try:
            confirm(await change(app_id), as_json)
        except RequestFailed as error:
            refused = True
            if as_json:
                print_json(error.reply)
            say(f"Error: {with_flags(error)} ({error.error})", err=True)
    if refused:
        sys.exit(REFUSED)


@click.command()
@click.argument("app_id", metavar="ID")
@click.argument("class_name", metavar="CLASS")
@with_client
async def move(client: Client, app_id: str, class_name: str, as_json: bool) -> None:
    """Put work into another class."""
    confirm(await Apps(client).move(app_id, class_name), as_json)


def confirm(message: str, as_json: bool) -> None:
    print_json(Reply(ok=True, message=message)) if as_json else say(message)


def _counts(app: AppInfo) -> str:
    counts = app.counts
    active = "held" if app.kind == "reservation" else "running"
    named = {active: counts.running, "waiting": counts.waiting, "done": counts.succeeded, "failed": counts.failed}
    named["cancelled"] = counts.cancelled
    return ", ".join(f"{count} {name}" for name, count in named.items() if count)


def _avoided_node(avoided: AvoidedNode) -> str:
    until = f"{avoided.until.astimezone():%F %T}"
    return f"{avoided.node}, where {avoided.failures} of its tasks failed in a row, until {until}"


def _elapsed(start: datetime, end: datetime | None) -> str:
    return show_duration(max(round(((end or datetime.now(UTC)) - start).total_seconds()), 0), roughly=True)


def _task_row(task: TaskInfo) -> list[object]:
    code, peak = (
        "" if task.exit_code is None else task.exit_code,
        show_size(task.peak_memory_mb) if task.peak_memory_mb else "",
    )
    return [
        task.task,
        task.attempt,
        task.node,
        _elapsed(task.started, task.ended),
        code,
        peak,
        task.message or {None: "running", "exited": ""}.get(task.cause, task.cause),
    ]
