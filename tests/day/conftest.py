"""One live cluster for all tests in this folder: two heads, nodes n1 and n2, users alice and bob, and the admin ops.

The nodes run only alice's work, as the tests may have no other Unix account. Bob is the user who may not touch it.
A test leaves it as it found it: no work running, both nodes in use, and two heads. It does not use `site`.
"""

import json
import subprocess

import pytest

from tests.support.agents import real_agents
from tests.support.processes import QUICK, RMBUS, environment, eventually
from tests.support.secured import rmbus
from tests.support.site import Site

CONFIG = QUICK.replace("[timing]", 'agents = ["alice"]\n[timing]\nheartbeat = "500ms"')
AGENT = ["--single-user", "--head-user", "head", "--address", "127.0.0.1", "--capacity", "cpu=8,memory=16GB"]


class Day(Site):
    def url_of(self, user):
        return self.broker.url(user)

    def rmbus(self, *arguments, user="alice", **options):
        """A command in this process, which is quick. `rmbus run` and `logs` need real files: use `run` or `popen`."""
        return rmbus(*arguments, env={"RMBUS_BROKER": self.url_of(user), "XDG_STATE_HOME": str(self.folder)}, **options)

    def run(self, *arguments, user="alice", **options):
        return super().run(*arguments, user=user, **options)

    def output(self, *arguments, user="alice"):
        """What a command prints. It must succeed."""
        done = self.rmbus(*arguments, user=user)
        assert done.exit_code == 0, done.output
        return done.stdout.strip()

    def popen(self, *arguments, user="alice", **options):
        """A command as a process of its own, for pipes, terminals and signals."""
        variables = environment(self.folder, self.url_of(user))
        return subprocess.Popen([*RMBUS, *map(str, arguments)], env=variables, **options)

    def submit(self, *arguments, user="alice"):
        return self.output("submit", *arguments, user=user)

    def show(self, app, user="alice"):
        return json.loads(self.output("show", app, "--json", user=user))

    def wait_for(self, app, *statuses, user="alice"):
        eventually(lambda: self.show(app, user)["status"] in statuses)
        return self.show(app, user)

    @property
    def master(self):
        return next(head for head in self.heads if head.metric("rmbus_role", role="master"))

    def take_over(self):
        """Kill the master, wait until the backup serves, and start the killed head again as the backup."""
        old = self.master
        old.kill()
        eventually(lambda: any(head.metric("rmbus_role", role="master") for head in self.heads))
        old.start().wait_until_ready()


@pytest.fixture(scope="package")
def day(broker, tmp_path_factory):
    day = Day(broker, tmp_path_factory.mktemp("day"))
    try:
        day.heads = [day.head(name, CONFIG, wait=False) for name in ("h1", "h2")]
        for head in day.heads:
            head.wait_until_ready()
        with real_agents(day, ["n1", "n2"], *AGENT, user="alice") as day.agents:
            yield day
    finally:
        day.close()
