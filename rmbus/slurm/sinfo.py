"""sinfo: the partitions, and the state of their nodes."""

import asyncio
import os
import time
from collections.abc import Callable, Iterator

from rmbus.client.client import Client
from rmbus.slurm import notes
from rmbus.slurm.calling import call
from rmbus.slurm.errors import Failure, complain, say
from rmbus.slurm.syntax import hostlists
from rmbus.slurm.syntax.flag_values import count_of
from rmbus.slurm.syntax.flags import Flag, Options, Parser, refused, require_this_cluster
from rmbus.slurm.syntax.formats import Layout, by_letters, by_names, in_order
from rmbus.slurm.views.node_fields import BY_LETTER, BY_NAME, Row, divides
from rmbus.slurm.views.nodes import Node, Partition, parse_node_state, read_cluster
from rmbus.slurm.views.reservations import NONE_MESSAGE, find_reservations
from rmbus.slurm.views.values import show_date

PARSER = Parser(
    "sinfo",
    "[OPTIONS]",
    [
        Flag("-p --partition=CLASSES", "Only these classes"),
        Flag("-n --nodes=NODES", "Only these nodes"),
        Flag("-t --states=STATES", "Only the nodes in any of these states, or in all that & joins"),
        Flag("-d --dead", "Only the nodes that are lost"),
        Flag("-r --responding", "Only the nodes that are not lost"),
        Flag("-N --Node", "A row for each node in each class"),
        Flag("-s --summarize", "A row for each class"),
        Flag("-R --list-reasons", "Why nodes take no work"),
        Flag("-T --reservation", "Reservations and maintenance windows"),
        Flag("-l --long", "More columns"),
        Flag("-e --exact", "Nodes of different sizes share no row"),
        Flag("-o --format=FORMAT", "Columns by letter, such as '%P %.6D %N'"),
        Flag("-O --Format=FIELDS", "Columns by name, such as partition,nodelist:30"),
        Flag("-S --sort=LETTERS", "Such as P,-t"),
        Flag("-h --noheader", "Leave out the header"),
        Flag("-i --iterate=SECONDS", "Print it again and again"),
        Flag("-M --clusters --cluster=NAME", f"all, or {notes.CLUSTER_NAME}"),
        Flag("-v --verbose", "Print the time first"),
        Flag("-a --all --hide --local --federation --future", "Every class and node, as always"),
        Flag("--noconvert", "Sizes in MB, as always"),
        *refused("use `rmbus nodes --json`", "--json[=PARSER]", "--yaml[=PARSER]"),
    ],
)
_VARIABLES = {"SINFO_PARTITION": "partition", "SINFO_FORMAT": "format", "SINFO_SORT": "sort"}
# The first of these flags that is given chooses the format: without --long, and with it.
_FORMATS = {
    "summarize": ("%#P %.5a %.10l %.16F %N",) * 2,
    "Node": ("%#N %.6D %.#P %6t", "%#N %.6D %.#P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E"),
    "list-reasons": ("%20E %9u %19H %N", "%20E %12U %19H %6t %N"),
}
_DEFAULT_FORMATS = ("%#P %.5a %.10l %.6D %.6t %N", "%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N")


def main(arguments: list[str]) -> int:
    typed, _ = PARSER.read_command_line(arguments)
    options = PARSER.settle([*PARSER.read_variables(_VARIABLES, os.environ), *typed])
    require_this_cluster(options)
    pause = count_of(options, "iterate")
    try:
        table = Table(options)
    except ValueError as error:
        raise Failure(error) from None

    async def show(client: Client) -> int:
        while True:
            if "reservation" in options:
                lines = await _reservations(client, options)
            else:
                lines = table.lines((await read_cluster(client, table.nodes))[0])
            print("".join(f"{line}\n" for line in _heading(options) + lines), end="\n" if pause else "", flush=True)
            if not pause:
                return 0
            await asyncio.sleep(pause)

    return call(show)


def _heading(options: Options) -> list[str]:
    is_dated = not options.keys().isdisjoint(("long", "iterate", "verbose")) and "noheader" not in options
    return [f"CLUSTER: {notes.CLUSTER_NAME}"] * ("clusters" in options) + [time.ctime()] * is_dated


class Table:
    """Making one checks the flags, and raises ValueError."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._layout = _layout_in(options)
        self.nodes = hostlists.expand(options.get("nodes", ""))
        self._is_in_state = _state_test(options.get("states") or "all")
        self._order = options.get("sort") or ("N" if "Node" in options else "#P,-t")
        self._sorted([])
        self._dividing = [each.field for each in self._layout.columns if divides(each.field, exact="exact" in options)]

    def lines(self, partitions: list[Partition]) -> list[str]:
        if names := self._options.get("partition"):
            partitions = [each for each in partitions if each.name in names.split(",")]
        rows = self._sorted(list(self._rows(partitions)))
        return list(self._layout.lines(rows, header="noheader" not in self._options))

    def _rows(self, partitions: list[Partition]) -> Iterator[Row]:
        """Where no column tells partitions apart, a node that is in several counts once."""
        groups: dict[tuple[object, ...], tuple[Partition, dict[str, Node]]] = {}
        shows_partitions = any(field.title == "PARTITION" for field in self._dividing)
        for partition in partitions:
            nodes = list(filter(self._is_wanted, partition.nodes))
            if "Node" in self._options:
                yield from (Row(partition, [node]) for node in nodes)
                continue
            if not nodes and shows_partitions and "list-reasons" not in self._options:
                yield Row(partition, [])
            for node in nodes:
                likeness = tuple(field.show(Row(partition, [node])) for field in self._dividing)
                groups.setdefault(likeness, (partition, {}))[1][node.name] = node
        for partition, by_name in groups.values():
            yield Row(partition, [by_name[name] for name in sorted(by_name, key=hostlists.natural_order)])

    def _is_wanted(self, node: Node) -> bool:
        answers = self._options.last_of("dead", "responding")
        return (
            self._is_in_state(node)
            and answers in (None, "dead" if node.is_in("not_responding") else "responding")
            and not ("list-reasons" in self._options and node.is_open)
        )

    def _sorted(self, rows: list[Row]) -> list[Row]:
        """`#P` is the order of the configuration."""
        as_configured = BY_LETTER["P"]._replace(key=lambda row: row.partition.position)
        return in_order(rows, self._order.replace("#P", "#"), BY_LETTER | {"#": as_configured})


def _layout_in(options: Options) -> Layout[Row]:
    given = options.last_of("format", "Format")
    if given == "Format" and options[given].lower() != "all":
        layout = by_names(options[given], BY_NAME)
        for name in layout.unknown:
            complain("sinfo", f"Invalid job format specification: {name}")
        return layout
    formats = next((each for flag, each in _FORMATS.items() if flag in options), _DEFAULT_FORMATS)
    text = "%all" if given == "Format" else options.get("format", formats["long" in options])
    # In its own formats for --Node, Slurm makes the first column one wider than its title.
    wider = {"N": BY_LETTER["N"]._replace(title="NODELIST ")} if text in _FORMATS["Node"] else {}
    layout = by_letters(text, BY_LETTER | wider, may_fit=True)
    for letter in layout.unknown:
        say(f"Invalid node format specification: {letter}")
    return layout


def _state_test(text: str) -> Callable[[Node], bool]:
    if text.lower() == "all":
        return lambda _: True
    states, joined = list(map(parse_node_state, text.replace("&", ",").split(","))), all if "&" in text else any
    return lambda node: joined(map(node.is_in, states))


async def _reservations(client: Client, options: Options) -> list[str]:
    if not (found := await find_reservations(client)):
        return [NONE_MESSAGE]
    rows = [] if "noheader" in options else [("RESV_NAME", "STATE", "START_TIME", "END_TIME", "DURATION", "NODELIST")]
    for each in found:
        times = show_date(each.start), show_date(each.end), each.duration
        rows.append((each.name, each.state, *times, hostlists.compress_sorted(each.nodes)))
    width = max(len("RESV_NAME"), *(len(each.name) for each in found))
    return [f"{{:{width}}}  {{:>8}}  {{:>19}}  {{:>19}}  {{:>11}}  {{}}".format(*row) for row in rows]
