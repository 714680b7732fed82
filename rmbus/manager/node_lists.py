"""Checking a request's list of nodes."""

import re

from rmbus.config.ranges import count_in_field
from rmbus.messages.replies import Refused

MAX_PARTS_OF_LIST = 20_000  # Reading each takes the master's time.
_PART = re.compile(r"[^,\s\[\]]+")


def check_node_list(field: str, ranges: list[str]) -> None:
    if len(_PART.findall(",".join(ranges))) > MAX_PARTS_OF_LIST:
        cause = f"`{field}` is written with more than {MAX_PARTS_OF_LIST} names and numbers"
        raise Refused("too_large", f"{cause}; use ranges, such as n[01-16]")
    try:
        count_in_field(field, ranges)
    except ValueError as error:
        raise Refused("invalid", str(error)) from None
