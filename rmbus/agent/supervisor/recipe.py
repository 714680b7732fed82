"""What a task's process is to be like: its account, variables and limits."""

import os
import pwd
import resource
from dataclasses import dataclass
from functools import cache

from rmbus.agent.supervisor.cgroups import TaskGroup
from rmbus.agent.supervisor.channel import Terms
from rmbus.agent.supervisor.marks import MARK
from rmbus.agent.supervisor.scratch import is_scratch
from rmbus.messages.node_variables import node_variables
from rmbus.messages.orders import Launch, TaskOrder
from rmbus.messages.sessions import TerminalSize
from rmbus.messages.task_calls import RLIMIT_TAG
from rmbus.messages.variables import TASK_VARIABLES

_DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"
_LIMITS: dict[str, int] = {
    name: getattr(resource, f"RLIMIT_{name.upper()}")
    for name in ("as", "core", "cpu", "data", "fsize", "nofile", "nproc", "stack")
}
# Read on import, before the supervisor raises any of them for itself.
_NODE_LIMITS = {kind: resource.getrlimit(kind) for kind in (*_LIMITS.values(), resource.RLIMIT_MEMLOCK, RLIMIT_TAG)}


class Unstartable(Exception):
    """The exit code is a shell's: 127 for a command that is missing, and 126 for all else."""

    def __init__(self, message: str, exit_code: int = 126) -> None:
        super().__init__(message)
        self.exit_code = exit_code


@dataclass(slots=True)
class Recipe:
    command: list[str]
    owner: pwd.struct_passwd | None  # None if it runs as the supervisor's own account.
    folder: str | None  # None for the home folder, or the root if that can't be entered.
    home: str
    environment: dict[str, str]
    umask: int | None
    limits: dict[int, tuple[int, int]]  # Soft and hard, by the number of the resource.
    files: dict[str, str]  # By stream. Other output goes to pipes.
    emptied: list[str]
    group: TaskGroup | None = None
    script: str | None = None  # Its text. `command` is then its name and its arguments.
    script_folder: str = ""
    stdin: bool = False  # Its input is a pipe, and not empty.
    pty: TerminalSize | None = None


def recipe_for(order: TaskOrder, launch: Launch, terms: Terms, mark: str, tag: int) -> Recipe:
    account = _account(launch.user, terms)
    environment = {"PATH": _DEFAULT_PATH}
    if account:
        environment |= {"HOME": account.pw_dir, "USER": account.pw_name, "LOGNAME": account.pw_name}
    environment |= node_variables(launch.environment, os.environ) | launch.environment
    for name in TASK_VARIABLES:
        environment.pop(name, None)
    if is_scratch(environment.get("TMPDIR", "")):
        del environment["TMPDIR"]
    environment |= launch.variables | order.variables
    environment |= {MARK: mark, "CUDA_VISIBLE_DEVICES": _gpus(order, terms), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    files = {"stdin": order.input, "stdout": order.output, "stderr": order.error or order.output}
    return Recipe(
        command=launch.command,
        owner=account if terms.only_user is None else None,
        folder=launch.folder,
        home=account.pw_dir if account else "/",
        environment=environment,
        umask=launch.umask,
        limits=_limits(launch, tag),
        files={stream: path for stream, path in files.items() if path},
        emptied=order.emptied,
        script=launch.script,
        stdin=order.stdin,
        pty=order.pty,
    )


def _account(user: str, terms: Terms) -> pwd.struct_passwd | None:
    if terms.only_user is not None:
        if user != terms.only_user:
            raise Unstartable(f"this node runs only the work of {terms.only_user}")
        return _own_account()
    try:
        account = pwd.getpwnam(user)
    except KeyError:
        raise Unstartable(f"there is no Unix account {user} on this node") from None
    if account.pw_uid < terms.min_uid:
        raise Unstartable(f"the Unix account {user} has uid {account.pw_uid}, which is below min_uid ({terms.min_uid})")
    return account


@cache
def _own_account() -> pwd.struct_passwd | None:
    try:
        return pwd.getpwuid(os.getuid())
    except KeyError:
        return None


def _gpus(order: TaskOrder, terms: Terms) -> str:
    if not terms.gpus:
        return ",".join(map(str, order.gpus))
    if max(order.gpus, default=0) >= len(terms.gpus):
        raise Unstartable(f"it was given GPU {max(order.gpus)}, and this node now offers only {len(terms.gpus)}")
    return ",".join(terms.gpus[index] for index in order.gpus)


def _limits(launch: Launch, tag: int) -> dict[int, tuple[int, int]]:
    unlimited = resource.RLIM_INFINITY
    wanted = {_LIMITS[name]: soft for name, soft in launch.limits.items() if name in _LIMITS}
    wanted |= {resource.RLIMIT_MEMLOCK: unlimited, RLIMIT_TAG: tag}
    limits = dict(_NODE_LIMITS)
    for kind, soft in wanted.items():
        hard = limits[kind][1]
        limits[kind] = soft if hard == unlimited or 0 <= soft <= hard else hard, hard
    return limits
