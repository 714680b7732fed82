"""rmbus as users install it, away from the checkout: `make test-package`. It takes what is committed."""

import re
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from tests.support.processes import environment, eventually

CHECKOUT = Path.cwd()


def wheel(folder):
    subprocess.check_call(["git", "clone", "--quiet", CHECKOUT, folder / "clone"])
    subprocess.check_call([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "./clone"], cwd=folder)
    return next(folder.glob("rmbus-*.whl"))


def git(_folder):
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", [wheel, git])
def test_an_installed_rmbus_runs_a_job_and_serves_its_dashboard(source, tmp_path):
    away = {"cwd": tmp_path, "env": environment(tmp_path) | {"PYTHONPATH": ""}}
    rmbus, log = tmp_path / "venv/bin/rmbus", tmp_path / "log"
    subprocess.check_call([sys.executable, "-m", "venv", "venv"], **away)
    subprocess.check_call(["venv/bin/pip", "install", "--quiet", source(tmp_path)], **away)
    with log.open("w") as output, subprocess.Popen([rmbus, "up"], stdout=output, stderr=output, **away) as up:
        try:
            address = eventually(lambda: re.search(r"(http://\S+)/metrics", log.read_text()), 120)[1]
            assert subprocess.check_output([rmbus, "run", "--cpu", "0.1", "echo", "hello"], **away) == b"hello\n"
            web = CHECKOUT / "rmbus/web"
            for file in (each for each in web.rglob("*") if each.suffix in (".html", ".css", ".js", ".mjs", ".svg")):
                path = "/" if file.name == "index.html" else f"/{file.relative_to(web)}"
                with urllib.request.urlopen(address + path) as response:
                    assert response.read() == file.read_bytes()
        finally:
            up.send_signal(signal.SIGINT)
    assert up.returncode == 0
