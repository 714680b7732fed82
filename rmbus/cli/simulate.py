"""`rmbus simulate`."""

from pathlib import Path
from typing import Any, get_args

import click
from click.core import ParameterSource

from rmbus.cli.config import existing_file
from rmbus.cli.output import json_option, print_json, printable
from rmbus.cli.simulate_tables import print_scenarios
from rmbus.cli.simulate_trace import TraceOptions, simulate_trace
from rmbus.sim import swf
from rmbus.sim.replay import OnEviction
from rmbus.sim.scenario import ScenarioError, read_scenarios, run_scenario

_TRACE_NAMES = "a trace's name ends in .swf or .swf.gz"


@click.command()
@click.argument("file", type=existing_file)
@click.option(
    "--config",
    "configs",
    type=existing_file,
    multiple=True,
    help="The configuration to replay against, if not the defaults. Give two to compare them.",
)
@click.option(
    "--nodes",
    "node_groups",
    metavar="NODES:SIZE",
    multiple=True,
    help="A group of nodes, as in 120:cpu=2 or 'big[1-4]:cpu=80,memory=512GB', in place of the header's. Repeatable.",
)
@click.option("--machines", type=existing_file, help="Read the nodes from a machines file of the Alea simulator.")
@click.option(
    "--memory-unit",
    type=click.Choice(list(swf.MEMORY_UNITS), case_sensitive=False),
    help=f"The unit of column 10, the memory requested.  [default: {swf.STANDARD_MEMORY_UNIT}]",
)
@click.option(
    "--class-column",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"The column that picks a job's class.  [default: {swf.QUEUE_COLUMN}, the queue]",
)
@click.option(
    "--class",
    "class_rules",
    metavar="QUEUE=CLASS",
    multiple=True,
    help="Put a queue's jobs in this class. Others go to the class with their queue's name, or the default one.",
)
@click.option(
    "--on-eviction",
    type=click.Choice(get_args(OnEviction), case_sensitive=False),
    default="restart",
    show_default=True,
    help="Whether an evicted job starts over, goes on from where it was, or is given up.",
)
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also draw the results in this .png, .svg or .pdf file.",
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write the trace's rows to this file, with the replay's wait in column 3.",
)
@json_option
@click.pass_context
def simulate(context: click.Context, /, file: Path, as_json: bool, **trace_options: Any) -> None:
    """Run scenarios or replay a trace through the real scheduler, on a virtual clock.

    FILE is a Standard Workload Format trace if its name ends in .swf or .swf.gz, and otherwise a list of
    scenarios in JSON. Every option but --json is for traces.
    """
    if swf.is_trace(file):
        simulate_trace(file, TraceOptions(**trace_options), as_json=as_json)
        return
    for option in context.command.params:
        if option.name in trace_options and context.get_parameter_source(option.name) != ParameterSource.DEFAULT:
            raise click.UsageError(f"{option.opts[0]} is for traces, and {_TRACE_NAMES}")
    try:
        results = [run_scenario(scenario) for scenario in read_scenarios(file)]
    except ScenarioError as error:
        hint = "" if file.suffix.lower() == ".json" else f" (read as scenarios, because {_TRACE_NAMES})"
        raise click.ClickException(printable(f"{file}: {error}{hint}")) from None
    (print_json if as_json else print_scenarios)(results)
