"""How a command ends early, and what it says on its error stream."""

import re
import sys
from contextlib import suppress
from typing import NoReturn

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Failure(Exception):
    """Ends the command with `NAME: error: MESSAGE`."""

    def __init__(self, message: object, code: int = 1) -> None:
        super().__init__(message)
        self.code = code


class Exit(Exception):
    """Ends the command, which has said all that it has to."""

    def __init__(self, code: int) -> None:
        self.code = code


def printable(text: object) -> str:
    """Users' text must not steer the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


def say(line: object) -> None:
    with suppress(OSError):
        print(printable(line), file=sys.stderr, flush=True)


def stop(*lines: str) -> NoReturn:
    """For the errors that Slurm writes without the command's name."""
    for line in lines:
        say(line)
    raise Exit(1)


def tell(command: str, message: object) -> None:
    say(f"{command}: {message}")


def complain(command: str, message: object) -> None:
    tell(command, f"error: {message}")


def warn(command: str, message: object) -> None:
    tell(command, f"warning: {message}")
