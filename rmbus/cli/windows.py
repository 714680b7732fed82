"""`rmbus window`: closing nodes for maintenance."""

from datetime import datetime

import click

from rmbus.cli.calling import with_client
from rmbus.cli.options import duration, start_time
from rmbus.cli.output import print_json, say
from rmbus.cli.tables import print_table
from rmbus.client.client import Client
from rmbus.config.ranges import some_of
from rmbus.config.times import show_time


@click.group()
def window() -> None:
    """Close nodes for maintenance at a set time. They come back by themselves."""


@window.command()
@click.argument("nodes", nargs=-1, required=True)
@click.option(
    "--start", metavar="TIME", required=True, callback=start_time, help='Such as "2027-01-05 08:00", 08:00, +2h or now.'
)
@click.option("--for", "seconds", metavar="DURATION", required=True, callback=duration, help="Such as 4h.")
@click.option("--reason", default="", help="Shown beside the nodes.")
@with_client
async def add(
    client: Client, nodes: tuple[str, ...], start: datetime, seconds: float, reason: str, as_json: bool
) -> None:
    """Close NODES, which may be ranges. Until then, work starts there only if its time limit ends it in time."""
    if seconds < 1:
        raise click.BadParameter("it must be at least 1s", param_hint="'--for'")
    reply = await client.add_window(nodes, start, seconds, reason)
    if as_json:
        print_json(reply)
        return
    added = reply.window
    say(f"Window {added.id} closes {some_of(added.nodes)} from {_shown(added.start)} until {_shown(added.end)}.")
    if not added.open:
        say("From now on, work starts there only if its time limit ends it in time, or it is preemptable.")
    for work in reply.affected:
        say(f"Warning: {work.owner}/{work.id}: {work.effect}.", err=True)
    if not reply.affected:
        say("No running work is in its way, apart from any that is preemptable.")
    elif not added.open:
        say(f"To let that work finish, run `rmbus window cancel {added.id}` and choose a later start.", err=True)


@window.command("list")
@with_client
async def list_windows(client: Client, as_json: bool) -> None:
    """List the windows that are open or to come."""
    windows = await client.windows()
    if as_json:
        print_json(windows)
        return
    rows = [
        (w.id, "open" if w.open else "planned", _brief(w.start), _brief(w.end), some_of(w.nodes), w.by, w.reason)
        for w in windows
    ]
    print_table(["Window", "Status", "From", "Until", "Nodes", "By", "Reason"], rows, minor=["Reason", "By"])


@window.command()
@click.argument("window_id", metavar="ID")
@with_client
async def cancel(client: Client, window_id: str, as_json: bool) -> None:
    """Cancel a window. If it is open, its nodes come back now."""
    reply = await client.cancel_window(window_id)
    print_json(reply) if as_json else say(reply.message)


def _shown(time: datetime) -> str:
    return show_time(time.timestamp())


def _brief(time: datetime) -> str:
    return f"{time.astimezone():%F %T}"
