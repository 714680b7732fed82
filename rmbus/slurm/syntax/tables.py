"""The tables of sacct, sacctmgr and sshare, whose columns are named in lists such as `JobID,State%20,NodeList%-30`."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple

from rmbus.slurm.errors import printable
from rmbus.slurm.syntax.flags import Flag, Options
from rmbus.slurm.syntax.formats import Row, split_fields, width_of

FLAGS = (
    Flag("-n --noheader", "Leave out the header"),
    Flag("-P --parsable2", "Whole values, with | between them"),
    Flag("-p --parsable", "The same, with | at the end too"),
)
_ITEM = re.compile(r"(?P<name>[^%]+)(?:%(?P<minus>-?)(?P<width>[0-9]+))?")
_NAMES_ON_A_LINE = 4


class Column(NamedTuple, Generic[Row]):
    """A negative width aligns to the left, and 0 is the width of each value."""

    title: str
    width: int
    show: Callable[[Row], object] = lambda _: ""


class UnknownField(ValueError):
    def __init__(self, name: str) -> None:
        super().__init__(f'Invalid field requested: "{name[:40]}"')
        self.name = name[:40]


def columns_named(text: str, known: Sequence[Column[Row]]) -> list[Column[Row]]:
    """Case doesn't count, and a name that is cut short means the first that begins so. Raises ValueError."""
    by_name = {column.title.replace(" ", "").lower(): column for column in known}
    columns: list[Column[Row]] = []
    for item in filter(None, map(str.strip, split_fields(text, ","))):
        if item.upper() == "ALL":
            columns += known
            continue
        if not (found := _ITEM.fullmatch(item)):
            raise UnknownField(item)
        name = found["name"].strip().lower()
        if not (column := by_name.get(name) or next((by_name[x] for x in by_name if x.startswith(name)), None)):
            raise UnknownField(found["name"])
        if found["width"]:
            column = column._replace(width=width_of(found["width"]) * (-1 if found["minus"] else 1))
        columns.append(column)
    return columns


def table(columns: list[Column[Row]], rows: Iterable[Row], options: Options) -> Iterator[str]:
    titles = [] if "noheader" in options else [[column.title for column in columns]]
    values = ([printable(column.show(row)) for column in columns] for row in rows)
    if style := options.last_of("parsable", "parsable2"):
        mark = options.get("delimiter", "|")
        for cells in (*titles, *values):
            yield mark.join(cells) + (mark if style == "parsable" else "")
        return
    widths = [column.width for column in columns]
    for cells in titles:
        yield _padded(cells, widths, "")
        yield _padded(
            ["-" * (abs(width) or len(title)) for title, width in zip(cells, widths, strict=True)], widths, ""
        )
    for cells in values:
        yield _padded(cells, widths, "+")


def print_table(columns: list[Column[Row]], rows: Iterable[Row], options: Options) -> None:
    print("".join(f"{line}\n" for line in table(columns, rows, options)), end="")


def print_names(known: Sequence[Column[Row]]) -> None:
    for first in range(0, len(known), _NAMES_ON_A_LINE):
        print(" ".join(f"{column.title:19}" for column in known[first : first + _NAMES_ON_A_LINE]))


def _padded(cells: list[str], widths: list[int], cut_mark: str) -> str:
    line = ""
    for text, width in zip(cells, widths, strict=True):
        if 0 < abs(width) < len(text):
            text = text[: abs(width) - len(cut_mark)] + cut_mark
        line += (text.ljust(-width) if width < 0 else text.rjust(width)) + " "
    return line
