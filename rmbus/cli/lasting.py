"""`rmbus service` and `rmbus reserve`: work that lasts until it is stopped."""

from typing import Any

import click

from rmbus.cli.calling import with_client
from rmbus.cli.options import duration, ids_argument, start_time
from rmbus.cli.output import print_json, say
from rmbus.cli.ranks import node_options
from rmbus.cli.scripts import TakesScript
from rmbus.cli.submitting import TAKES_A_COMMAND, program_options, room_options, send
from rmbus.cli.tables import print_table
from rmbus.cli.work import cancel_each, confirm, list_apps, print_apps
from rmbus.client.apps import Apps
from rmbus.client.client import Client
from rmbus.config.times import show_time


@click.group()
def service() -> None:
    """Keep instances of a command running."""


@service.command(cls=TakesScript, context_settings=TAKES_A_COMMAND)
@click.option("-n", "--instances", "tasks", type=click.IntRange(1), help="How many. Default: 1.")
@room_options
@program_options
@with_client
async def start(client: Client, as_json: bool, **options: Any) -> None:
    """Start a service, and print its id. Its instances are spread over nodes, and restarted when they end."""
    reply = await send(Apps(client), options | {"kind": "service"})
    print_json(reply) if as_json else say(reply.id, exactly=True)


@service.command()
@click.argument("app_id", metavar="ID")
@click.argument("instances", type=click.IntRange(0))
@with_client
async def scale(client: Client, app_id: str, instances: int, as_json: bool) -> None:
    """Set the number of instances. The highest-numbered stop first."""
    confirm(await Apps(client).scale(app_id, instances), as_json)


@service.command()
@ids_argument(required=True)
@with_client
async def stop(client: Client, ids: tuple[str, ...], as_json: bool) -> None:
    """Stop services."""
    await cancel_each(client, ids, as_json, only="service")


@service.command("list")
@with_client
async def list_services(client: Client, as_json: bool) -> None:
    """List the services."""
    found = await list_apps(client, None, "service", ended=False, most=100_000)
    if as_json:
        print_json(found)
        return
    print_apps(found)
    if ports := [[app.id, app.name, each.task, each.address] for app in found for each in app.endpoints]:
        say("")
        print_table(["Id", "Name", "Instance", "Address"], ports)


@click.command()
@click.option(
    "-n", "--places", "tasks", type=click.IntRange(1), help="How many places of that size, or nodes. Default: 1."
)
@click.option(
    "--for", "time_limit", metavar="DURATION", callback=duration, help="Release it this long after it starts."
)
@click.option(
    "--start", metavar="TIME", callback=start_time, help='Book it for later, such as "2027-01-05 08:00", 08:00 or +2h.'
)
@node_options
@room_options
@with_client
async def reserve(client: Client, as_json: bool, **options: Any) -> None:
    """Hold room for yourself, and print its id. Use it with `run --reservation`, and release it with `cancel`.

    It holds places, each of which is the room for one task.
    """
    reply = await send(Apps(client), options | {"kind": "reservation"})
    if (start := options["start"]) and not as_json:
        limit = options["time_limit"]
        until = f" until {show_time(start.timestamp() + limit)}" if limit else ""
        say(f"Booked from {show_time(start.timestamp())}{until}.", err=True)
    print_json(reply) if as_json else say(reply.id, exactly=True)
