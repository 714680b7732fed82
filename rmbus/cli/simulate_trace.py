"""The trace half of `rmbus simulate`: from its options to a report."""

import gzip
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click

from rmbus.cli.config import load_config
from rmbus.cli.output import print_json, printable
from rmbus.cli.simulate_tables import print_report
from rmbus.config.model import Config
from rmbus.config.parse import parse_config
from rmbus.sim import swf
from rmbus.sim.classes import classes_of_queues
from rmbus.sim.nodes import Nodes, nodes_of_header, parse_nodes, read_machines
from rmbus.sim.replay import OnEviction, ReplayedJob, replay
from rmbus.sim.summary import Report, report_of, summarize
from rmbus.sim.trace_file import TraceError

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class TraceOptions:
    configs: tuple[Path, ...]
    node_groups: tuple[str, ...]
    machines: Path | None
    memory_unit: str | None
    class_column: int | None
    class_rules: tuple[str, ...]
    on_eviction: OnEviction
    plot: Path | None
    out: Path | None


def simulate_trace(file: Path, options: TraceOptions, *, as_json: bool) -> None:
    # A replay can take minutes, so all that can be refused is refused before it.
    if len(options.configs) > 2:
        raise click.UsageError("give --config once, or twice to compare two configurations")
    if options.plot:
        _check_plot(options.plot)
    if options.out:
        _check_out(options.out, file, options)
    configs = [load_config(path) for path in options.configs] or [parse_config("")]
    with _blame(file):
        unit, column = options.memory_unit or swf.STANDARD_MEMORY_UNIT, options.class_column or swf.QUEUE_COLUMN
        trace = swf.read_trace(file, unit, column)
        nodes = _nodes(trace, options)
        _check_memory(trace, nodes, options)
    classes = _classes(trace, configs, options)

    runs = []
    for name, config, class_of_queue in zip(_config_names(options.configs), configs, classes, strict=True):
        bar = click.progressbar(
            length=len(trace.jobs),
            label=printable(name),
            file=sys.stderr,
            hidden=not sys.stderr.isatty(),
            update_min_steps=len(trace.jobs) // 500 + 1,
        )
        with _blame(file), bar:
            advance = partial(bar.update, 1)
            outcomes = replay(trace.jobs, nodes, config.text, class_of_queue, options.on_eviction, advance)
            bar.finish()
            bar.render_progress()
        runs.append(summarize(name, outcomes, nodes))

    report = report_of(trace, nodes, runs)
    if options.out:  # First, since a reader that closes the pipe early ends the command.
        _save_waits(file, outcomes, options.out)
    (print_json if as_json else print_report)(report)
    if options.plot:
        _save_plot(report, file.name, options.plot)


@contextmanager
def _blame(source: object) -> Iterator[None]:
    try:
        yield
    except TraceError as error:
        raise click.ClickException(printable(f"{source}: {error}")) from None


def _nodes(trace: swf.Trace, options: TraceOptions) -> Nodes:
    if options.machines and options.node_groups:
        raise click.UsageError("give --nodes or --machines, not both")
    if options.machines:
        with _blame(options.machines):
            return read_machines(options.machines)
    if options.node_groups:
        with _blame("--nodes"):
            return parse_nodes(options.node_groups)
    return nodes_of_header(trace)


def _check_memory(trace: swf.Trace, nodes: Nodes, options: TraceOptions) -> None:
    if nodes.total("memory_mb"):
        if not options.memory_unit:
            swf.check_memory_is_plausible(trace)
    elif options.memory_unit:
        raise click.UsageError("--memory-unit needs nodes with memory; give it with --nodes or --machines")


def _classes(trace: swf.Trace, configs: list[Config], options: TraceOptions) -> list[dict[str, str]]:
    with _blame("--class"):
        classes = classes_of_queues(trace, configs, options.class_rules)
    if options.class_column and not any(classes):
        example = printable(trace.jobs[0].queue)
        raise click.UsageError(
            f"no value in column {options.class_column} is the name of a class;"
            f" name the classes after the values, or map them as in --class {example}=CLASS"
        )
    return classes


def _config_names(paths: tuple[Path, ...]) -> list[str]:
    names = [click.format_filename(path.name) for path in paths]
    if len(set(names)) < len(names):
        return [click.format_filename(path) for path in paths]
    return names or ["defaults"]


def _check_out(path: Path, trace: Path, options: TraceOptions) -> None:
    if len(options.configs) > 1:
        raise click.UsageError("--out holds the waits of one replay, so give --config once")
    if not path.parent.is_dir():
        raise click.UsageError(printable(f"--out: there is no folder {path.parent}"))
    if path.exists() and path.samefile(trace):
        raise click.UsageError("--out names the trace itself, whose recorded waits would be lost")


def _save_waits(trace: Path, outcomes: list[ReplayedJob], path: Path) -> None:
    waits = {each.job.line: each.wait for each in outcomes if each.finished}
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with _blame(trace), opener(path, "wt", encoding="utf-8") as file:
            file.writelines(swf.with_waits(trace, waits))
    except OSError as error:
        raise click.ClickException(printable(f"can't write {path}: {error.strerror}")) from None


def _check_plot(path: Path) -> None:
    if path.suffix.lower() not in _PLOT_SUFFIXES:
        raise click.UsageError(f"the name of the --plot file must end in one of {', '.join(_PLOT_SUFFIXES)}")
    if not path.parent.is_dir():
        raise click.UsageError(printable(f"--plot: there is no folder {path.parent}"))
    if not importlib.util.find_spec("matplotlib"):
        raise click.ClickException("--plot needs matplotlib; install it with: pip install 'rmbus[plot]'")


def _save_plot(report: Report, title: str, path: Path) -> None:
    from rmbus.sim.plot import save_plot

    try:
        save_plot(report, click.format_filename(title), path)
    except OSError as error:
        raise click.ClickException(printable(f"can't write {path}: {error.strerror}")) from None
