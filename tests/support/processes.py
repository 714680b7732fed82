"""rmbus's own commands, as processes."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from rmbus.local.broker import end_with_parent, free_ports

RMBUS = [sys.executable, "-m", "rmbus"]
# Nodes are never lost, and a new cluster is ready at once.
QUICK = """
[access]
admins = ["ops"]
[timing]
lease = "1s"
init_stability = 0
node_stability = 10000
"""


def eventually(check, seconds=30):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.03)
    return result


def environment(home, url=""):
    return {**os.environ, "XDG_STATE_HOME": str(home), "RMBUS_BROKER": url}


class Process:
    def __init__(self, arguments, folder, name, url=""):
        self.log_path = folder / f"{name}.log"
        self._arguments, self._environment = arguments, environment(folder, url)
        self.start()

    def start(self):
        with self.log_path.open("ab") as log:
            self.popen = subprocess.Popen(
                [*RMBUS, *map(str, self._arguments)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._environment,
                preexec_fn=end_with_parent,
            )
        return self

    @property
    def log(self):
        return self.log_path.read_text()

    def log_lines(self):
        return [json.loads(line) for line in self.log.splitlines() if line.startswith("{")]

    def send(self, number):
        self.popen.send_signal(number)

    def stop(self, number=signal.SIGTERM):
        self.popen.send_signal(number)
        return self.popen.wait(30)

    def kill(self):
        self.stop(signal.SIGKILL)


class HeadProcess(Process):
    def __init__(self, urls, folder, name="h1", config=QUICK, state_dir=None, flags=()):
        self.name, (self.port,) = name, free_ports(1)
        self.config_path = folder / f"{name}.toml"
        self.state_dir = state_dir or folder / name
        arguments = ["head", "--name", name, "--http", f"127.0.0.1:{self.port}", "--state-dir", self.state_dir]
        if config is not None:
            self.config_path.write_text(config)
            arguments += ["--config", self.config_path]
        super().__init__([*arguments, *flags], folder, name, urls if isinstance(urls, str) else ",".join(urls))

    def get(self, path):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def metric(self, name, **labels):
        """The sum of the samples that have these labels, or None if there are none."""
        samples = (s for family in text_string_to_metric_families(self.get("/metrics")[1]) for s in family.samples)
        values = [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]
        return sum(values) if values else None

    def wait_until_ready(self, seconds=30):
        def is_ready():
            assert self.popen.poll() is None, self.log
            return self.get("/readyz")[0] == 200

        eventually(is_ready, seconds)
        return self
