"""The supervisor's loop: `python -m rmbus.agent.supervisor STATE_DIR [--stay]`.

The supervisor starts a node's tasks and outlives the agent, so that tasks survive the agent's restart. It is one
thread, which waits for nothing but its selector: the agent's socket, tasks' pipes, and signals. `keeper.py` compares
each order with what runs. `running.py` starts and reaps processes, and four times a second has each task (`task.py`)
look at its memory and its clocks. Whatever may hang, such as entering a folder, happens in the task's own process.

It exits when it has neither an agent nor anything to keep for one, unless it is told to stay.
"""

import argparse
import ctypes
import resource
import selectors
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path

from rmbus.agent.supervisor.channel import Terms, decode_request, encode_line, socket_path
from rmbus.agent.supervisor.keeper import PULSE_SECONDS, Keeper
from rmbus.agent.supervisor.spawning import reset_signals
from rmbus.locks import take_lock

_WATCH_SECONDS = 0.25
_GATHER_SECONDS = 0.005
_FIRST_AGENT_SECONDS = 10
_PR_SET_CHILD_SUBREAPER = 36
_READ_BYTES = 2**20


class Supervisor:
    def __init__(self, state_dir: Path, *, stay: bool) -> None:
        self._selector = selectors.DefaultSelector()
        self._keeper = Keeper(state_dir, _new_run(state_dir / "run"), self._selector)
        self._stay = stay
        self._agent: socket.socket | None = None
        self._terms: Terms | None = None
        self._received = b""
        self._unsent = b""
        self._pulse_at = 0.0
        self._gather_until: float | None = None  # Set by the first start after a status.
        self._listener = socket.socket(socket.AF_UNIX)
        with socket_path(state_dir) as path:
            Path(path).unlink(missing_ok=True)
            self._listener.bind(path)
            Path(path).chmod(0o600)
        self._listener.listen()
        self._selector.register(self._listener, selectors.EVENT_READ, self._accept)
        self._signals, self._alarm = socket.socketpair()
        self._alarm.setblocking(False)
        signal.set_wakeup_fd(self._alarm.fileno(), warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: None)
        self._selector.register(self._signals, selectors.EVENT_READ, self._hear_signals)

    def run(self) -> None:
        keeper, started = self._keeper, time.monotonic()
        watch_at = started
        while keeper.running.must_watch or not self._may_exit(started):
            for key, _ in self._selector.select(max(self._wake_at(watch_at) - time.monotonic(), 0)):
                key.data()
            if self._terms and keeper.unstarted:
                keeper.start_some(self._terms)
                self._gather_until = self._gather_until or time.monotonic() + _GATHER_SECONDS
            if time.monotonic() >= watch_at:
                if keeper.running.must_watch:
                    keeper.running.watch()
                watch_at = time.monotonic() + _WATCH_SECONDS
            self._send_status()

    def _wake_at(self, watch_at: float) -> float:
        keeper = self._keeper
        if keeper.unstarted:
            return 0
        if self._unsent or self._agent is None:
            return watch_at
        if keeper.has_news and self._gather_until:
            return min(self._gather_until, watch_at)
        return watch_at if keeper.running.must_watch else self._pulse_at

    def _may_exit(self, started: float) -> bool:
        awaited = self._terms is None and time.monotonic() - started < _FIRST_AGENT_SECONDS
        return self._keeper.is_parting or not (self._agent or self._stay or awaited or not self._keeper.is_empty)

    def _hear_signals(self) -> None:
        if set(self._signals.recv(4096)) & {signal.SIGTERM, signal.SIGINT}:
            self._keeper.part()
        self._keeper.running.reap()

    def _accept(self) -> None:
        self._hang_up()
        self._agent, _ = self._listener.accept()
        self._agent.setblocking(False)
        self._selector.register(self._agent, selectors.EVENT_READ, self._hear_agent)
        self._keeper.has_news = True

    def _hear_agent(self) -> None:
        try:
            data = self._agent.recv(_READ_BYTES) if self._agent else b""
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._hang_up()
            if self._terms and self._terms.bound:
                self._keeper.part()
        *lines, self._received = (self._received + data).split(b"\n")
        for request in map(decode_request, lines):
            if isinstance(request, Terms):
                self._terms = request
            elif self._terms:
                self._keeper.obey(request)

    def _is_gathering(self) -> bool:
        """Short tasks that start together end together, and the master spends hardly more on many than on one."""
        return bool(self._keeper.running.by_id) and time.monotonic() < (self._gather_until or 0)

    def _send_status(self) -> None:
        """A frozen agent must not hold the supervisor up, so this never waits."""
        now = time.monotonic()
        is_due = (self._keeper.has_news and not self._is_gathering()) or now >= self._pulse_at
        if self._agent and is_due and not self._unsent:
            self._gather_until = None
            self._pulse_at = now + PULSE_SECONDS - _WATCH_SECONDS  # A busy loop looks only that often.
            self._unsent = encode_line(self._keeper.take_status())
        if self._agent and self._unsent:
            with suppress(OSError):
                self._unsent = self._unsent[self._agent.send(self._unsent) :]

    def _hang_up(self) -> None:
        if self._agent:
            self._selector.unregister(self._agent)
            self._agent.close()
        self._agent, self._received, self._unsent = None, b"", b""


def _new_run(path: Path) -> int:
    """It must grow even if the clock has been set back."""
    run = time.time_ns() // 1_000_000
    with suppress(OSError, ValueError):
        run = max(run, int(path.read_text()) + 1)
    with suppress(OSError):
        path.write_text(str(run))
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a node's tasks for its rmbus agent.")
    parser.add_argument("state_dir", type=Path)
    parser.add_argument("--stay", action="store_true", help="keep running with no agent and no tasks")
    arguments = parser.parse_args()
    taken = SystemExit(f"a supervisor already runs from {arguments.state_dir}")
    with take_lock(arguments.state_dir / "supervisor.lock", taken):
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
        reset_signals()
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65_536), most_files))  # A task takes up to six.
        Supervisor(arguments.state_dir.resolve(), stay=arguments.stay).run()


if __name__ == "__main__":
    main()
