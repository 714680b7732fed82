"""Slurm's host lists, such as `n[01-16,20],gpu1`. Unlike rmbus's own, they keep their order and their repeats."""

import itertools
import re
from collections.abc import Iterable

from rmbus.config.ranges import expand_with_repeats

_LAST_NUMBER = re.compile(r"(.*?)([0-9]{0,12})", re.DOTALL)


def expand(text: str) -> list[str]:
    """Raises ValueError with the cause if the list is malformed, or has too many names."""
    return expand_with_repeats([text])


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


def compress_sorted(names: Iterable[str]) -> str:
    return compress(sorted(names, key=natural_order))


def natural_order(name: str) -> list[tuple[str, int, str]]:
    """A sort key by which `n2` comes before `n10`."""
    return [(text, len(digits), digits) for text, digits in re.findall(r"([^0-9]*)([0-9]*)", name)]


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
