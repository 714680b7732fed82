"""What a forked child of the supervisor does to become a task. Any step may hang without harm to other tasks."""

import errno
import fcntl
import os
import resource
import signal
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from rmbus.agent.supervisor.recipe import Recipe, Unstartable
from rmbus.messages.scripts import interpreter_of
from rmbus.messages.task_calls import RLIMIT_TAG

DESCRIPTORS = {"stdin": 0, "stdout": 1, "stderr": 2}
MESSAGE_BYTES = 1000
_FAILURES = 3  # The descriptor on which it says why it could not start. A successful exec closes it.


def become_task(recipe: Recipe, streams: dict[str, int], failures: int) -> NoReturn:
    """Call this with SIGTERM and SIGINT blocked."""
    code = 126
    try:
        os.setsid()
        resource.setrlimit(RLIMIT_TAG, recipe.limits[RLIMIT_TAG])
        failures = _keep_only(streams, failures)
        if recipe.pty:
            with _step("take its terminal"):
                fcntl.ioctl(DESCRIPTORS["stdin"], termios.TIOCSCTTY, 0)
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        if recipe.group:
            with _step("join its cgroup"):
                recipe.group.enter()
        if owner := recipe.owner:
            with _step(f"become the user {owner.pw_name}"):
                os.initgroups(owner.pw_name, owner.pw_gid)
                os.setgid(owner.pw_gid)
                os.setuid(owner.pw_uid)
        if recipe.umask is not None:
            os.umask(recipe.umask)
        recipe.environment["PWD"] = _enter_folder(recipe)
        _open_files(recipe)
        command = _write_script(recipe, recipe.script) if recipe.script else recipe.command
        with _step("set its limits"):
            for kind, limit in recipe.limits.items():
                resource.setrlimit(kind, limit)
        _execute(command, recipe.environment)
    except Unstartable as error:
        code = error.exit_code
        os.write(failures, str(error).encode(errors="replace")[:MESSAGE_BYTES])
    except BaseException as error:
        os.write(failures, f"can't start: {error!r}".encode()[:MESSAGE_BYTES])
    finally:
        os._exit(code)


@contextmanager
def _step(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unstartable(f"can't {what}: {error.strerror}") from None


def _keep_only(streams: dict[str, int], failures: int) -> int:
    """A child that hangs must not hold the supervisor's lock and socket, or other tasks' pipes."""
    for stream, descriptor in DESCRIPTORS.items():
        os.dup2(streams[stream], descriptor)
    os.dup2(failures, _FAILURES, inheritable=False)
    os.closerange(_FAILURES + 1, resource.getrlimit(resource.RLIMIT_NOFILE)[0])
    return _FAILURES


def _enter_folder(recipe: Recipe) -> str:
    if recipe.folder is None:
        with suppress(OSError):
            os.chdir(recipe.home)
            return recipe.home
    folder = recipe.folder or "/"
    with _step(f"enter the folder {folder}"):
        os.chdir(folder)
    return folder


def _open_files(recipe: Recipe) -> None:
    for stream, path in recipe.files.items():
        if stream == "stdin":
            with _step(f"read {path}"):
                file = os.open(path, os.O_RDONLY | os.O_NOCTTY)
        else:
            file = _open_for_output(path, is_emptied=path in recipe.emptied)
        os.dup2(file, DESCRIPTORS[stream])
        os.close(file)


def _open_for_output(path: str, *, is_emptied: bool) -> int:
    with _step(f"write to {path}"):
        with suppress(FileExistsError):  # A file is in the way, which opening says more clearly.
            Path(path).parent.mkdir(parents=True, exist_ok=True)
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOCTTY | (os.O_TRUNC if is_emptied else 0)
        return os.open(path, flags, 0o666)


def _write_script(recipe: Recipe, script: str) -> list[str]:
    """Returns the command that runs it. That names the interpreter, as temporary folders are often mounted noexec."""
    name, *arguments = recipe.command
    path = Path(recipe.script_folder, Path(name).name.strip(".")[-60:] or "script")
    with _step("write its script"):
        path.write_bytes(script.encode())
        path.chmod(0o700)
    return [*interpreter_of(script), str(path), *arguments]


def _execute(command: list[str], environment: dict[str, str]) -> NoReturn:
    name = command[0]
    try:
        os.execvpe(name, command, environment)
    except OSError as error:
        paths = [Path(name)] if "/" in name else [Path(folder, name) for folder in os.get_exec_path(environment)]
        found = next((path for path in paths if os.access(path, os.F_OK)), None)
        if found is None and ("/" not in name or error.errno == errno.ENOENT):
            raise Unstartable(f"can't run {name}: {_why_not_found(name)}", 127) from None
        cause = _why_not(found, error) if found else error.strerror
        raise Unstartable(f"can't run {name}: {cause}", 127 if error.errno == errno.ENOENT else 126) from None


def _why_not_found(name: str) -> str:
    cause = os.strerror(errno.ENOENT)
    if "/" not in name and os.path.isfile(name):  # noqa: PTH113
        return f"{cause}: it is not in PATH; write ./{name} for the one in its folder"
    if " " in name:
        return f"{cause}: no shell is added, so give each word as an argument, or use sh -c"
    return cause


def _why_not(program: Path, error: OSError) -> str:
    """The kernel's error is often about another file than the program, which does exist."""
    if program.is_dir():
        return "it is a folder"
    if error.errno == errno.EACCES and os.statvfs(program).f_flag & os.ST_NOEXEC:
        return f"{error.strerror}: its file system is mounted noexec"
    if error.errno == errno.EACCES and not os.access(program, os.X_OK):
        return f"{error.strerror}: it is not executable (see chmod +x)"
    line = b""
    with suppress(OSError), program.open("rb") as file:
        line = file.readline(256)
    if line.startswith(b"\xef\xbb\xbf#!"):
        return "it has a byte order mark before its #! line"
    if line.startswith(b"#!") and line.endswith(b"\r\n"):
        return "its #! line ends with a carriage return, as it has Windows (CRLF) line endings"
    if line.startswith(b"#!") and (words := line[2:].split()) and error.errno != errno.E2BIG:
        return f"its interpreter {words[0].decode(errors='replace')}: {error.strerror}"
    if error.errno == errno.ENOEXEC:
        return f"{error.strerror}: it is not a program for this machine, and has no #! line"
    if error.errno == errno.ENOENT:
        return "it exists, but the dynamic loader that it was built for does not"
    return str(error.strerror)
