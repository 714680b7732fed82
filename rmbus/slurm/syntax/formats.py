"""The columns of squeue and sinfo, from `--format` (`%.18i %j`) or `--Format` (`jobid,name:.12`)."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import itemgetter
from typing import Any, Generic, NamedTuple, TypeVar

from rmbus.slurm.errors import printable

MAX_WIDTH = 10_000
MAX_COLUMNS = 1000
NAMED_WIDTH = 20
FITTED = -1  # As a width: that of the widest value.

Row = TypeVar("Row")

_LETTERED = re.compile(r"(?P<dot>\.?)(?P<width>[0-9]*)(?P<key>.?)(?P<suffix>.*)", re.DOTALL)
_LETTERED_OR_FITTED = re.compile(r"(?P<dot>\.?)(?P<width>#|[0-9]*)(?P<key>.?)(?P<suffix>.*)", re.DOTALL)
_NAMED = re.compile(r"(?P<key>[^:]*)(?::(?P<dot>\.?)(?P<width>[0-9]*)(?P<suffix>.*))?", re.DOTALL)


class Field(NamedTuple, Generic[Row]):
    """`key` orders rows by this field, where the order of its text would be wrong."""

    title: str
    show: Callable[[Row], object]
    key: Callable[[Row], Any] | None = None


class Column(NamedTuple, Generic[Row]):
    """A width cuts and pads, unless it is 0."""

    field: Field[Row]
    width: int = 0
    is_right: bool = False
    suffix: str = ""

    def cells(self, rows: Iterable[Row], *, header: bool) -> list[str]:
        texts = [self.field.title] if header else []
        texts += [text if text.isprintable() else printable(text) for text in map(str, map(self.field.show, rows))]
        if width := max(map(len, [self.field.title, *texts])) if self.width == FITTED else self.width:
            pad = str.rjust if self.is_right else str.ljust
            return [pad(text[:width], width) + self.suffix for text in texts]
        return [text + self.suffix for text in texts]


class Layout(NamedTuple, Generic[Row]):
    """`unknown` has the letters or names that are no field. Slurm reports each, and prints the rest all the same."""

    columns: list[Column[Row]]
    unknown: list[str]

    def lines(self, rows: list[Row], *, header: bool) -> Iterator[str]:
        columns = self.columns or [_text("")]
        return map("".join, zip(*(column.cells(rows, header=header) for column in columns), strict=True))


def by_letters(text: str, fields: Mapping[str, Field[Row]], *, may_fit: bool = False) -> Layout[Row]:
    """`%all` is every field. With `may_fit`, `%#P` is as wide as its widest value. Raises ValueError."""
    if text == "%all":
        *first, last = (fields[letter] for letter in sorted(fields, key=str.swapcase))
        return Layout([*(Column(field, suffix="|") for field in first), Column(last)], [])
    prefix, *parts = split_fields(text, "%")
    layout: Layout[Row] = Layout([_text(prefix)] if prefix else [], [])
    for part in filter(None, parts):
        found = (_LETTERED_OR_FITTED if may_fit else _LETTERED).fullmatch(part)
        assert found
        if field := fields.get(found["key"]):
            layout.columns.append(Column(field, width_of(found["width"]), bool(found["dot"]), found["suffix"]))
        else:
            layout.unknown.append(found["key"])
            layout.columns.append(_text(f"%{part}"))
    return layout


def by_names(text: str, fields: Mapping[str, Field[Row]]) -> Layout[Row]:
    """`fields` has the names in lower case. Raises ValueError."""
    layout: Layout[Row] = Layout([], [])
    for part in filter(None, split_fields(text, ",")):
        found = _NAMED.fullmatch(part)
        assert found
        if field := fields.get(found["key"].strip().lower()):
            width = NAMED_WIDTH if found["width"] is None else width_of(found["width"])
            layout.columns.append(Column(field, width, bool(found["dot"]), found["suffix"] or ""))
        else:
            layout.unknown.append(found["key"])
    return layout


def in_order(rows: Iterable[Row], order: str, fields: Mapping[str, Field[Row]]) -> list[Row]:
    """Sorts by letters, as in `P,-t`, where a minus reverses the one after it. Raises ValueError."""
    keys: dict[str, bool] = {}
    for sign, letter in re.findall(r"([-+]?)([^-+,\s])", order):
        if letter not in fields:
            raise ValueError(f"Invalid sort specification: {letter}")
        keys.setdefault(letter, sign == "-")
    ordered = list(rows)
    for letter, is_reversed in reversed(keys.items()):
        pairs = zip(map(fields[letter].key or fields[letter].show, ordered), ordered, strict=True)
        ordered = [row for _, row in sorted(pairs, key=itemgetter(0), reverse=is_reversed)]
    return ordered


def width_of(digits: str) -> int:
    """Raises ValueError."""
    if digits == "#":
        return FITTED
    if len(digits) > 9 or int(digits or 0) > MAX_WIDTH:
        raise ValueError(f"A column is at most {MAX_WIDTH} wide, not {digits[:20]}")
    return int(digits or 0)


def split_fields(text: str, mark: str) -> list[str]:
    if text.count(mark) > MAX_COLUMNS:
        raise ValueError(f"A format has at most {MAX_COLUMNS} fields")
    return text.split(mark)


def _text(text: str) -> Column[Any]:
    return Column(Field("", lambda _: ""), suffix=text)
