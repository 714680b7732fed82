"""Real agents and supervisors, and what can be seen of their tasks from outside: marks, and the process table."""

import math
import time
from contextlib import contextmanager, suppress

import psutil

from tests.faults.attempts import Execution
from tests.support.agents import supervisor_of
from tests.support.processes import Process


class Node:
    def __init__(self, name, folder, urls, home=None):
        self.name, self.state_dir = name, folder / (home or name)
        self.outages = []
        options = ["--name", name, "--state-dir", self.state_dir, "--capacity", "cpu=2,memory=4GB"]
        self.agent = Process(["agent", "--single-user", *options], folder, home or name, ",".join(urls))

    @property
    def supervisor(self):
        return supervisor_of(self.state_dir)

    @contextmanager
    def outage(self):
        self.outages.append(span := [time.time(), math.inf])
        yield
        span[1] = time.time()

    def close(self):
        """A supervisor outlives its agent."""
        self.agent.kill()
        with suppress(psutil.Error):
            if supervisor := self.supervisor:
                supervisor.resume()
                supervisor.terminate()


class Marks:
    """The file that every run of `task.sh` appends to."""

    def __init__(self, path, nodes):
        self.path = path
        self._nodes = nodes
        self._by_process = {}
        self._offset = 0
        path.touch()

    def executions(self):
        with self.path.open("rb") as file:
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        for line in lines:
            pid, app, task, attempt, node, when, state = line.decode().split()
            first = Execution(app, int(task), int(attempt), node, float(when), self._nodes[node].outages)
            execution = self._by_process.setdefault((pid, app, task, attempt), first)
            execution.ended, execution.exit_code = float(when), None if state == "running" else int(state)
        return list(self._by_process.values())

    def processes(self):
        """The tasks that run now, and their daemons."""
        everyone = psutil.process_iter(["cmdline"])
        return [process for process in everyone if str(self.path) in (process.info["cmdline"] or ())]
