"""What a page of the manual shows, and whether real output agrees with it.

A `console` block is a session: a line that starts with `$ ` is typed, and the lines below it are its output. A block
below a line that ends with a file's name and a colon is that file. In output, `...` stands for any text.
"""

import re
from pathlib import Path
from typing import NamedTuple

PAGES = [Path("README.md"), *sorted(Path("docs").glob("*.md"))]

_BLOCK = re.compile(
    r"(?:`(?P<file>[\w-]+\.\w+)`:\n\n)?^```(?P<language>\w*)\n(?P<text>.*?)^```", re.MULTILINE | re.DOTALL
)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
# What differs from run to run. Words, counts and ids are compared exactly.
_VARYING = re.compile(
    r"""127\.0\.0\.1:\d+ | (?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b
    | (?:\d{4}-)?\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d)?(?:\.\d+)?)? | \d+:\d\d(?::\d\d)?   # Dates and times.
    | \b(?:\d+(?:\.\d+)?\ ?(?:ms|s|m|h|d)\ ?)+\b                                          # Durations.
    | [\d.]+\ (?:MB|GB|cpu)\b | \d+\.\d{2,}(?:e-\d+)? | \de-\d+                         # Measurements.
    | \d{5,} | \bn[12]\b                                                  # The cluster's id, and which node.
    """,
    re.VERBOSE,
)


class File(NamedTuple):
    name: str
    text: str


class Command(NamedTuple):
    line: str
    output: str
    span: tuple[int, int]  # Where the output stands in the page.


def blocks(page, language):
    return [block["text"] for block in _BLOCK.finditer(Path(page).read_text()) if block["language"] == language]


def steps(page):
    for block in _BLOCK.finditer(text := page.read_text()):
        if block["language"] == "console":
            for command in _COMMAND.finditer(text, *block.span("text")):
                yield Command(command[1], command[2], command.span(2))
        elif block["file"]:
            yield File(block["file"], block["text"])


def agrees(shown, real):
    pattern = ".*".join(re.escape(part.strip()) for part in _steady(shown).split("..."))
    return bool(re.fullmatch(pattern, _steady(real), re.DOTALL))


def _steady(text):
    lines = (" ".join(_VARYING.sub("#", line).replace("# ", "#").split()) for line in text.splitlines())
    return re.sub(r"#[# ]*", "#", "\n".join(filter(None, lines)))
