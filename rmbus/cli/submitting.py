"""The options that describe new work, and sending it."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from rmbus.cli.arrays import array_options, warn_of_idle_marks
from rmbus.cli.dependencies import fold_waiting, waiting_options
from rmbus.cli.flags import in_terms_of_options
from rmbus.cli.options import amounts, duration, labels, option_group, pairs, size
from rmbus.cli.output import say
from rmbus.cli.ranks import count_tasks_on_nodes, node_options, ports_option, ranks_option
from rmbus.cli.scripts import script_option
from rmbus.cli.signal_options import aim_warning, warning_options
from rmbus.client.apps import Apps
from rmbus.client.inherited import callers_environment
from rmbus.messages.apps import SubmitReply
from rmbus.messages.variables import SET_BY_RMBUS, TORCH_NAMES

# Everything after the first argument belongs to the command.
TAKES_A_COMMAND = {"allow_interspersed_args": False}
_INSTEAD_OF_SETTING = {"CUDA_VISIBLE_DEVICES": "; ask for GPUs with --gpu", "PWD": "; use --chdir"}
_SLURM_PLACEHOLDER = re.compile(r"%[0-9]*([jAaxNu])")
_INSTEAD_OF_SLURMS = {"j": "{id}", "A": "{id}", "a": "{task}", "x": "{name}", "N": "{node}", "u": "{user}"}


def _file_pattern(_context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    """A shell leaves the tilde of `--output=~/x` or '~/{id}' alone, and the task would make a folder named `~`."""
    if text and (found := _SLURM_PLACEHOLDER.search(text)):
        instead = _INSTEAD_OF_SLURMS[found[1]]
        say(f"Warning: {found[0]} in {option.opts[0]} stays as it is; rmbus's form is {instead}", err=True)
    return text and os.path.expanduser(text)  # noqa: PTH111


def _absolute_folder(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    """The folder need exist only on the node, so no link is followed here."""
    return text and str(Path(os.path.expanduser(text)).absolute())  # noqa: PTH111


room_options = option_group(
    click.option(
        "--memory", "memory_mb", metavar="SIZE", callback=size, help="Memory for each task, such as 8GB. Default: 1GB."
    ),
    click.option("--cpu", type=click.FloatRange(0), help="Cores for each task, such as 4 or 0.5. Default: 1."),
    click.option("--gpu", type=click.IntRange(0), help="GPUs for each task."),
    click.option("--resources", metavar="NAME=N,...", callback=amounts, help="Other counted resources for each task."),
    click.option("--class", "class_name", help="The class to run in, which sets its share and limits."),
    click.option(
        "--label", "labels", metavar="KEY=VALUE", multiple=True, callback=labels, help="Use only nodes with this label."
    ),
    click.option("--on", "nodes", metavar="NODES", multiple=True, help="Use only these nodes, such as n[01-04]."),
    click.option("--exclude", "blacklist", metavar="NODES", multiple=True, help="Use none of these nodes."),
    click.option("--whole-nodes", is_flag=True, help="Give each task a node to itself."),
    click.option("--name", help="A name to show in lists."),
    click.option("--tag", "tags", multiple=True, help="A tag by which to find it in the history, and to sum usage."),
    click.option(
        "--note",
        "notes",
        metavar="KEY=VALUE",
        multiple=True,
        callback=pairs,
        help="Keep this note with it, such as account=vision.",
    ),
)
program_options = option_group(
    click.option(
        "--env",
        "extra",
        metavar="NAME=VALUE",
        multiple=True,
        callback=pairs,
        help="Add a variable to your environment, which it gets.",
    ),
    click.option(
        "--variable",
        "variables",
        metavar="NAME=PATTERN",
        multiple=True,
        callback=pairs,
        help="Set a variable for each task, such as PROCESS_ID={rank}.",
    ),
    click.option(
        "--chdir",
        "folder",
        metavar="FOLDER",
        callback=_absolute_folder,
        help="The folder to run in. Default: this one.",
    ),
    click.option("--input", metavar="FILE", callback=_file_pattern, help="Read input from this file, on the node."),
    click.option(
        "--output",
        metavar="FILE",
        callback=_file_pattern,
        help="Write output to this file. It may have {id} {task} {attempt} {name} {node} {user}.",
    ),
    click.option(
        "--error",
        metavar="FILE",
        callback=_file_pattern,
        help="Write errors to this file. Default: where the output goes.",
    ),
    click.option(
        "--output-mode",
        type=click.Choice(["append", "truncate"]),
        help="Whether each attempt adds to the output's file, or empties it first.",
    ),
    click.option(
        "--stop-notice",
        "stop_notices",
        metavar="CAUSE=TEXT",
        multiple=True,
        callback=pairs,
        help="Add this line to the errors' file when a task is stopped for that cause, or * for any.",
    ),
    click.option("--grace", metavar="DURATION", callback=duration, help="Time from SIGTERM to SIGKILL. Default: 120s."),
    warning_options,
    waiting_options,
    click.option("--hold", is_flag=True, help="Start only after `rmbus release`."),
    ports_option,
    click.option(
        "--preemptable", is_flag=True, help="Let it be stopped and requeued when other work is owed its room."
    ),
    click.option(
        "--reservation",
        metavar="ID",
        help="Run inside this reservation. If you give no size, each task takes one of its places whole.",
    ),
    script_option,
    click.argument("command", nargs=-1, metavar="COMMAND..."),
)
job_options = option_group(
    click.option("-n", "--tasks", type=click.IntRange(1), help="Run this many tasks; $RMBUS_TASK counts them from 0."),
    array_options,
    click.option("--parallel", type=click.IntRange(1), help="The most tasks at once."),
    click.option("--retries", type=click.IntRange(0), help="How many times a failed task is run again."),
    click.option(
        "--time-limit", metavar="DURATION", callback=duration, help="Stop each task after this long, such as 2h."
    ),
    click.option("--gang", is_flag=True, help="Start all tasks together, with $RMBUS_RANK and $RMBUS_PEERS."),
    node_options,
    ranks_option,
    click.option("--priority", type=int, help="Among your own work in a class, larger goes first."),
    click.option("--master", is_flag=True, help="It is an application master, which asks for its own allocations."),
    click.option("--no-requeue", is_flag=True, help="Fail a task that is interrupted, and refuse a requeue."),
)


async def send(apps: Apps, options: dict[str, Any]) -> SubmitReply:
    """Submit what the options above describe."""
    fields: dict[str, Any] = {
        name: list(value) if isinstance(value, tuple) else value for name, value in options.items() if value is not None
    }
    fields["resources"] |= {name: fields.pop(name) for name in ("memory_mb", "cpu", "gpu") if name in fields}
    fields["requeue"] = not fields.pop("no_requeue", False)
    fields["master"] = {} if fields.get("master") else None
    aim_warning(fields)
    fold_waiting(fields)
    count_tasks_on_nodes(fields)
    if "items" in fields:
        warn_of_idle_marks(fields["command"])
    if extra := fields.pop("extra", None):
        _warn_of_overridden(extra, is_on_nodes=bool(fields.keys() & {"node_count", "step"}))
        fields["environment"] = callers_environment() | extra
    try:
        reply = await apps.submit(fields.pop("command", []), **fields)
    except ValueError as error:
        raise in_terms_of_options(str(error)) from None
    for warning in reply.warnings:
        say(f"Warning: {warning}", err=True)
    return reply


def _warn_of_overridden(names: Iterable[str], *, is_on_nodes: bool) -> None:
    for name in names:
        if name == "RMBUS_BROKER":
            say("Warning: --env RMBUS_BROKER is not passed on; a task can call rmbus without it", err=True)
        elif name in SET_BY_RMBUS or (is_on_nodes and name in TORCH_NAMES):
            advice = _INSTEAD_OF_SETTING.get(name, "")
            say(f"Warning: --env {name} has no effect, as rmbus decides that variable{advice}", err=True)
