"""`rmbus submit`. Scripts call it in loops, so it loads nothing that only `run` needs."""

from typing import Any

import click

from rmbus.cli.calling import with_client
from rmbus.cli.output import print_json, say
from rmbus.cli.scripts import TakesScript
from rmbus.cli.submitting import TAKES_A_COMMAND, job_options, program_options, room_options, send
from rmbus.client.apps import Apps
from rmbus.client.client import Client


@click.command(cls=TakesScript, context_settings=TAKES_A_COMMAND)
@room_options
@job_options
@program_options
@with_client
async def submit(client: Client, as_json: bool, **options: Any) -> None:
    """Queue COMMAND, and print its id."""
    reply = await send(Apps(client), options)
    print_json(reply) if as_json else say(reply.id, exactly=True)
