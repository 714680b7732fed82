"""What a job or a step takes from the process that submits it: --export and --propagate."""

import os
import pwd
import re
import sys
from pathlib import Path
from typing import Any

from rmbus.client.inherited import callers_environment, callers_process, fit_to_pass_on
from rmbus.slurm.errors import Failure
from rmbus.slurm.syntax.flag_values import value_of
from rmbus.slurm.syntax.flags import Options

_ITEM = re.compile(r"""(?:"[^"]*"|'[^']*'|[^,])+""")
_LOGIN_PATH = "/usr/local/bin:/usr/bin:/bin"
_LOGIN_SECONDS = 20
_START_MARK = "RMBUS_LOGIN_ENVIRONMENT"
_LIMITS_OF_THE_NODE = ("memlock", "rss")


def exported(choice: str, *, at_login: bool = False) -> dict[str, str]:
    """The environment for --export=CHOICE. Without ALL, it starts empty or, `at_login`, as a new login's does."""
    own, items = callers_environment(), _ITEM.findall(choice) or ["ALL"]
    words = [each.upper() for each in items]
    environment = login_environment() if at_login and {"ALL", "NIL"}.isdisjoint(words) else {}
    environment |= {name: value for name, value in own.items() if name.startswith("SLURM_")}
    for item in items:  # Of ALL and a value, the later counts.
        name, equals, value = _unquoted(item).partition("=")
        if item.upper() == "ALL":
            environment |= own
        elif name and (equals or name in own):
            environment[name] = value if equals else own[name]
    return environment


def login_environment() -> dict[str, str]:
    """Slurm logs in on the job's node, and this does so here. The folder of these commands is added to PATH."""
    import subprocess  # Few jobs need it, and it is slow to load.

    try:
        account = pwd.getpwuid(os.getuid())
    except KeyError:
        raise Failure(f"A login's environment is needed, and user {os.getuid()} has no account here") from None
    shell = account.pw_shell or "/bin/sh"
    start = {"HOME": account.pw_dir, "USER": account.pw_name, "LOGNAME": account.pw_name, "SHELL": shell}
    try:
        said = subprocess.run(
            [
                f"-{Path(shell).name}",
                "-c",
                f"/usr/bin/printf '{_START_MARK}'; /usr/bin/env -0",
            ],  # A dash means a login.
            executable=shell,
            env=start | {"PATH": _LOGIN_PATH},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_LOGIN_SECONDS,
            check=False,
        ).stdout
    except subprocess.TimeoutExpired:
        raise Failure(
            f"A login's environment is needed, and {shell} took {_LOGIN_SECONDS} s without giving it"
        ) from None
    found = start | variables_in(said.partition(_START_MARK.encode())[2])
    path, commands = found.get("PATH", _LOGIN_PATH).split(":"), str(Path(sys.argv[0]).absolute().parent)
    return found | {"PATH": ":".join(path if commands in path else [commands, *path])}


def variables_in(data: bytes) -> dict[str, str]:
    """From NAME=VALUE pairs that each end with a zero byte."""
    pairs = (os.fsdecode(each).partition("=") for each in data.split(b"\0"))
    return fit_to_pass_on({name: value for name, equals, value in pairs if equals})


def inherited_process(options: Options) -> dict[str, Any]:
    """The umask, and the limits that --propagate names."""
    process = callers_process()

    def chosen(text: str) -> dict[str, int]:
        names = text.lower().split(",")
        if set(names).difference(process["limits"], _LIMITS_OF_THE_NODE, ("", "all", "none")):
            raise ValueError(text)
        return {name: soft for name, soft in process["limits"].items() if not text or {name, "all"} & set(names)}

    limits = value_of(options, "propagate", chosen)
    return process if limits is None else process | {"limits": limits}


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
