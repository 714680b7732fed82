"""Reading a script or a list of items from a file, however it was saved."""

import codecs
import re
from typing import BinaryIO

from rmbus.messages.scripts import MAX_ITEM_BYTES, MAX_ITEM_LENGTH, MAX_ITEMS, MAX_SCRIPT_BYTES

DIRECTIVE = re.compile(r"\s*(?:#RMBUS(?=[\s-]|$)|(?i:#\s*RMBUS)(?=\s+-))(?P<flags>.*)")


def read_script(file: BinaryIO) -> str:
    """Its text, with Unix line endings. Raises ValueError."""
    text = _read_text(file, MAX_SCRIPT_BYTES, "run it as a command instead")
    # The kernel wants #! in the first two bytes. Blank lines above it move below it, so that no line's number changes.
    return re.sub(r"\A(\s+)(#!.*)", lambda found: found[2] + "\n" * found[1].count("\n"), text)


def has_directives(script: str) -> bool:
    return any(map(DIRECTIVE.match, script.split("\n")))


def read_items(file: BinaryIO) -> list[str]:
    """Its lines, less blank ones and the spaces around each. Raises ValueError."""
    hint = "submit an array, and let each task read its line"
    lines = [line.strip() for line in _read_text(file, MAX_ITEM_BYTES, hint).split("\n")]
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_ITEM_LENGTH:
            raise ValueError(f"line {number} has more than {MAX_ITEM_LENGTH} characters")
    items = list(filter(None, lines))
    if not items:
        raise ValueError("it has no lines")
    if len(items) > MAX_ITEMS:
        raise ValueError(f"it has more than {MAX_ITEMS} lines; {hint}")
    return items


def _read_text(file: BinaryIO, most: int, hint: str) -> str:
    data = file.read(most + 1)
    if len(data) > most:
        raise ValueError(f"it has more than {most // 1024} KiB; {hint}")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in data:
        raise ValueError("it is UTF-16 or binary; save it as UTF-8 text")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8; save the file as UTF-8") from None
    # In a file that has newlines, a carriage return inside a line is meant, as for a progress bar.
    return "\n".join(line.rstrip("\r") for line in text.split("\n")) if "\n" in text else text.replace("\r", "\n")
