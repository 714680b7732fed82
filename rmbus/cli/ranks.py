"""The options that spread a job over nodes, and what `show` says of its ranks and steps."""

from contextlib import aclosing
from typing import Any

import click

from rmbus.cli.options import option_group
from rmbus.cli.output import say
from rmbus.cli.tables import print_table
from rmbus.client.apps import Apps
from rmbus.messages.apps import AppInfo
from rmbus.messages.ranks import MAX_PORTS

_STEPS_SHOWN = 10


def _node_count(_context: click.Context, _option: click.Parameter, text: str | None) -> int | None:
    if text is not None and not (text.isascii() and text.strip().isdecimal() and int(text[:9]) > 0):
        raise click.BadParameter(f"{text!r} is not a number of nodes; --on takes their names")
    return int(text[:9]) if text else None


node_options = option_group(
    click.option(
        "--nodes",
        "node_count",
        metavar="N",
        callback=_node_count,
        help="Use exactly this many nodes at once, with one task on each unless you say otherwise.",
    ),
    click.option("--tasks-per-node", metavar="K", type=click.IntRange(1), help="With --nodes, this many on each."),
)
ranks_option = click.option(
    "--ranks",
    metavar="N",
    type=click.IntRange(1),
    help="Run COMMAND once, with room for this many ranks, which it starts with `rmbus step`.",
)
ports_option = click.option(
    "--ports",
    metavar="N",
    type=click.IntRange(0, MAX_PORTS),
    help="Give each task this many free ports, in $RMBUS_PORT and $RMBUS_PORTS.",
)


def count_tasks_on_nodes(fields: dict[str, Any]) -> None:
    """The message has only the total."""
    counted = "ranks" if "step" in fields else "tasks"
    if (each := fields.pop("tasks_per_node", None)) is not None:
        if "node_count" not in fields:
            raise click.UsageError("--tasks-per-node needs --nodes.")
        if "ranks" in fields or "tasks" in fields:
            raise click.UsageError("--tasks-per-node sets the number of ranks, so leave out -n and --ranks.")
        fields[counted] = each * fields["node_count"]
    if fields.get(counted, 0) == 1 < fields.get("node_count", 0) and "ranks" not in fields:
        raise click.UsageError(f"--nodes {fields['node_count']} needs at least that many tasks, not 1.")


def facts_about_ranks(app: AppInfo) -> dict[str, str | None]:
    placed = ", ".join(f"{each.ranks} on {each.node}" for each in app.ranks)
    asked = app.rank_count and f"{app.rank_count}" + (f" on {app.node_count} nodes" if app.node_count else "")
    return {
        "Step": f"{app.step.number} of {app.step.job}, in its task {app.step.task}" if app.step else None,
        "Ranks": placed or asked or None,
        "Ports": ", ".join(each.address for each in app.endpoints),
    }


async def print_steps(apps: Apps, app: AppInfo) -> None:
    if not app.has_steps:
        return
    rows: list[list[object]] = []
    async with aclosing(apps.steps(app.id)) as newest_first:
        async for each in newest_first:
            assert each.step
            code = "" if each.exit_code is None else each.exit_code
            rows.append([each.step.number, each.step.task, each.id, each.name, each.counts.total, each.status, code])
            if len(rows) == _STEPS_SHOWN:
                break
    say("")
    print_table(["Step", "Task", "Id", "Name", "Ranks", "Status", "Exit"], rows[::-1])
