"""Tables that fit the terminal, or 80 columns in a pipe. Nothing is left out to make them fit."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from operator import le

import click

from rmbus.cli.output import for_people
from rmbus.cli.widths import padded, width_of, wrapped

_GAP = 2
_WRAPS_PAST = 24  # One long name should not drive the other columns away.

_Columns = dict[int, list[str]]  # By position. The first cell of each is its heading.


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], minor: Sequence[str] = ()) -> None:
    click.echo("\n".join(table_lines(headings, rows, minor, shutil.get_terminal_size().columns)))


def table_lines(
    headings: Sequence[str], rows: Iterable[Sequence[object]], minor: Sequence[str], width: int
) -> list[str]:
    """The `minor` columns give way, in this order. One that is the same in all rows is then said once, at the end.

    The others go on a line below each row. If that is not enough, cells wrap.
    """
    columns = {place: list(map(for_people, cells)) for place, cells in enumerate(zip(headings, *rows, strict=True))}
    moved = _give_way(columns, [headings.index(each) for each in minor], width)
    common = [cells for cells in moved if _is_uniform(cells)]
    varied = [cells for cells in moved if not _is_uniform(cells)]
    lines = []
    for number, row in enumerate(_laid_out(columns, width)):
        lines += [*row, *(_named(varied, number, width) if number else ())]
    if len(columns[0]) > 1:
        lines += _named(common, 1, width, lead="All: " if len(columns[0]) > 2 else "  ")
    return lines


def _give_way(columns: _Columns, minor: list[int], width: int) -> list[list[str]]:
    """Takes columns out until the rest fit, first those that cost the rows no second line."""
    widths = {place: max(map(width_of, cells)) for place, cells in columns.items()}
    needs = {place: (each if place in minor else min(each, _WRAPS_PAST)) + _GAP for place, each in widths.items()}
    moved = {}
    for place in sorted(minor, key=lambda place: (any(columns[place][1:]), not _is_uniform(columns[place]))):
        if sum(needs[each] for each in columns) - _GAP > width:
            moved[place] = columns.pop(place)
    for place in reversed(list(moved)):  # A wide one may have left room for those that went before it.
        if any(moved[place][1:]) and sum(widths[each] + _GAP for each in columns) + widths[place] <= width:
            columns[place] = moved.pop(place)
    return [moved[place] for place in sorted(moved)]


def _is_uniform(cells: list[str]) -> bool:
    return len(set(cells[1:])) <= 1


def _laid_out(columns: _Columns, width: int) -> Iterable[list[str]]:
    """The lines of each row. The widest column is narrowed first."""
    ordered = [columns[place] for place in sorted(columns)]
    widths = [min(max(1, *map(width_of, cells)), width) for cells in ordered]
    while sum(widths) + _GAP * (len(widths) - 1) > width and max(widths) > _GAP:
        widths[widths.index(max(widths))] -= 1
    return (list(_lines_of(list(cells), widths, width)) for cells in zip(*ordered, strict=True))


def _lines_of(cells: list[str], widths: list[int], width: int) -> Iterator[str]:
    """A name that is too long for its column stays whole, so that it can be searched for. The row goes on below it."""
    for place, cell in enumerate(cells):
        if " " not in cell and width_of(cell) > widths[place]:
            line = _joined(cells[: place + 1], widths)
            if width_of(line) <= width and all(map(le, map(width_of, cells[:place]), widths)):
                yield line
                cells[: place + 1] = [""] * (place + 1)
    if any(cells):
        yield from (_joined(line, widths) for line in zip_longest(*map(wrapped, cells, widths), fillvalue=""))


def _joined(cells: Sequence[str], widths: list[int]) -> str:
    return (" " * _GAP).join(map(padded, cells, widths)).rstrip()


def _named(columns: list[list[str]], row: int, width: int, lead: str = "  ") -> list[str]:
    """One row's cells with their headings. A line breaks between two of them where it can."""
    lines: list[str] = []
    for text in (f"{cells[0]}: {cells[row]}" for cells in columns if cells[row]):
        if lines and width_of(f"{lines[-1]}; {text}") <= width:
            lines[-1] += f"; {text}"
        else:
            indent = " " * len(lead)
            fits = width_of(text) <= width - len(lead)
            first, *rest = [text] if fits else wrapped(text, width - len(lead) - _GAP)
            lines += [(indent if lines else lead) + first, *(indent + " " * _GAP + each for each in rest)]
    return lines
