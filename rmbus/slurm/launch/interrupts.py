"""The signals that srun and salloc get. Each part of their work decides what they mean."""

import asyncio
import signal
from collections.abc import Coroutine
from signal import SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, Signals
from typing import Any, TypeVar

from rmbus.client.sessions.helpers import Helpers

STOPPING = (SIGHUP, SIGINT, SIGQUIT, SIGTERM)
Result = TypeVar("Result")


class Interrupted(Exception):
    """A signal that stops the command came while it waited."""


class Interrupts(asyncio.Queue[Signals]):
    def __init__(self) -> None:
        super().__init__()
        for number in (*STOPPING, SIGUSR1, SIGUSR2, SIGALRM):
            if number != SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                asyncio.get_running_loop().add_signal_handler(number, self.put_nowait, number)

    async def unless_stopped(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Raises Interrupted. The other signals are for tasks, and are dropped, as none runs."""

        async def listen() -> None:
            while await self.get() not in STOPPING:
                pass
            raise Interrupted

        async with Helpers() as helpers:
            helpers.start(listen())
            return await helpers.beside(work)
