"""The output that there is now, task after task."""

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncGenerator
from itertools import islice

from rmbus.client.output.attempts import list_attempts
from rmbus.client.output.nodes import NodeReader, Reading, share_of
from rmbus.client.output.sources import Output, Part, Source, sources_of
from rmbus.messages.apps import LogsReply, ReadLogs

_SOURCES_AHEAD = 4000
_BYTES_AHEAD = 32 * 2**20


async def read_so_far(reading: Reading, task: int | None, attempt: int | None) -> AsyncGenerator[list[Part], None]:
    """It reads ahead on all nodes at once, within bounds, and keeps what comes before its turn."""
    listed, _ = await list_attempts(reading.client, reading.app_id, task)
    latest = {each.task: each for each in listed if attempt in (None, each.attempt)}
    if not latest:
        # The master's refusal says why there is none.
        await reading.client.request(ReadLogs(reading.app_id, task or 0, attempt), LogsReply)
    unread = (source for index in sorted(latest) for source in sources_of(latest[index]))
    readers = {node: NodeReader(reading, node) for node in {each.node for each in latest.values()}}
    window: deque[Source] = deque()
    while True:
        window.extend(islice(unread, _SOURCES_AHEAD - len(window)))
        if not window:
            return
        await _read_round(readers, [window[0]] if _bytes_kept(window) > _BYTES_AHEAD else list(window))
        parts = window[0].pass_on()
        while window and window[0].is_done:
            window.popleft()
            parts += window[0].pass_on() if window else []
        yield parts


async def _read_round(readers: dict[str, NodeReader], sources: list[Source]) -> None:
    on_node = defaultdict(list)
    for source in sources:
        if not source.is_done:
            on_node[source.attempt.node].append(source)
    reads = (readers[node].read(own, share_of(len(on_node))) for node, own in on_node.items())
    for outcome in await asyncio.gather(*reads, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome


def _bytes_kept(sources: deque[Source]) -> int:
    parts = (part for progress in {each.progress for each in sources} for part in progress.parts)
    return sum(len(part.data) for part in parts if isinstance(part, Output))
