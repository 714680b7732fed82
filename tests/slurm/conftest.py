"""One live cluster for all tests in this folder: nodes n1 and n2 of 4 CPUs, 8,000 MB and 2 GPUs, and the user alice.

`slurm` runs commands in the test's own folder, and cancels the work that the test leaves.
"""

import json
import shlex
import subprocess

import pytest

from rmbus.slurm.install import install
from tests.support.agents import real_agents
from tests.support.processes import QUICK, environment, eventually
from tests.support.secured import rmbus
from tests.support.site import Site

CONFIG = QUICK.replace("[timing]", 'agents = ["alice"]\n[timing]\nheartbeat = "500ms"')
AGENT = ["--single-user", "--head-user", "head", "--address", "127.0.0.1", "--capacity", "cpu=4,memory=8000MB,gpu=2"]


class Slurm:
    def __init__(self, site, folder):
        self.site, self.folder = site, folder

    def variables(self, user="alice"):
        variables = environment(self.site.folder, self.site.broker.url(user))
        return variables | {"PATH": f"{self.site.folder}/bin:{variables['PATH']}", "USER": user, "LOGNAME": user}

    def run(self, line, stdin="", user="alice"):
        """A line of bash, with the commands on its PATH."""
        options = {"cwd": self.folder, "env": self.variables(user), "capture_output": True, "text": True}
        return subprocess.run(["bash", "-c", line], input=stdin, timeout=60, **options)

    def output(self, line, stdin="", user="alice"):
        """What it prints. It must succeed."""
        done = self.run(line, stdin, user)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def sbatch(self, flags="", body="true"):
        """Submits a bash script, and returns its id."""
        return self.output(f"sbatch --parsable {flags}", f"#!/bin/bash\n{body}\n")

    def rmbus(self, line, user="alice"):
        """What an `rmbus` command prints. It runs in this process, which is quick, and must succeed."""
        done = rmbus(*shlex.split(line), env=environment(self.site.folder, self.site.broker.url(user)))
        assert done.exit_code == 0, done.output
        return done.stdout.strip()

    def show(self, job):
        return json.loads(self.rmbus(f"show {job} --json"))

    def finish(self, job):
        """Waits for the job's end, and returns the lines of its default output file."""
        eventually(lambda: "ended" in self.show(job))
        return self.lines(f"slurm-{job}.out")

    def lines(self, name):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []


@pytest.fixture(scope="package")
def slurm_site(broker, tmp_path_factory):
    site = Site(broker, tmp_path_factory.mktemp("slurm"))
    try:
        install(site.folder / "bin")
        site.head(config=CONFIG)
        with real_agents(site, ["n1", "n2"], *AGENT, user="alice"):
            yield site
    finally:
        site.close()


@pytest.fixture
def slurm(slurm_site, tmp_path):
    def ask(kind, **fields):
        return admin.call({"type": kind, **fields}, "rmbus.apps")

    def live():
        return [app["id"] for app in ask("query_apps", statuses=["waiting", "running"])["apps"]]

    admin = slurm_site.wire("ops")
    yield Slurm(slurm_site, tmp_path)
    for app in live():
        ask("cancel", id=app)
    eventually(lambda: not live())
