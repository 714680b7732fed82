"""What a script must be like, and what an item does to a command."""

import re

MAX_SCRIPT_BYTES = 256 * 1024
MAX_ITEMS = 100_000
MAX_ITEM_BYTES = 512 * 1024  # Of all of a job's items.
MAX_ITEM_LENGTH = 16 * 1024
ITEM_MARK = "{}"

_FIRST_LINE = re.compile(r"#![ \t]*(?P<program>\S+)[ \t]*(?P<argument>.*?)[ \t]*$", re.MULTILINE)


def interpreter_of(script: str) -> list[str]:
    """As the kernel reads a #! line: a program, and the rest of the line as one argument."""
    found = _FIRST_LINE.match(script[:1024])
    return list(filter(None, found.groups())) if found else ["/bin/sh"]


def check_script(script: str, name: str) -> None:
    """Raises ValueError."""
    if len(script.encode()) > MAX_SCRIPT_BYTES:
        raise ValueError(f"`script` has more than {MAX_SCRIPT_BYTES // 1024} KiB; run the file as a command instead")
    if not script.strip():
        raise ValueError("`script` is empty")
    if script.startswith("\ufeff"):
        raise ValueError("`script` starts with a byte order mark; save it as UTF-8 without one")
    if "\r" in script.partition("\n")[0]:
        raise ValueError("`script` has Windows (CRLF) line endings; save it with Unix (LF) ones")
    if not (_FIRST_LINE.match(script[:1024]) or name.lower().endswith(".sh")):
        raise ValueError("`script` must start with a line that names its interpreter, such as #!/bin/bash")


def check_items(items: list[str]) -> None:
    """Raises ValueError."""
    if len("".join(items).encode()) > MAX_ITEM_BYTES:
        raise ValueError(f"`items` has more than {MAX_ITEM_BYTES // 1024} KiB; let each task read its line of the file")


def takes_item(argument: str) -> bool:
    """An argument with spaces is mostly a program, as for `sh -c`, where an item would be read as code."""
    return ITEM_MARK in argument and len(argument.split(maxsplit=1)) == 1


def with_item(command: list[str], item: str) -> list[str]:
    """The item takes the place of each {}, or else is the last argument."""
    if not any(map(takes_item, command)):
        return [*command, item]
    return [each.replace(ITEM_MARK, item) if takes_item(each) else each for each in command]


def check_command_with_items(command: list[str], items: list[str], most: int) -> None:
    """Raises ValueError if many marks would make a small message into a huge command."""
    if sum(each.count(ITEM_MARK) for each in command) * max(map(len, items)) > most:
        raise ValueError(f"`items` would make a command of more than {most} characters")
