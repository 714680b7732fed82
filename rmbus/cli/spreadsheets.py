"""CSV in which users' text stays text."""

import csv
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence

import click
import msgspec

from rmbus.cli.output import printable

csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for spreadsheets.")

_FORMULA_STARTS = ("=", "+", "-", "@")


def print_csv(fields: Sequence[str], rows: Iterable[msgspec.Struct], spread: Mapping[str, Sequence[str]]) -> None:
    """A field in `spread` is a table of numbers. Those keys of it get a column each, and the others share one."""
    # Quotes keep a text whole in a spreadsheet that also splits cells at semicolons or spaces.
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    headings = ([f"{name}_{key}" for key in (*spread[name], "other")] if name in spread else [name] for name in fields)
    sys.stdout.write(",".join(each for own in headings for each in own) + "\n")
    for row in rows:
        values = dict(zip(row.__struct_encode_fields__, msgspec.structs.astuple(row), strict=True))
        cells: list[object] = []
        for name in fields:
            value = msgspec.to_builtins(values[name])
            if name in spread:
                cells += [value.pop(key, 0) for key in spread[name]]
            cells.append(_cell(value))
        writer.writerow(cells)


def _cell(value: object) -> object:
    if isinstance(value, dict):
        value = [f"{key}={each}" for key, each in value.items()]
    if isinstance(value, list):
        value = shlex.join(value)
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
