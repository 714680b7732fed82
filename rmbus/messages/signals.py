"""Signals, as users ask for them and as nodes are told of them. They go by name, as numbers differ between CPUs."""

import signal
from contextlib import suppress
from typing import Annotated, Literal, cast, get_args

from msgspec import Meta

from rmbus.messages.fields import Body

SignalName = Literal[
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM",
    "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS"
]  # fmt: skip
SignalTarget = Annotated[
    Literal["command", "all", "steps"],
    Meta(description="The command's own process, every process of the task and its steps, or those of its steps."),
]


def parse_signal(text: str | int) -> SignalName:
    """From USR1, SIGUSR1, usr1, or this machine's number. Raises ValueError."""
    name = str(int(text) if isinstance(text, int) else text).strip().upper()
    with suppress(ValueError):
        name = signal.Signals(int(name)).name
    if (name := name.removeprefix("SIG")) not in get_args(SignalName):
        raise ValueError(f"{text!r} is not a signal that can be sent, such as USR1, INT or TERM")
    return cast(SignalName, name)


class WarningSignal(Body, forbid_unknown_fields=True):
    """A signal that comes some time before a task is stopped by its time limit, a drain or preemption."""

    signal: SignalName
    before: Annotated[float, Meta(gt=0, le=86_400, description="Seconds.")] = 60.0
    target: SignalTarget = "command"


class SignalOrder(Body):
    """A node sends each `number` once, to the task's command or else to all of its processes."""

    number: int
    signal: SignalName
    to_all: bool = False


class WarningOrder(Body):
    """A node sends it once the task has run for `after` seconds, and when the task is told to stop with `warn`.

    SIGTERM then waits for `before` seconds. With no `signal` it still waits, as it is the task's steps that are warned.
    """

    signal: SignalName | None
    before: float
    after: float | None = None
    to_all: bool = False
