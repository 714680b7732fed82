"""Keeps the pauses of Python's cycle collector short, however many objects a large cluster has."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLDS = 10_000, 1, 1
_LONGEST_PAUSE = 0.015


@contextmanager
def short_pauses() -> Iterator[None]:
    """Collects often. Whatever survives a slow collection is frozen, so that no later one walks it again.

    Frozen objects are still freed by their reference counts. Only cycles among them have to wait for `collect_all`.
    """
    started = 0.0

    def freeze_if_slow(phase: str, _: object) -> None:
        nonlocal started
        if phase == "start":
            started = time.thread_time()
        elif time.thread_time() - started > _LONGEST_PAUSE:
            gc.freeze()

    usual = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(*_THRESHOLDS)
    gc.callbacks.append(freeze_if_slow)
    try:
        yield
    finally:
        gc.callbacks.remove(freeze_if_slow)
        gc.set_threshold(*usual)
        gc.unfreeze()


def collect_all() -> None:
    """Frees a cluster that was thrown away. It is slow, so call it only while the head is no master."""
    gc.unfreeze()
    gc.collect()
