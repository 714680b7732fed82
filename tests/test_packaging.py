"""rmbus declares what it imports, finds RabbitMQ however it is packaged, and is a polite guest in other programs."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from rmbus.doctor.broker import check_settings
from rmbus.local.broker import find_rabbitmq

GUEST = """
import asyncio, logging, sys, aiormq, structlog
from pamqp import decode, header

def settings():
    loggers = [logging.getLogger(name) for name in ("", "aiormq", "aiormq.connection", "pamqp")]
    logs = [(each.level, list(each.handlers), list(each.filters)) for each in loggers], structlog.is_configured()
    return logs, header.ContentHeader.unmarshal, dict(decode.METHODS), aiormq.Connection.FRAME_BUFFER_SIZE

async def main():
    from rmbus.client import Client
    async with Client(sys.argv[1]) as client:
        print((await client.heads()).master)

before = settings()
asyncio.run(main())
assert settings() == before
"""


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_every_direct_import_is_declared():
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    declared = {re.match(r"[\w-]+", each)[0] for each in project["dependencies"] + extras["gpu"] + extras["plot"]}
    modules = {name.partition(".")[0] for file in Path("rmbus").rglob("*.py") for name in imported_by(file)}
    modules -= {*sys.stdlib_module_names, "rmbus", "pytest"}  # Only pytest loads the fixture that imports it.
    owners = packages_distributions()
    assert {owners[name][0].lower().replace("_", "-") for name in modules} <= declared


def test_the_client_changes_no_library_and_no_logger(site):
    site.head()
    assert subprocess.check_output([sys.executable, "-c", GUEST, site.url], text=True) == "h1\n"


@pytest.mark.parametrize("is_link", [True, False], ids=["Debian's", "RabbitMQ's own"])
def test_the_server_is_found_behind_its_wrapper(tmp_path, monkeypatch, is_link):
    real, wrapper = tmp_path / "lib/rabbitmq/bin", tmp_path / "sbin/rabbitmq-server"
    real.mkdir(parents=True)
    wrapper.parent.mkdir()
    for name in ("rabbitmq-server", "rabbitmq-env", "rabbitmq-script-wrapper"):
        (real / name).touch(0o755)
    wrapper.symlink_to(real / "rabbitmq-script-wrapper") if is_link else wrapper.touch(0o755)
    monkeypatch.setenv("PATH", str(wrapper.parent))
    assert find_rabbitmq()[0] == real / "rabbitmq-server"


def test_the_doctor_reads_the_status_of_rabbitmq_4_1_and_4_3():
    status = {"net_ticktime": 10, "disk_free_limit": 2 * 10**9, "listeners": []}
    cluster = {"alarms": [], "disk_nodes": ["r@a", "r@b", "r@c"], "running_nodes": "r@cr@a"}
    assert [each.message for each in check_settings(status, cluster, 10)] == ["broker nodes are down or cut off: r@b"]
