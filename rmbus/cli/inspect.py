"""Commands that show the cluster."""

import asyncio
from collections import Counter
from typing import get_args

import click

from rmbus.cli.calling import Failure, with_client
from rmbus.cli.output import print_json, say
from rmbus.cli.tables import print_table
from rmbus.client.client import Client
from rmbus.config.ranges import some_of
from rmbus.config.units import show_amounts
from rmbus.messages.fields import Amounts, NodeStatus
from rmbus.messages.orders import FEATURES
from rmbus.messages.replies import HeadsReply, LoadReply, NodeOccupancy

_SIZES_SHOWN = 3
_LEAST_USAGE_SHOWN = 0.00005  # Less would read as 0.00%.


@click.command()
@with_client
async def status(client: Client, as_json: bool) -> None:
    """Sum up the heads, the nodes and the load."""
    roster, load = await asyncio.gather(client.heads(), client.load())
    if as_json:
        print_json({"heads": roster, "load": load})
        return
    statuses = sum((Counter(pool.nodes) for pool in load.pools), Counter[NodeStatus]())
    backups = [head.name for head in roster.heads if head.role == "backup"]
    say(f"Master:    {roster.master} (term {roster.term}); backups: {', '.join(backups) or 'none'}")
    say(f"Nodes:     {', '.join(f'{count} {name}' for name, count in statuses.items()) or 'none yet'}")
    say(f"Capacity:  {_sum([pool.capacity for pool in load.pools])}")
    say(f"Free:      {_sum([pool.free for pool in load.pools])}")
    say(f"Held:      {_sum([each.held for each in load.classes])}")
    say(f"Wanted:    {_sum([each.wanted for each in load.classes])}")
    if not load.ready:
        say("The cluster is new, and waits for its nodes before it schedules.")
    _say_warnings(roster)


@click.command()
@with_client
async def heads(client: Client, as_json: bool) -> None:
    """List the master and its backups. Lag is in journal records."""
    roster = await client.heads()
    if as_json:
        print_json(roster)
        return
    rows = [
        (head.name, head.role, head.host, head.http, head.version, head.lag, f"{head.started.astimezone():%F %T}")
        for head in roster.heads
    ]
    print_table(["Head", "Role", "Host", "HTTP", "Version", "Lag", "Started"], rows, minor=["Version", "Host", "HTTP"])
    _say_warnings(roster)


@click.command()
@with_client
async def load(client: Client, as_json: bool) -> None:
    """Show what each class and user wants, holds and is entitled to, users' usage, and each pool's free room."""
    reply = await client.load()
    if as_json:
        print_json(reply)
        return
    print_classes(reply)
    say("")
    print_pools(reply)


def print_classes(reply: LoadReply) -> None:
    rows = []
    for each in reply.classes:
        weight = f", weight {each.weight}" if each.policy == "fair_share" else ""
        policy = f"{each.policy}, priority {each.priority}{weight}"
        rows.append((each.name, policy, *map(show_amounts, (each.wanted, each.held, each.entitled)), ""))
        rows += [
            (f"  {user.name}", "", *map(show_amounts, (user.wanted, user.held, user.entitled)), f"{user.usage:.2%}")
            for user in each.users
            if any(user.wanted.values()) or any(user.held.values()) or user.usage >= _LEAST_USAGE_SHOWN
        ]
    print_table(["Class and user", "Policy", "Wanted", "Held", "Entitled", "Usage"], rows, minor=["Policy"])


def print_pools(reply: LoadReply) -> None:
    pools = [
        (
            pool.name,
            f"{pool.nodes.get('online', 0)} of {sum(pool.nodes.values())}",
            show_amounts(pool.capacity),
            show_amounts(pool.free),
            "; ".join(f"{room.nodes} x {show_amounts(room.resources)}" for room in pool.free_by_size[:_SIZES_SHOWN]),
        )
        for pool in reply.pools
    ]
    print_table(["Pool", "Online", "Capacity", "Free", "Largest holes"], pools, minor=["Largest holes"])


@click.command()
@click.argument("names", nargs=-1)
@click.option("--pool", help="Only this pool's nodes.")
@click.option(
    "--status", type=click.Choice(get_args(NodeStatus), case_sensitive=False), help="Only nodes in this state."
)
@click.option("--user", help="Only nodes where this user has work.")
@with_client
async def nodes(
    client: Client, names: tuple[str, ...], pool: str | None, status: NodeStatus | None, user: str | None, as_json: bool
) -> None:
    """List nodes. NAMES may be ranges, such as n[01-16]."""
    found = await client.nodes(names, pool=pool, status=status, user=user)
    if as_json:
        print_json(found)
    else:
        headings = ["Node", "Pool", "Status", "Capacity", "Free", "Used", "Limits", "Work", "Note"]
        print_table(headings, map(_node_row, found), minor=["Note", "Limits", "Used", "Pool", "Work"])
    if names and not found:
        raise Failure("No such node.")


def _node_row(node: NodeOccupancy) -> list[str]:
    users = Counter(allocation.user for allocation in node.allocations)
    notes = [node.health_note] if node.health_note else []
    if off := node.varied_off:
        window, end = f"window {off.window} " if off.window else "", off.deadline or off.until
        until = f" until {end.astimezone():%F %T}" if end else ""
        notes.append(f"{window}by {off.by}{until}{': ' if off.reason else ''}{off.reason}")
    if node.next_window:
        notes.append(f"closes for maintenance at {node.next_window.astimezone():%F %T}")
    if node.avoided_by:
        notes.append(f"avoided by {some_of(node.avoided_by, 2)}, whose tasks keep failing here")
    if node.limits and not set(FEATURES).issubset(node.features):
        notes.append("an older agent or supervisor")
    amounts = [show_amounts(node.capacity), show_amounts(node.free), show_amounts(node.used) if node.used else ""]
    work = ", ".join(f"{user} x {count}" for user, count in users.most_common())
    return [node.name, node.pool, node.status, *amounts, node.limits or "", work, "; ".join(notes)]


def _sum(parts: list[Amounts]) -> str:
    return show_amounts({name: sum(part.get(name, 0) for part in parts) for part in parts for name in part})


def _say_warnings(roster: HeadsReply) -> None:
    for head in roster.heads:
        for problem in head.problems:
            say(f"Problem on {head.name}: {problem}")
        if head.warning:
            say(f"Warning from {head.name}: {head.warning}")
    for warning in roster.warnings:
        say(f"Warning: {warning}")
