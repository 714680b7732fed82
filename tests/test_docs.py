"""The examples in the README and the manual run as they are written, and print what the pages show."""

import json
import re
from pathlib import Path

import msgspec
import pytest

from rmbus.messages import codec
from rmbus.messages.events import State, SystemEvent
from rmbus.messages.replies import Reply
from tests.manual import reference
from tests.manual.examples import PAGES, Command, agrees, blocks, steps
from tests.manual.reader import disagreements, shell_for

# A benchmark's output is the page's figures, and takes minutes to get.
WITH_EXAMPLES = [page for page in PAGES if page.stem != "benchmarks"]


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=pytest.mark.xdist_group(f"manual{n % 3}")) for n, page in enumerate(WITH_EXAMPLES)],
    ids=str,
)
def test_examples_print_what_the_page_shows(page, broker, tmp_path):
    assert any(isinstance(step, Command) and step.output for step in steps(page))
    with shell_for(page, broker, tmp_path) as shell:
        for command, real in disagreements(page, shell):
            pytest.fail(f"$ {command.line}\n{real}\nThe page shows:\n{command.output}\n`make manual` rewrites it.")


@pytest.mark.parametrize(
    ("shown", "real", "expected"),
    [
        ("ended 2027-01-05 08:00:00 after 1m 5s", "ended  2026-12-29 17:30:01 after 250ms", True),
        ("http://127.0.0.1:9780/", "http://127.0.0.1:42601/", True),
        ("first\n...\nlast", "first\nsecond\nthird\nlast", True),
        ("4 tasks failed", "5 tasks failed", False),
        ("hello", "hello\nTraceback", False),
        ("", "Error", False),
    ],
)
def test_only_times_and_measurements_may_differ(shown, real, expected):
    assert agrees(shown, real) == expected


def test_the_command_reference_is_that_of_the_commands():
    assert reference.PAGE.read_text() == reference.text(), "`make manual` writes it again"


@pytest.mark.parametrize(
    "text",
    [text for page in PAGES for text in blocks(page, "json") if text.startswith('{"type"')],
    ids=lambda text: json.loads(text)["type"],
)
def test_json_examples_are_valid_messages(text):
    kinds = {"state": State, "system": SystemEvent, "reply": Reply} | {
        name: kind for own in codec.ACCEPTED.values() for name, kind in own.items()
    }
    assert msgspec.json.decode(text, type=kinds[json.loads(text)["type"]])


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-").lower() for each in headings], target
    assert page.name == "README.md" or f"({page})" in Path("README.md").read_text()
