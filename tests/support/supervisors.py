"""A real supervisor, with the test in the place of its agent and of the master."""

import socket
import subprocess
import sys
from contextlib import suppress
from itertools import count

import psutil
from msgspec.structs import replace

from rmbus.agent.supervisor.channel import Terms, decode_status, encode_line, socket_path
from rmbus.agent.supervisor.output import output_stem, read_output
from rmbus.messages.orders import Launch, Order, TaskOrder
from tests.support.processes import eventually

_OF_ORDER = set(TaskOrder.__struct_fields__) - set(Launch.__struct_fields__) | {"variables"}


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() == "zombie"
    return True


def words_in(path, count=1):
    return eventually(lambda: path.exists() and len(found := path.read_text().split()) >= count and found)


class Supervised:
    def __init__(self, state_dir, terms=None, *, node="n1", id_prefix=None, **options):
        self.state_dir, self.node = state_dir, node
        self.id_prefix = id_prefix or f"application_{state_dir.parent.stat().st_ino}_"
        command = [sys.executable, "-m", "rmbus.agent.supervisor", str(state_dir)]
        self.process = subprocess.Popen(command, env={"LANG": "C.UTF-8"}, stdin=subprocess.DEVNULL, **options)
        self._socket = socket.socket(socket.AF_UNIX)
        eventually(self._connect)
        self._socket.settimeout(30)
        self._socket.sendall(encode_line(terms or Terms("me", 0, bound=True)))
        self._lines = self._socket.makefile("rb")
        self._numbers, self._tasks, self._launches = count(1), {}, {}
        self.next_status()

    def _connect(self):
        with suppress(OSError), socket_path(self.state_dir) as path:
            self._socket.connect(path)
            return True

    def next_status(self):
        self.status = decode_status(self._lines.readline())
        return self.status

    def order(self):
        """Send an order, and wait until it has been obeyed."""
        seq, tasks = next(self._numbers), list(self._tasks.values())
        order = Order(self.node, self.status.run, 1, seq, tasks, self._launches, id_prefix=self.id_prefix)
        self._socket.sendall(encode_line(order))
        eventually(lambda: self.next_status().obeyed == (1, seq))

    def start(self, command, *, folder="/", user="me", environment=(), grace=5, memory_mb=256, **fields):
        """A command that is a string is run by sh. Other fields go to the task's order or its launch."""
        task = f"{self.id_prefix}{next(self._numbers):04}.0.1"
        command = ["sh", "-c", command] if isinstance(command, str) else list(map(str, command))
        of_order = {name: fields.pop(name) for name in _OF_ORDER if name in fields}
        self._launches[task] = Launch(user, command, folder and str(folder), dict(environment), grace, **fields)
        self._tasks[task] = TaskOrder(task, launch=task, memory_mb=memory_mb, **of_order)
        self._tasks[task].variables["RMBUS_NODE"] = self.node
        self.order()
        return task

    def change(self, task, **fields):
        self._tasks[task] = replace(self._tasks[task], **fields)
        self.order()

    def stop(self, task):
        self.change(task, stop=True)
        return self.end_of(task)

    def end_of(self, task):
        while not (report := next(each for each in self.status.tasks if each.id == task)).cause:
            self.next_status()
        del self._tasks[task], self._launches[task]
        return report

    def run(self, command, **fields):
        return self.end_of(self.start(command, **fields))

    def output_of(self, command, **fields):
        report = self.run(command, **fields)
        assert (report.cause, report.exit_code) == ("exited", 0), report
        return read_output(output_stem(self.state_dir, report.id, "stdout"), 0, 2**20)[1].decode()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._lines.close()
        self._socket.close()
        self.process.terminate()
        self.process.wait(30)
