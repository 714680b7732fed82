"""Node lists with ranges, such as `n[01-16,20],gpu[1-4]`."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

MAX_NAMES = 100_000
_MAX_NAME_LENGTH = 253
_SHORTEST_RANGE = 10

_ITEM = re.compile(r"(?:\[[^\[\]]*\]|[^,\s])+")
_PLAIN = re.compile(rf"[\w.:-]{{1,{_MAX_NAME_LENGTH}}}", re.ASCII)
_NUMBERED = re.compile(r"([^.]*?)([0-9]{1,12})([^0-9.]*(?:\..*)?)")
_LAST_NUMBER = re.compile(r"(.*?)([0-9]{0,12})", re.DOTALL)
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_SPAN = re.compile(r"\s*([0-9]{1,12})\s*(?:-\s*([0-9]{1,12})\s*)?")

_Spans = list[tuple[range, int]]  # Each span's numbers, with the width that they are padded to.


def expand(lists: Iterable[str], most: int = MAX_NAMES) -> list[str]:
    """The names in order, each once. Raises ValueError, before it builds them, if there are too many."""
    return list(dict.fromkeys(expand_with_repeats(lists, most)))


def expand_with_repeats(lists: Iterable[str], most: int = MAX_NAMES) -> list[str]:
    names: list[str] = []
    for pieces, spans, _ in list(_items(lists, most)):
        if not spans:
            names += pieces
            continue
        choices = [[text] for text in pieces]
        choices[1::2] = [[f"{n:0{width}}" for numbers, width in group for n in numbers] for group in spans]
        names += map("".join, itertools.product(*choices))
    return names


def count(lists: Iterable[str]) -> int:
    """How many names there are, with repeats. It raises what `expand` would, and builds none."""
    return sum(names for _, _, names in _items(lists, MAX_NAMES))


def count_in_field(field: str, lists: Iterable[str]) -> int:
    """The same for a message's field, which has to name a node. The ValueError names the field."""
    try:
        names = count(lists)
    except ValueError as error:
        raise ValueError(f"`{field}`: {error}") from None
    if not names:
        raise ValueError(f"`{field}` names no node")
    return names


def _items(lists: Iterable[str], most: int) -> Iterator[tuple[list[str], list[_Spans], int]]:
    """Each item's text, split at its brackets; what is in those; and how many names it stands for."""
    total = 0
    for item in (item for text in lists for item in _ITEM.findall(text)):
        if total < most and _PLAIN.fullmatch(item):  # A list may have very many of these, so they take a short cut.
            total += 1
            yield [item], [], 1
            continue
        pieces = _BRACKETS.split(item)
        outside, spans, names, digits = "".join(pieces[::2]), [], 1, 0
        if "[" in outside or "]" in outside:
            raise ValueError(f"{item[:80]!r} has a bracket without its partner")
        if not outside.isprintable():
            raise ValueError(f"{item[:80]!r} has a character that can't be in a node's name")
        for text in pieces[1::2]:
            spans.append(group := _spans(text, item))
            names *= sum(len(numbers) for numbers, _ in group)
            digits += max(len(f"{numbers[-1]:0{width}}") for numbers, width in group)
        if (total := total + names) > most:
            raise ValueError(f"{item[:80]!r} takes the list past {most} names")
        if len(outside) + digits > _MAX_NAME_LENGTH:
            raise ValueError(f"{item[:80]!r} is longer than a node's name can be")
        yield pieces, spans, names


def abbreviate(names: Iterable[str]) -> list[str]:
    """A list that expands to the same names, with long runs of numbers written as ranges."""
    families: dict[tuple[str, int, str], list[int]] = {}
    for name in dict.fromkeys(names):
        if match := _NUMBERED.fullmatch(name):
            families.setdefault((match[1], len(match[2]), match[3]), []).append(int(match[2]))
        else:
            families[name, 0, ""] = []
    items = []
    for (start, width, end), numbers in families.items():
        items += [f"{start}{span}{end}" for span in _runs(numbers, width)] or [start]
    return items


def _runs(numbers: list[int], width: int) -> Iterator[str]:
    for _, pairs in itertools.groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0]):
        run = [f"{number:0{width}}" for _, number in pairs]
        yield from [f"[{run[0]}-{run[-1]}]"] if len(run) >= _SHORTEST_RANGE else run


def _spans(text: str, item: str) -> _Spans:
    spans = []
    for span in text.split(","):
        match = _SPAN.fullmatch(span)
        if not match:
            raise ValueError(f"{item[:80]!r} needs numbers in its brackets, as in n[01-16,20]")
        first, last = int(match[1]), int(match[2] or match[1])
        if last < first:
            raise ValueError(f"{item[:80]!r} counts down from {first} to {last}")
        spans.append((range(first, last + 1), len(match[1])))
    return spans


def compress(names: Iterable[str]) -> str:
    """The names in the order given. Neighbours that differ only in their last number share brackets."""
    items: list[str] = []
    for (stem, numbered), group in itertools.groupby(map(_split, names), key=lambda name: (name[0], bool(name[1]))):
        numbers = [number for _, number in group]
        if numbered and len(numbers) > 1:
            items.append(f"{stem}[{_ranges(numbers)}]")
        else:
            items += [stem + number for number in numbers]
    return ",".join(items)


def _split(name: str) -> tuple[str, str]:
    match = _LAST_NUMBER.fullmatch(name)
    assert match
    return match[1], match[2]


def _ranges(numbers: list[str]) -> str:
    """A range's first number sets the padding of the rest, so 09 and 10 join, and 08 and 9 don't."""
    runs = [[numbers[0], numbers[0]]]
    for number in numbers[1:]:
        first, last = runs[-1]
        if number == f"{int(last) + 1:0{len(first)}}":
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(first if first == last else f"{first}-{last}" for first, last in runs)


def with_repeats(counts: Iterable[int]) -> str:
    """A count for each node of a list, with equal neighbours joined: `4(x3),2`."""
    runs = ((each, len(list(run))) for each, run in itertools.groupby(counts))
    return ",".join(f"{each}(x{length})" if length > 1 else str(each) for each, length in runs)


def some_of(names: Sequence[str], most: int = 5) -> str:
    """The first few, for a message."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")
