"""A small lab with real accounts, in which each part runs either the release or this checkout."""

import json
import shlex
import subprocess
import sys
from contextlib import suppress

import psutil

from rmbus.local.broker import end_with_parent, free_ports
from tests.support.agents import supervisor_of
from tests.support.processes import RMBUS, environment, eventually

RELEASE = "4cbe407"
CONFIG = '[access]\nadmins = ["ann"]\n[timing]\ninit_stability = 0\nnode_stability = 10000\n'
USER = "nobody"  # Tasks run as this Unix account, which every machine has.
NODES = ("n1", "n2")


def build_release(folder):
    """Installs it with its own dependencies, and returns its command."""
    (source := folder / "source").mkdir()
    subprocess.run(["tar", "-x", "-C", source], input=subprocess.check_output(["git", "archive", RELEASE]), check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "venv/bin/python", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, "--constraint", "constraints.txt", "."], cwd=source, check=True)
    return [folder / "venv/bin/rmbus"]


class Lab:
    def __init__(self, broker, release, folder):
        self.broker, self.folder, self.old, self.new = broker, folder, release, RMBUS
        self.rabbitmqctl = shlex.join(broker.control_command())
        self.processes = {}
        (folder / "rmbus.toml").write_text(CONFIG)
        (work := folder / "work").mkdir()
        work.chmod(0o777)
        self.work = work

    def make_accounts(self):
        where = ("--url", f"amqp://127.0.0.1:{self.broker.ports.amqp}/", "--rabbitmqctl", self.rabbitmqctl)
        for arguments in [
            ("add-user", "rmbus-head", "--role", "head"),
            ("add-user", "ann", "--role", "admin"),
            ("add-user", USER),
            ("add-node", *NODES),
        ]:
            self.run(self.old, "access", *arguments, *where, "--out", self.folder / "accounts", user=None)

    def run(self, version, *arguments, user=USER, check=True, umask=0o022):
        command = list(map(str, [*version, *arguments]))
        done = subprocess.run(command, **self._place(user), capture_output=True, text=True, timeout=120, umask=umask)
        assert not (check and done.returncode) and "Traceback" not in done.stderr, (arguments[:3], done.stderr)
        return done

    def ask(self, version, *arguments, **options):
        return json.loads(self.run(version, *arguments, "--json", **options).stdout)

    def submit(self, version, script, *options, **more):
        arguments = ("submit", "--cpu", "1", "--memory", "64MB", "--grace", "1s", *options, "--", "sh", "-c", script)
        return self.run(version, *arguments, **more).stdout.strip()

    def start_head(self, version, name):
        http = f"127.0.0.1:{free_ports(1)[0]}"
        options = ("--name", name, "--http", http, "--config", self.folder / "rmbus.toml")
        self._start(version, name, "rmbus-head", "head", *options)

    def start_agent(self, version, name):
        self._start(version, name, f"rmbus-node-{name}", "agent", "--min-uid", "1", "--capacity", "cpu=8,memory=8GB")

    def stop(self, name):
        self.processes[name].terminate()
        assert self.processes[name].wait(60) == 0, (self.folder / f"{name}.log").read_text()

    def stop_supervisor(self, name):
        if supervisor := supervisor_of(self.folder / name):
            supervisor.terminate()
            eventually(lambda: not supervisor_of(self.folder / name))

    def close(self):
        for name, process in self.processes.items():
            process.kill()
            process.wait()
            print(f"--- {name}\n{(self.folder / f'{name}.log').read_text()[-4000:]}")
        for name in NODES:
            with suppress(psutil.Error):
                self.stop_supervisor(name)

    def _start(self, version, name, user, *arguments):
        command = list(map(str, [*version, *arguments, "--state-dir", self.folder / name]))
        with (self.folder / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                command, **self._place(user), stdout=log, stderr=log, umask=0o022, preexec_fn=end_with_parent
            )

    def _place(self, user):
        (line,) = shlex.split((self.folder / f"accounts/{user}.env").read_text()) if user else [""]
        variables = environment(self.folder, line.removeprefix("RMBUS_BROKER="))
        return {"cwd": self.work, "env": variables | {"PYTHONPATH": ""}, "stdin": subprocess.DEVNULL}
