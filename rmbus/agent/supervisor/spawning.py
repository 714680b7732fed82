"""Starting a task's command without ever waiting for it.

The general way is to fork, and let the child do the rest (see `child.py`). But forking Python costs more than a short
task does. So where the child has nothing to do but exec, and nothing can hang, the command is started by `vfork`,
which suspends the supervisor until the exec. If that fails, nothing has run, and the general way finds the cause.
"""

import os
import pwd
import re
import resource
import select
import signal
import subprocess
import termios
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from rmbus.agent.supervisor.child import MESSAGE_BYTES, become_task
from rmbus.agent.supervisor.recipe import Recipe
from rmbus.messages.sessions import TerminalSize
from rmbus.messages.task_calls import RLIMIT_TAG

# File systems that wait for a server or a daemon. systemd automounts binfmt_misc everywhere, which is harmless.
_MAY_HANG = re.compile(
    rb" - (nfs4?|fuse(blk)?(\.\S+)?|cifs|smb3|lustre|gpfs|beegfs|ceph|9p|afs|virtiofs|wekafs|panfs|pvfs2|gfs2|ocfs2) "
    rb"|(?<!/binfmt_misc) rw\S*( \S+:\d+)* - autofs "
)
# The supervisor can take on these limits for a moment, for a child to inherit, with no danger to itself.
_HARMLESS = {resource.RLIMIT_CORE, resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC, resource.RLIMIT_MEMLOCK, RLIMIT_TAG}
_AMPLE_STACK = 2**22
_IUTF8 = 0x4000  # Backspace erases a whole character. Python has no name for this flag before 3.13.


class Spawned(NamedTuple):
    pid: int
    pipes: dict[str, int]  # The reading ends, by stream.
    failures: int | None  # Once the process has exited, this pipe says why it could not start, or is empty.
    stdin: int | None = None  # The writing end.
    terminal: int | None = None  # The master's side. It takes the place of all three streams.


def read_failure(failures: int | None) -> str | None:
    """Why a process that has exited could not start. This closes the pipe."""
    said = b""
    if failures is not None:
        with suppress(BlockingIOError):
            said = os.read(failures, MESSAGE_BYTES)
        os.close(failures)
    return said.decode(errors="replace") or None


class Spawner:
    def __init__(self) -> None:
        self._null = os.open(os.devnull, os.O_RDWR)
        self._mounts = Path("/proc/self/mountinfo").open("rb", buffering=0)  # noqa: SIM115
        self._mount_changes = select.poll()
        self._mount_changes.register(self._mounts, select.POLLPRI)
        self._may_hang = bool(_MAY_HANG.search(self._mounts.read()))

    def spawn(self, recipe: Recipe) -> Spawned:
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._null)
        pipes: dict[str, int] = {}
        with ExitStack() as always, ExitStack() as on_failure:

            def share(own: int, childs: int) -> tuple[int, int]:
                on_failure.callback(os.close, own)
                always.callback(os.close, childs)
                return own, childs

            failures = stdin = terminal = None
            if recipe.pty:
                terminal, device = share(*os.openpty())
                _prepare_terminal(device, recipe.pty, recipe.owner)
                streams = dict.fromkeys(streams, device)
            elif recipe.stdin:
                stdin, streams["stdin"] = share(*reversed(os.pipe()))
            for stream in ("stdout", "stderr"):
                if stream not in recipe.files and not recipe.pty:
                    pipes[stream], streams[stream] = share(*os.pipe())
            pid = _vfork(recipe, streams) if self._is_plain(recipe) else None
            if pid is None:
                failures, writer = share(*os.pipe())
                os.set_blocking(failures, False)
                pid = _fork(recipe, streams, writer)
            on_failure.pop_all()
        return Spawned(pid, pipes, failures, stdin, terminal)

    def _is_plain(self, recipe: Recipe) -> bool:
        if self._mount_changes.poll(0):
            self._mounts.seek(0)
            self._may_hang = bool(_MAY_HANG.search(self._mounts.read()))
        return not (self._may_hang or recipe.owner or recipe.group or recipe.script or recipe.files or recipe.pty)


def _prepare_terminal(device: int, size: TerminalSize, owner: pwd.struct_passwd | None) -> None:
    os.fchmod(device, 0o600)
    if owner:
        os.fchown(device, owner.pw_uid, -1)
    termios.tcsetwinsize(device, (size.rows, size.columns))
    modes = termios.tcgetattr(device)
    modes[0] |= _IUTF8
    termios.tcsetattr(device, termios.TCSANOW, modes)


def _vfork(recipe: Recipe, streams: dict[str, int]) -> int | None:
    own = {kind: limit for kind, wanted in recipe.limits.items() if (limit := resource.getrlimit(kind)) != wanted}
    for kind in own.keys() - _HARMLESS:
        if kind != resource.RLIMIT_STACK or 0 <= recipe.limits[kind][0] < _AMPLE_STACK:
            return None
    folder = recipe.folder or recipe.home
    try:
        for kind in own:
            resource.setrlimit(kind, recipe.limits[kind])
        process = subprocess.Popen(
            recipe.command,
            cwd=folder,
            env=recipe.environment | {"PWD": folder},
            stdin=streams["stdin"],
            stdout=streams["stdout"],
            stderr=streams["stderr"],
            start_new_session=True,
            umask=-1 if recipe.umask is None else recipe.umask,
        )
    except (OSError, ValueError):
        return None
    finally:
        for kind, limit in own.items():
            resource.setrlimit(kind, limit)
    process.returncode = 0  # The supervisor reaps its children itself.
    return process.pid


def _fork(recipe: Recipe, streams: dict[str, int], failures: int) -> int:
    # A signal that reached the child before it had dropped our handlers would be taken as sent to the supervisor.
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGINT))
    try:
        return os.fork() or become_task(recipe, streams, failures)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, ())


def reset_signals() -> None:
    """Tasks would inherit the signals that were blocked or ignored where the supervisor started, as by nohup."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:  # Those two are reset in each child.
        if signal.getsignal(number) == signal.SIG_IGN:
            with suppress(OSError):
                signal.signal(number, lambda *_: None)  # Unlike ignoring, a handler ends at exec.
