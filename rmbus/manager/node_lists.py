"""Checking a request's list of nodes."""

import re
from collections.abc import Collection, Sequence

from rmbus.config.ranges import count, count_in_field, expand, some_of
from rmbus.messages.replies import Refused

MAX_PARTS_OF_LIST = 20_000  # Reading each takes the master's time.
_MOST_LOOKED_UP = 1000  # A longer list was written by a program.
_PART = re.compile(r"[^,\s\[\]]+")


def check_node_list(field: str, ranges: list[str]) -> None:
    if len(_PART.findall(",".join(ranges))) > MAX_PARTS_OF_LIST:
        cause = f"`{field}` is written with more than {MAX_PARTS_OF_LIST} names and numbers"
        raise Refused("too_large", f"{cause}; use ranges, such as n[01-16]")
    try:
        count_in_field(field, ranges)
    except ValueError as error:
        raise Refused("invalid", str(error)) from None


def misspelled_nodes(known: Collection[str], ranges: Sequence[str]) -> list[str]:
    """A warning, if a checked list has names that no node has. That is no error, as such a node may yet join."""
    if not (ranges and known and count(ranges) <= _MOST_LOOKED_UP):
        return []
    unknown = [name for name in expand(ranges) if name not in known]
    return [f"there is no node named {some_of(unknown)}"] if unknown else []
