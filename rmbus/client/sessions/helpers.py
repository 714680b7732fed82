"""Tasks that serve one piece of work."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class Helpers:
    """Tasks that run beside the main work, and end with it. Unlike a task group, it raises an error as it is."""

    def __init__(self) -> None:
        self._tasks: list[asyncio.Task[Any]] = []
        self._failed: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()

    def start(self, work: Coroutine[Any, Any, _Result]) -> asyncio.Task[_Result]:
        task = asyncio.create_task(work)
        self._tasks.append(task)
        task.add_done_callback(self._note_end)
        return task

    async def beside(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        main = self.start(work)
        either: list[asyncio.Future[Any]] = [main, self._failed]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not main.done():
            raise self._failed.result()
        return main.result()

    def _note_end(self, task: asyncio.Task[Any]) -> None:
        if not task.cancelled() and (error := task.exception()) and not self._failed.done():
            self._failed.set_result(error)

    async def __aenter__(self) -> "Helpers":
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
