"""A configuration as it was written, with what it leaves unsaid."""

import tomllib
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from rmbus.config.difference import SECTIONS, WRITTEN_AS, shown
from rmbus.config.model import Config
from rmbus.config.schema import ClassTable, PoolTable


def with_defaults(config: Config) -> str:
    """The additions are comments, so the text can be edited and applied again."""
    written = tomllib.loads(config.text.removeprefix("\ufeff"))
    lines = [line for name in SECTIONS for line in _unsaid(name, getattr(config, name), written.get(name, {}))]
    for section, kind in (("pools", PoolTable), ("classes", ClassTable)):
        for name, table in getattr(config, section).items():
            lines += _unsaid(f"{section}.{name}", table, written.get(section, {}).get(name, {}), kind)
    comments = "".join(f"# {line}\n" for line in ("Also in force, by default or by inheritance:", *lines))
    return f"{config.text.rstrip()}\n\n{comments}".lstrip("\n")


def _unsaid(path: str, table: Struct, written: dict[str, Any], kind: type[Struct] | None = None) -> Iterator[str]:
    for field in table.__struct_fields__:
        key, value = WRITTEN_AS.get(field, field), getattr(table, field)
        if key in (kind or table).__struct_fields__ and key not in written and value not in (None, "", [], (), {}):
            yield f"{path}.{key}: {shown(key, value)}"
