"""Reading a flag's value, and failing in Slurm's words if it is wrong."""

import re
from collections.abc import Callable
from typing import TypeVar

from rmbus.slurm.errors import Failure, complain
from rmbus.slurm.syntax.flags import Options

BAD_VALUE = 255  # The exit code.
_MODES = ("append", "truncate")
Value = TypeVar("Value")


class Unsupported(ValueError):
    """A value that Slurm takes and rmbus can't honour. The message says why."""


def value_of(options: Options, name: str, parse: Callable[[str], Value]) -> Value | None:
    """None if the flag wasn't given. `parse` raises ValueError."""
    if name not in options:
        return None
    try:
        return parse(options[name])
    except Unsupported as error:
        raise unsupported(options, name, error) from None
    except ValueError:
        raise Failure(f"Invalid --{name} specification{options.place_of(name)}", BAD_VALUE) from None


def count_of(options: Options, name: str) -> int | None:
    if (text := options.get(name)) is None:
        return None
    if not re.fullmatch(r"\s*\+?0*[1-9][0-9]{0,8}", text):
        raise Failure(f'Invalid numeric value "{text[:40]}" for --{name}.{options.place_of(name)}')
    return int(text)


def open_mode(options: Options) -> str:
    return value_of(options, "open-mode", lambda text: _MODES[("a", "t").index(text[:1].lower())]) or "truncate"


def unsupported(options: Options, name: str, why: object) -> Failure:
    flag = f"--{name}={options[name][:80]}".removesuffix("=")
    return Failure(f"{flag} is not supported by rmbus: {why}{options.place_of(name)}", BAD_VALUE)


class Rejected(Failure):
    """What Slurm's controller would refuse. `cause` is in Slurm's words, and `detail` in rmbus's."""

    def __init__(self, cause: str, detail: object = "") -> None:
        super().__init__(cause)
        self.detail = str(detail)

    def explained(self, command: str, failed: str) -> Failure:
        """Says the detail, and gives the failure that ends the command."""
        if self.detail:
            complain(command, self.detail)
        return Failure(f"{failed}{self}")
