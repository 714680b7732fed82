"""`rmbus hold`, `release`, `requeue` and `update`."""

import os
from functools import partial
from typing import Any

import click

from rmbus.cli.calling import with_client
from rmbus.cli.dependencies import fold_waiting, waiting_options
from rmbus.cli.flags import in_terms_of_options
from rmbus.cli.options import amounts, duration, ids_argument, pairs, size
from rmbus.cli.work import change_each, confirm
from rmbus.client.apps import Apps
from rmbus.client.client import Client


@click.command()
@ids_argument(required=True)
@with_client
async def hold(client: Client, ids: tuple[str, ...], as_json: bool) -> None:
    """Keep work from starting until it is released. Tasks that run go on."""
    await change_each(Apps(client).hold, ids, as_json)


@click.command()
@ids_argument(required=True)
@with_client
async def release(client: Client, ids: tuple[str, ...], as_json: bool) -> None:
    """Let held work start."""
    await change_each(Apps(client).release, ids, as_json)


@click.command()
@ids_argument()
@click.option("--hold", is_flag=True, help="Hold it too, so that it starts only when it is released.")
@with_client
async def requeue(client: Client, ids: tuple[str, ...], hold: bool, as_json: bool) -> None:
    """Stop running jobs, or tasks (ID.TASK), and queue them again. Inside a task, no id means that task."""
    await change_each(partial(Apps(client).requeue, hold=hold), ids or [_own_task()], as_json)


@click.command()
@click.argument("app_id", metavar="ID")
@click.option(
    "--memory", "memory_mb", metavar="SIZE", callback=size, help="Memory for each task that has yet to start."
)
@click.option("--cpu", type=click.FloatRange(0), help="Cores for each such task.")
@click.option("--gpu", type=click.IntRange(0), help="GPUs for each such task.")
@click.option("--resources", metavar="NAME=N,...", callback=amounts, help="Other counted resources for each such task.")
@click.option(
    "--time-limit",
    metavar="DURATION",
    callback=duration,
    help="Each task's time limit. While any runs, only an admin may raise it.",
)
@click.option("--parallel", type=click.IntRange(0), help="The most tasks at once. 0 means any number.")
@click.option("--priority", type=int, help="Among your own work in a class, larger goes first.")
@click.option("--name", help="Its new name.")
@click.option("--exclude", "blacklist", metavar="NODES", multiple=True, help="The nodes to stay off. '' means none.")
@click.option(
    "--note", "notes", metavar="KEY=VALUE", multiple=True, callback=pairs, help="Set this note. KEY= removes it."
)
@click.option("--requeue/--no-requeue", default=None, help="Whether a task that is interrupted runs again.")
@waiting_options
@click.option("--no-dependencies", is_flag=True, help="Wait for no other work.")
@with_client
async def update(client: Client, app_id: str, no_dependencies: bool, as_json: bool, **options: Any) -> None:
    """Change work that has been submitted. Any option about dependencies replaces all of them."""
    fold_waiting(options)
    if no_dependencies and options.keys() & {"after", "one_at_a_time"}:
        raise click.UsageError("--no-dependencies can't be used with new ones.")
    sizes = {name: options.pop(name) for name in ("memory_mb", "cpu", "gpu")}
    resources = options["resources"] | {name: amount for name, amount in sizes.items() if amount is not None}
    options["notes"] = options["notes"] or None
    excluded = list(filter(None, options["blacklist"])) if options["blacklist"] else None
    options |= {"resources": resources or None, "blacklist": excluded} | ({"after": []} if no_dependencies else {})
    if not (fields := {name: value for name, value in options.items() if value is not None}):
        raise click.UsageError("Say what to change, such as --time-limit 4h.")
    try:
        confirm(await Apps(client).update(app_id, **fields), as_json)
    except ValueError as error:
        raise in_terms_of_options(str(error)) from None


def _own_task() -> str:
    """The ranks of a gang run again only together."""
    if not (app_id := os.environ.get("RMBUS_APP")):
        raise click.UsageError("Give the id of a job, or of a task as ID.TASK.")
    return app_id if "RMBUS_RANK" in os.environ else f"{app_id}.{os.environ.get('RMBUS_TASK', 0)}"
