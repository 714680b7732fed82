"""The columns of sinfo. A row is a group of nodes, which are alike in the columns that are shown."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from rmbus.slurm import notes
from rmbus.slurm.syntax.flags import SLURM_VERSION
from rmbus.slurm.syntax.formats import Field
from rmbus.slurm.syntax.hostlists import compress, natural_order
from rmbus.slurm.syntax.spans import show_span
from rmbus.slurm.views.nodes import SHORT_STATES, Node, Partition, names_of
from rmbus.slurm.views.values import account_of, show_date

_STATE_ORDER = ("n/a", "down", "idle", "allocated", "mixed", "drained", "draining", "down*", "maint")


class Row(NamedTuple):
    """A partition with no nodes has a row too."""

    partition: Partition
    nodes: list[Node]


def _of_node(title: str, show: Callable[[Node], object], empty: str = "n/a") -> Field[Row]:
    return Field(title, lambda row: show(row.nodes[0]) if row.nodes else empty)


def _of_partition(title: str, show: Callable[[Partition], object]) -> Field[Row]:
    return Field(title, lambda row: show(row.partition))


def _fixed(title: str, text: object) -> Field[Row]:
    return Field(title, lambda _: text)


def _least(title: str, amount: Callable[[Node], int], rest: str = "") -> Field[Row]:
    """A plus says that some nodes of the row have more."""

    def show(row: Row) -> str:
        amounts = set(map(amount, row.nodes))
        return f"{min(amounts, default=0)}{'+' * (len(amounts) > 1)}{rest}"

    return Field(title, show, lambda row: min(map(amount, row.nodes), default=0))


def _spread(title: str, reading: Callable[[Node], float | None], form: str) -> Field[Row]:
    def known(row: Row) -> list[float]:
        return [each for each in map(reading, row.nodes) if each is not None]

    def show(row: Row) -> str:
        ends = (format(end(known(row)), form) for end in (min, max)) if known(row) else ["N/A"]
        return "-".join(dict.fromkeys(ends))

    return Field(title, show, lambda row: min(known(row), default=0))


def _state(title: str, show: Callable[[str], str]) -> Field[Row]:
    def state(row: Row) -> str:
        return row.nodes[0].state if row.nodes else "n/a"

    return Field(title, lambda row: show(state(row)), lambda row: _STATE_ORDER.index(state(row)))


def _names(title: str, name: Callable[[Node], str]) -> Field[Row]:
    return Field(title, lambda row: compress(map(name, row.nodes)), _first_name)


def _first_name(row: Row) -> object:
    return natural_order(row.nodes[0].name if row.nodes else "")


def _partition(mark: str) -> Field[Row]:
    return Field(
        "PARTITION",
        lambda row: row.partition.name + mark * row.partition.is_default,
        lambda row: row.partition.name,
    )


def _node_counts(row: Row) -> list[int]:
    """Allocated, idle, other and total."""
    busy = sum(node.states[0] in ("allocated", "mixed") for node in row.nodes)
    idle = sum(node.state == "idle" for node in row.nodes)
    return [busy, idle, len(row.nodes) - busy - idle, len(row.nodes)]


def _cpu_counts(row: Row) -> list[int]:
    held, total = sum(node.held_cpus for node in row.nodes), sum(node.cpus for node in row.nodes)
    idle = sum(node.cpus - node.held_cpus for node in row.nodes if node.is_open)
    return [held, idle, total - held - idle, total]


def _slashed(counts: Iterable[int]) -> str:
    return "/".join(map(str, counts))


def _limit(title: str, seconds: Callable[[Partition], float | None], absent: str) -> Field[Row]:
    def show(row: Row) -> str:
        return show_span(limit) if (limit := seconds(row.partition)) else absent

    return Field(title, show, lambda row: seconds(row.partition) or float("inf"))


def _closed_by(node: Node, *, with_uid: bool = False) -> str:
    if not (off := node.source.varied_off):
        return "Unknown"
    return f"{off.by}({account_of(off.by).uid})" if with_uid else off.by


def _closed_at(node: Node) -> str:
    return show_date(node.source.varied_off.time if node.source.varied_off else None)


# The letter for --format, the name for --Format, and the field.
_FIELDS: list[tuple[str, str, Field[Row]]] = [
    ("a", "available", _fixed("AVAIL", "up")),
    ("A", "nodeai", Field("NODES(A/I)", lambda row: _slashed(_node_counts(row)[:2]), _node_counts)),
    ("b", "features_act", _of_node("ACTIVE_FEATURES", lambda node: node.features, "(null)")),
    ("B", "maxcpuspernode", _fixed("MAX_CPUS_PER_NODE", "UNLIMITED")),
    ("c", "cpus", _least("CPUS", lambda node: node.cpus)),
    ("C", "cpusstate", Field("CPUS(A/I/O/T)", lambda row: _slashed(_cpu_counts(row)), _cpu_counts)),
    ("d", "disk", _fixed("TMP_DISK", 0)),
    ("D", "nodes", Field("NODES", lambda row: len(row.nodes))),
    ("e", "freemem", _spread("FREE_MEM", lambda node: node.free_memory, "d")),
    ("E", "reason", _of_node("REASON", lambda node: node.reason or "none", "none")),
    ("f", "features", _of_node("AVAIL_FEATURES", lambda node: node.features, "(null)")),
    ("F", "nodeaiot", Field("NODES(A/I/O/T)", lambda row: _slashed(_node_counts(row)), _node_counts)),
    ("g", "groups", _fixed("GROUPS", "all")),
    ("G", "gres", _of_node("GRES", lambda node: node.gres, "(null)")),
    ("h", "oversubscribe", _of_partition("OVERSUBSCRIBE", lambda partition: partition.oversubscribe)),
    ("H", "timestamp", _of_node("TIMESTAMP", _closed_at, "Unknown")),
    ("I", "priorityjobfactor", _of_partition("PRIO_JOB_FACTOR", lambda partition: partition.rules.weight)),
    ("l", "time", _limit("TIMELIMIT", lambda partition: partition.rules.max_run_time, "infinite")),
    ("L", "defaulttime", _limit("DEFAULTTIME", lambda partition: partition.rules.default_run_time, "n/a")),
    ("m", "memory", _least("MEMORY", lambda node: node.memory)),
    ("M", "preemptmode", _of_partition("PREEMPT_MODE", lambda partition: partition.preempt_mode)),
    ("n", "nodehost", _names("HOSTNAMES", lambda node: node.name)),
    ("N", "nodelist", Field("NODELIST", lambda row: names_of(row.nodes), _first_name)),
    ("o", "nodeaddr", _names("NODE_ADDR", lambda node: node.address)),
    ("O", "cpusload", _spread("CPU_LOAD", lambda node: node.load, ".2f")),
    ("p", "prioritytier", _of_partition("PRIO_TIER", lambda partition: partition.tier)),
    ("P", "partition", _partition("*")),
    ("r", "root", _fixed("ROOT", "no")),
    ("R", "partitionname", _partition("")),
    ("s", "size", _fixed("JOB_SIZE", "1-infinite")),
    ("S", "allocnodes", _fixed("ALLOCNODES", "all")),
    ("t", "statecompact", _state("STATE", lambda state: SHORT_STATES.get(state, state))),
    ("T", "statelong", _state("STATE", str)),
    ("u", "user", _of_node("USER", _closed_by, "Unknown")),
    ("U", "userlong", _of_node("USER", lambda node: _closed_by(node, with_uid=True), "Unknown")),
    ("v", "version", _fixed("VERSION", SLURM_VERSION)),
    ("V", "cluster", _fixed("CLUSTER", notes.CLUSTER_NAME)),
    ("w", "weight", _fixed("WEIGHT", 1)),
    ("X", "sockets", _least("SOCKETS", lambda node: node.cpus)),
    ("Y", "cores", _fixed("CORES", 1)),
    ("z", "socketcorethread", _least("S:C:T", lambda node: node.cpus, ":1:1")),
    ("Z", "threads", _fixed("THREADS", 1)),
    ("", "allocmem", _of_node("ALLOCMEM", lambda node: node.held_memory, "0")),
    ("", "comment", _fixed("COMMENT", "(null)")),
    ("", "extra", _fixed("EXTRA", "(null)")),
    ("", "gresused", _of_node("GRES_USED", lambda node: node.gres_used, "(null)")),
    ("", "statecomplete", _of_node("STATECOMPLETE", lambda node: "+".join(node.states))),
]
BY_LETTER = {letter: field for letter, _, field in _FIELDS if letter}
BY_NAME = {name: field for _, name, field in _FIELDS}

_OF_THE_GROUP = {BY_LETTER[letter] for letter in "ACDFN"}
_SIZES = {BY_LETTER[letter] for letter in "cemOXz"}


def divides(field: Field[Row], *, exact: bool) -> bool:
    """Whether nodes that differ in this field get rows of their own."""
    return field not in _OF_THE_GROUP and (exact or field not in _SIZES)
