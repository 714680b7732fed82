"""The Python API for scripts and notebooks: the same classes, with no `await`.

`make schemas` writes their types to `blocking.pyi`, from the async ones.
"""

import weakref
from collections.abc import Iterable
from typing import Self

from rmbus import client as asynchronous
from rmbus.client.background import Background, Blocking

__all__ = ["Apps", "Client", "Follower", "History", "Orchestrator"]


class Client(Blocking, of=asynchronous.Client):
    """Connects when it is first used. Any thread may use it. It is closed by `with`, or when nothing uses it."""

    def __init__(self, brokers: str | Iterable[str] | None = None, *, timeout: float = 10) -> None:
        super().__init__(brokers, timeout=timeout)
        weakref.finalize(self, _close, self._background, self._inner)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Apps(Blocking, of=asynchronous.Apps):
    pass


class History(Blocking, of=asynchronous.History):
    pass


class Follower(Blocking, of=asynchronous.Follower):
    """`for state in follower` gives each state once `picture` has taken it in. The first is a full one."""


class Orchestrator(Blocking, of=asynchronous.Orchestrator):
    pass


def _close(background: Background, client: asynchronous.Client) -> None:
    """The collector may call this in the background's own thread."""
    if background.can_be_waited_for:
        background.run(client.close)
    elif background.is_alive:
        background.start(client.close())
