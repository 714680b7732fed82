"""The options that spread a job over nodes."""

from typing import Any

import click

from rmbus.cli.options import option_group
from rmbus.messages.ranks import MAX_PORTS

node_options = option_group(
    click.option(
        "--nodes",
        "node_count",
        metavar="N",
        type=click.IntRange(1),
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
    is_step = "step" in fields
    counted = "ranks" if is_step else "tasks"
    if (each := fields.pop("tasks_per_node", None)) is not None:
        if "node_count" not in fields:
            raise click.UsageError("--tasks-per-node needs --nodes.")
        if "ranks" in fields or "tasks" in fields:
            raise click.UsageError("--tasks-per-node sets the number of ranks, so leave out -n and --ranks.")
        fields[counted] = each * fields["node_count"]
    if fields.get(counted, 0) == 1 < fields.get("node_count", 0) and "ranks" not in fields:
        raise click.UsageError(f"--nodes {fields['node_count']} needs at least that many tasks, not 1.")
