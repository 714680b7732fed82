"""systemd's own checks of the units, and their commands run without systemd."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from rmbus.local.broker import end_with_parent, free_ports
from tests.support.processes import QUICK, environment, eventually

UNITS = sorted(Path("deploy").glob("*.service"))


def installed_here(unit):
    return unit.read_text().replace("/opt/rmbus", sys.prefix)


def test_systemd_has_no_complaint(tmp_path):
    for unit in UNITS:
        (tmp_path / unit.name).write_text(installed_here(unit))
    (drop_ins := tmp_path / "rmbus-head.service.d").mkdir()
    (drop_ins / "tls.conf").write_text(Path("deploy/rmbus-head-tls.conf").read_text())
    command = ["systemd-analyze", "verify", *(tmp_path / unit.name for unit in UNITS)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@pytest.mark.parametrize("name", ["head", "agent"])
def test_what_faces_the_network_has_an_exposure_of_at_most_3(name):
    command = ["systemd-analyze", "security", "--offline=true", "--threshold=30", f"deploy/rmbus-{name}.service"]
    subprocess.run(command, check=True)


@pytest.fixture
def start(site):
    """Runs a unit's command in a process group of its own, with its files under the test's folder."""

    def start_unit(name, options=""):
        (line,) = re.findall(r"^ExecStart=(.*)", installed_here(Path(f"deploy/rmbus-{name}.service")), re.MULTILINE)
        line = re.sub(r" /(etc/rmbus|var/lib)/", f" {site.folder}/", line).replace("$OPTIONS", options)
        variables = environment(site.folder, site.url)
        process = subprocess.Popen(shlex.split(line), env=variables, start_new_session=True, preexec_fn=end_with_parent)
        stack.callback(process.wait, 30)
        stack.callback(process.terminate)
        return process

    with ExitStack() as stack:
        yield start_unit


def test_a_task_outlives_every_process_of_the_agents_unit(site, start):
    (site.folder / "rmbus.toml").write_text(QUICK)
    start("head", f"--http 127.0.0.1:{free_ports(1)[0]}")
    agent = start("agent", "--single-user")
    eventually((site.folder / "rmbus-agent/agent.lock").exists)
    supervisor = start("supervisor")
    script = "echo $$ >> pids; until [ -e go ]; do sleep 0.1; done; exit 7"
    eventually(lambda: site.run("status").returncode == 0, 60)
    run = site.start("run", "run", "--chdir", site.folder, "--", "sh", "-c", script)
    eventually((site.folder / "pids").exists, 60)

    os.killpg(agent.pid, signal.SIGTERM)
    assert agent.wait(30) == 0
    start("agent", "--single-user")
    (site.folder / "go").touch()
    assert run.popen.wait(60) == 7
    assert len((site.folder / "pids").read_text().split()) == 1
    assert supervisor.poll() is None
    assert not (site.folder / "rmbus-agent/supervisor.log").exists()


def test_the_agent_starts_no_supervisor_inside_its_sandbox(site, start, capfd):
    assert start("agent", "--single-user").wait(90) == 1
    assert "no supervisor has run from" in capfd.readouterr().err
