"""Slurm's host lists, such as `n[01-16,20],gpu1`. Unlike rmbus's own, they keep their order and their repeats."""

import re
from collections.abc import Iterable
from pathlib import Path

from rmbus.config.ranges import compress as compress
from rmbus.config.ranges import expand_with_repeats

_LONGEST_FILE = 2**21


def expand(text: str) -> list[str]:
    """Raises ValueError with the cause if the list is malformed, or has too many names."""
    return expand_with_repeats([text])


def expand_or_read(text: str) -> list[str]:
    """A list that has a slash is the name of a file, which may have comments. Raises OSError too."""
    if "/" in text:
        with Path(text).open(encoding="utf-8-sig") as file:
            text = file.read(_LONGEST_FILE + 1)
        if len(text) > _LONGEST_FILE:
            raise ValueError(f"a file of node names has at most {_LONGEST_FILE} characters")
        text = re.sub(r"#.*", "", text)
    return expand(text)


def compress_sorted(names: Iterable[str]) -> str:
    return compress(sorted(names, key=natural_order))


def natural_order(name: str) -> list[tuple[str, int, str]]:
    """A sort key by which `n2` comes before `n10`."""
    return [(text, len(digits), digits) for text, digits in re.findall(r"([^0-9]*)([0-9]*)", name)]
