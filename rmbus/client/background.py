"""Turns async classes into blocking ones. Their code runs in a thread with a loop of its own.

So it makes no difference whether the caller's thread has a running loop, as a notebook's has.
"""

import asyncio
import functools
import inspect
import os
import queue
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from concurrent.futures import Future
from contextlib import aclosing
from typing import Any, ClassVar, TypeVar

_Result = TypeVar("_Result")


class Background:
    def __init__(self) -> None:
        self._pid = os.getpid()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="rmbus", daemon=True)
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        """In a child that was forked since, it is not."""
        return self._pid == os.getpid()

    @property
    def can_be_waited_for(self) -> bool:
        return self.is_alive and threading.current_thread() is not self._thread

    def start(self, work: Coroutine[Any, Any, _Result]) -> Future[_Result]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def run(self, function: Callable[[], Any]) -> Any:
        """Ctrl-C cancels the call, and leaves the client fit for the next."""

        async def call() -> Any:
            result = function()
            return await result if inspect.isawaitable(result) else result

        self._refuse_to_hang()
        future = self.start(call())
        try:
            return future.result()
        finally:
            future.cancel()

    def iterate(self, generator: AsyncGenerator[_Result, None]) -> Generator[_Result, None, None]:
        """It never runs ahead of the caller, so a slow reader of output slows the task, as with `async for`."""
        items: queue.SimpleQueue[tuple[_Result] | None] = queue.SimpleQueue()
        wanted = asyncio.Semaphore(0)

        async def pass_on() -> None:
            async with aclosing(generator):
                async for item in generator:
                    items.put((item,))
                    await wanted.acquire()

        self._refuse_to_hang()
        future = self.start(pass_on())
        future.add_done_callback(lambda _: items.put(None))
        try:
            while entry := items.get():
                yield entry[0]
                self._loop.call_soon_threadsafe(wanted.release)
            future.result()
        finally:
            future.cancel()

    def _refuse_to_hang(self) -> None:
        if not self.is_alive:
            raise RuntimeError("this client was made before a fork; make one in each process")
        if not self.can_be_waited_for:
            raise RuntimeError("a callback of the blocking API can't make blocking calls")


@functools.cache
def _background_of(_pid: int) -> Background:
    """One for each process, as a thread does not survive a fork."""
    return Background()


class Blocking:
    """`class B(Blocking, of=A)` has every public method and attribute of A. Its async generators are plain ones."""

    _async_class: ClassVar[type]
    _background: Background
    _inner: Any

    def __init_subclass__(cls, of: type) -> None:
        cls._async_class = of
        cls.__doc__ = cls.__doc__ or of.__doc__
        for name, method in inspect.getmembers(of, inspect.isfunction):
            name = "__iter__" if name == "__aiter__" else name
            if name not in vars(cls) and (name == "__iter__" or not name.startswith("_")):
                setattr(cls, name, _blocking(method))

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        given = [each for each in (*arguments, *keywords.values()) if isinstance(each, Blocking)]
        background = given[0]._background if given else _background_of(os.getpid())
        inner = background.run(
            lambda: self._async_class(*map(_unwrapped, arguments), **{k: _unwrapped(v) for k, v in keywords.items()})
        )
        # Holding what it was given keeps a client open for as long as anything uses it.
        vars(self).update(_background=background, _inner=inner, _given=given)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._inner, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._inner, name, value)


def _unwrapped(value: Any) -> Any:
    return value._inner if isinstance(value, Blocking) else value


def _blocking(method: Callable[..., Any]) -> Callable[..., Any]:
    def iterate(self: Blocking, /, *arguments: Any, **keywords: Any) -> Any:
        yield from self._background.iterate(method(self._inner, *arguments, **keywords))

    def call(self: Blocking, /, *arguments: Any, **keywords: Any) -> Any:
        return self._background.run(lambda: method(self._inner, *arguments, **keywords))

    return functools.wraps(method)(iterate if inspect.isasyncgenfunction(method) else call)
