"""Checking the pools, and arranging them into trees."""

from rmbus.config.errors import ConfigError, ancestry
from rmbus.config.model import DEFAULT_POOL, Pool
from rmbus.config.patterns import Pattern
from rmbus.config.ranges import MAX_NAMES, expand
from rmbus.config.schema import PoolTable
from rmbus.config.units import parse_size


def resolve_pools(written: dict[str, PoolTable], quantum_mb: int) -> dict[str, Pool]:
    tables = written if DEFAULT_POOL in written else {DEFAULT_POOL: PoolTable(), **written}
    parents = {name: table.parent for name, table in tables.items()}
    lines = {name: ancestry(name, parents, "pools", "parent") for name in tables}
    children: dict[str | None, list[str]] = {}
    for name in sorted(tables, key=lambda name: tables[name].search_order):
        children.setdefault(parents[name], []).append(name)

    def subtree(name: str) -> tuple[str, ...]:
        return (name, *(pool for child in children.get(name, ()) for pool in subtree(child)))

    pools, names = {}, 0
    for name, table in tables.items():
        top = lines[name][-1]
        if table.quantum is not None and name != top:
            raise ConfigError(f"pools.{name}.quantum", f"only a top-level pool has a quantum; set it on {top}")
        if table.quantum is not None:
            check_quantum(table.quantum, f"pools.{name}.quantum")
        pools[name] = Pool(
            name=name,
            parent=table.parent,
            top=top,
            quantum_mb=int(tables[top].quantum or quantum_mb),
            subtree=subtree(name),
            nodes=_nodes(name, table),
            pattern=_pattern(name, table),
            labels=table.labels,
        )
        names += len(pools[name].nodes)
        if names > MAX_NAMES:
            raise ConfigError(f"pools.{name}.nodes", f"together, the pools list more than {MAX_NAMES} names")
    return pools


def check_quantum(quantum_mb: int, key: str) -> None:
    if not 1 <= quantum_mb <= parse_size("1TB"):
        raise ConfigError(key, "must be from 1MB to 1TB")


def listed_nodes(pools: dict[str, Pool]) -> dict[str, str]:
    """Each listed node's pool, by its name in lower case: host names are the same in any case."""
    listed: dict[str, str] = {}
    for pool in pools.values():
        for node in pool.nodes:
            if listed.setdefault(node.lower(), pool.name) != pool.name:
                raise ConfigError(f"pools.{pool.name}.nodes", f"{node} is already in pool {listed[node.lower()]}")
    return listed


def _nodes(name: str, table: PoolTable) -> tuple[str, ...]:
    try:
        return tuple(expand(table.nodes))
    except ValueError as error:
        raise ConfigError(f"pools.{name}.nodes", str(error)) from None


def _pattern(name: str, table: PoolTable) -> Pattern | None:
    try:
        return Pattern.of(table.pattern) if table.pattern else None
    except ValueError as error:
        raise ConfigError(f"pools.{name}.pattern", f"not a regular expression: {error}") from None
