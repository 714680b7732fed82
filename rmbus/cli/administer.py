"""Commands that change the cluster. Only admins may give them."""

import time
from contextlib import suppress
from pathlib import Path

import click

from rmbus.cli.calling import Failure, with_client
from rmbus.cli.config import existing_file, load_config
from rmbus.cli.output import print_json, say
from rmbus.cli.tables import print_table
from rmbus.client.client import Client
from rmbus.config.ranges import some_of
from rmbus.config.times import parse_time
from rmbus.config.units import AmbiguousDuration, parse_duration
from rmbus.messages.apps import APPS_OWNER
from rmbus.messages.fields import moment
from rmbus.messages.replies import Reply

_DRAIN_FOR = "7d"


def _deadline(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    """A time such as "tomorrow 08:00" is in this machine's zone, so it is read here. The master judges the rest."""
    if text is None:
        return None
    try:
        parse_duration(text)
    except AmbiguousDuration:
        pass  # "01:30" could be a time of day too.
    except ValueError:
        with suppress(ValueError):
            return moment(parse_time(text, time.time())).isoformat()
    return text


@click.group()
def vary() -> None:
    """Take nodes out of use, or put them back."""


@vary.command()
@click.argument("nodes", nargs=-1, required=True)
@click.option("--reason", default="", help="Shown beside the node.")
@click.option("--drain", is_flag=True, help="Let work finish, and evict what is left at the deadline.")
@click.option(
    "--deadline",
    metavar="DURATION|TIME",
    callback=_deadline,
    help=f'When a drain ends, such as 4h or "tomorrow 08:00". Default: {_DRAIN_FOR}.',
)
@click.option("--now", is_flag=True, help="Evict all work at once. Submitted tasks are requeued.")
@with_client
async def off(
    client: Client, nodes: tuple[str, ...], reason: str, drain: bool, deadline: str | None, now: bool, as_json: bool
) -> None:
    """Give NODES no more work, and evict what is preemptable. NODES may be ranges, such as n[01-16]."""
    if now and (drain or deadline):
        raise click.UsageError("Give --now or a drain, not both.")
    deadline = "0s" if now else deadline or (_DRAIN_FOR if drain else None)
    if deadline is None:
        busy = [node.name for node in await client.nodes(nodes) if any(a.owner == APPS_OWNER for a in node.allocations)]
        if busy:
            raise Failure(
                f"Submitted work runs on {some_of(busy, 1)}. Add --drain to let it finish, or --now to evict it."
            )
    _conclude(await client.vary_off(nodes, reason, deadline), as_json)


@vary.command()
@click.argument("nodes", nargs=-1, required=True)
@with_client
async def on(client: Client, nodes: tuple[str, ...], as_json: bool) -> None:
    """Put NODES back into use."""
    _conclude(await client.vary_on(nodes), as_json)


@click.command()
@click.argument("file", type=existing_file, required=False)
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@with_client
async def reconfigure(client: Client, file: Path | None, dry_run: bool, as_json: bool) -> None:
    """Replace the configuration with FILE, or else with the master's own file."""
    reply = await client.reconfigure(load_config(file).text if file else None, dry_run=dry_run)
    if not as_json:
        for change in reply.changes:
            say(change)
        if reply.affected:
            print_table(["Work", "Effect"], [(f"{work.owner}/{work.id}", work.effect) for work in reply.affected])
    _conclude(reply, as_json)


@click.command("remove-node")
@click.argument("nodes", nargs=-1, required=True)
@with_client
async def remove_node(client: Client, nodes: tuple[str, ...], as_json: bool) -> None:
    """Forget lost NODES, and requeue their tasks now. Make sure that the machines are off, or tasks may run twice."""
    _conclude(await client.remove_nodes(nodes), as_json)


@click.command("drop-orchestrator")
@click.argument("name")
@with_client
async def drop_orchestrator(client: Client, name: str, as_json: bool) -> None:
    """Free all of an orchestrator's work, and its name."""
    _conclude(await client.drop_orchestrator(name), as_json)


@click.command("reset-usage")
@click.argument("user")
@click.option("--class", "class_name", help="Only in this class. Default: in all.")
@with_client
async def reset_usage(client: Client, user: str, class_name: str | None, as_json: bool) -> None:
    """Forget what USER has held lately, so that their jobs are ordered like a newcomer's. The history is kept."""
    _conclude(await client.reset_usage(user, class_name), as_json)


@click.command("switch-head")
@click.argument("to", required=False)
@with_client
async def switch_head(client: Client, to: str | None, as_json: bool) -> None:
    """Make the backup TO the master, or else the backup that is least behind."""
    _conclude(await client.switch_head(to), as_json)


def _conclude(reply: Reply, as_json: bool) -> None:
    if as_json:
        print_json(reply)
    elif reply.ok:
        say(reply.message)
    if not reply.ok:
        raise Failure(reply.message)
