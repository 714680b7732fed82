"""The examples in the README and the manual run as they are written."""

import json
import re
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from rmbus.messages import codec
from rmbus.messages.events import State, SystemEvent
from rmbus.messages.replies import Reply
from tests.support.agents import real_agents
from tests.support.processes import environment
from tests.support.wire import job


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", Path(page).read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def variables(shared_site):
    head, wire = shared_site.head(), shared_site.wire()
    wire.add_nodes("sim1", "sim2", "sim3")
    wire.report(job("job1", "alice", 1))
    with real_agents(shared_site, ["here"], "--single-user"):
        yield environment(shared_site.folder, shared_site.url) | {
            "RMBUS_METRICS": f"http://127.0.0.1:{head.port}/metrics"
        }


@pytest.mark.parametrize(
    ("page", "number", "expected"),
    [
        ("README.md", 0, '"sim1":"offline"'),
        ("README.md", 1, "job1 alice 1"),
        ("docs/history.md", 0, "gaps: []"),
        ("docs/python.md", 0, "succeeded [b'hello"),
        ("docs/python.md", 1, "'sim2': 'offline'"),
        ("docs/python.md", 2, "succeeded hello"),
        ("docs/python.md", 3, "'job1': "),
        ("docs/python.md", 4, "start a"),
        ("docs/interactive.md", 0, "0 5"),
    ],
)
def test_python_examples(variables, page, number, expected):
    command = [sys.executable, "-c", examples(page, "python")[number]]
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as example:
        try:
            assert expected in example.stdout.readline()
        finally:
            example.kill()


def test_the_scrape_example(variables):
    (scrape,) = (each for each in examples("README.md", "sh") if "curl" in each)
    assert 'rmbus_nodes{status="online"}' in subprocess.check_output(["sh", "-c", scrape], env=variables, text=True)


@pytest.mark.parametrize(
    "text",
    [
        text
        for page in sorted(Path("docs").glob("*.md"))
        for text in examples(page, "json")
        if text.startswith('{"type"')
    ],
    ids=lambda text: json.loads(text)["type"],
)
def test_json_examples_are_valid_messages(text):
    kinds = {"state": State, "system": SystemEvent, "reply": Reply} | {
        name: kind for own in codec.ACCEPTED.values() for name, kind in own.items()
    }
    assert msgspec.json.decode(text, type=kinds[json.loads(text)["type"]])


@pytest.mark.parametrize("page", [Path("README.md"), *sorted(Path("docs").glob("*.md"))], ids=str)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-").lower() for each in headings], target
    assert page.name == "README.md" or f"({page})" in Path("README.md").read_text()
