"""Where each of Slurm's commands starts. A command is a module of this package with `main(arguments) -> int`."""

import gc
import importlib
import io
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from rmbus.slurm.errors import Exit, Failure, complain

COMMANDS = ("sbatch", "srun", "salloc", "squeue", "sacct", "scancel", "scontrol", "sinfo", "sacctmgr", "sshare")


def start(command: str) -> NoReturn:
    """Ctrl-C kills a command, unless it has set a handler of its own."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.set_threshold(50_000, 20, 100)  # Loading a command makes many objects, and none of them is garbage.
    _prepare_streams()
    code = run(command, sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(code)  # Tools poll these commands, and Python takes long to tidy up.


def run(command: str, arguments: list[str]) -> int:
    try:
        try:
            code: int = importlib.import_module(f"rmbus.slurm.{command}").main(arguments)
        except Exit as end:
            code = end.code
        sys.stdout.flush()
    except Failure as failure:
        complain(command, failure)
        return failure.code
    except BrokenPipeError:  # The reader has had enough, as `head` does.
        return 128 + signal.SIGPIPE
    except OSError as error:
        complain(command, f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error)
        return 1
    except UnicodeEncodeError:
        complain(command, "An argument or a name is not UTF-8 text")
        return 1
    return code


def _prepare_streams() -> None:
    """A closed stream becomes /dev/null. Otherwise the next socket would get its number, and our output with it."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
