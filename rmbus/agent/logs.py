"""Answering `read_logs`, which goes through the master, and keeping the folder of output bounded."""

import asyncio
import shutil
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import cast

import msgspec

from rmbus.agent.channels import open_to_supervisor
from rmbus.agent.supervisor import output
from rmbus.agent.supervisor.output import NOTES, PRUNED, Gap, add_notes, output_stem, read_output
from rmbus.messages.channels import Cursor, Pieces, Read, Stream
from rmbus.messages.orders import LogChunk, LogOrder

MAX_LOG_BYTES = 2 * 2**30
MAX_LOG_FILES = 200_000
KEPT_SECONDS = 14 * 86_400
_CHUNK_BYTES = 512 * 1024
_POLL_SECONDS = 0.02
_ORDER_SECONDS = 0.2
_SUPERVISOR_SECONDS = 4


async def nothing_yet(order: LogOrder) -> LogChunk:
    """For a task whose order has not come. The pause keeps a reader that follows it from asking again at once."""
    await asyncio.sleep(min(order.wait, _ORDER_SECONDS))
    return LogChunk(order.node, order.ticket, order.offset, b"", complete=False)


async def ask_supervisor(state_dir: Path, order: LogOrder, is_live: Callable[[str], bool]) -> LogChunk:
    """Raises OSError or EOFError if it doesn't answer."""
    app_id, task, attempt = order.task.split(".")
    ended = not is_live(order.task)
    cursor = Cursor(int(task), int(attempt), cast(Stream, order.stream), order.offset, ended, order.ran)
    read = Read(0, [cursor], _CHUNK_BYTES, follow=ended or order.wait > 0, attending=order.attending)
    chunk = LogChunk(order.node, order.ticket, order.offset, b"", complete=False)
    try:
        async with asyncio.timeout(order.wait or _SUPERVISOR_SECONDS), open_to_supervisor(state_dir, app_id) as end:
            await end.send(msgspec.msgpack.encode(read))
            answer = msgspec.msgpack.decode(await end.receive(), type=Pieces)
    except TimeoutError:
        if order.wait:
            return chunk
        raise
    for piece in answer.pieces:
        chunk.offset, chunk.data, chunk.cause, chunk.file = piece.offset, piece.data, piece.cause, piece.file
        chunk.complete, chunk.size = piece.complete and read.follow, piece.size
    return chunk


async def read_chunk(state_dir: Path, order: LogOrder, is_live: Callable[[str], bool]) -> LogChunk:
    """For a supervisor that has no channels."""
    stem, deadline = output_stem(state_dir, order.task, order.stream), time.monotonic() + order.wait
    while True:
        ended = not is_live(order.task)  # Asked first, so that no output can follow what is read.
        offset, data = read_output(stem, order.offset, _CHUNK_BYTES)
        if data or ended or time.monotonic() >= deadline:
            complete = ended and not read_output(stem, offset + len(data), 1)[1]
            return LogChunk(order.node, order.ticket, offset, data, complete)
        await asyncio.sleep(_POLL_SECONDS)


def prune(state_dir: Path, live_tasks: Collection[str], is_read: Callable[[str], bool] = lambda _: False) -> None:
    """Delete the oldest output of ended tasks until the rest is within the limits. Apps being read are spared."""
    _prune_folders(state_dir, {task.partition(".")[0] for task in live_tasks})
    files = []
    for path in state_dir.glob("logs/*/*.*"):
        with suppress(FileNotFoundError):
            stat = path.stat()
            files.append((stat.st_mtime, stat.st_size, str(path)))
    size, count = sum(each[1] for each in files), len(files)
    for changed, length, name in sorted(files):
        if size <= MAX_LOG_BYTES and count <= MAX_LOG_FILES and changed > time.time() - KEPT_SECONDS:
            return
        path = Path(name)
        app_id, (stream, _, number) = path.parent.name, path.name.rpartition(".")
        if number.isdecimal() and f"{app_id}.{stream.rpartition('.')[0]}" not in live_tasks and not is_read(app_id):
            start = int(number) * output.SEGMENT_BYTES
            _delete(path, Gap(stream, start, start + length, PRUNED))
            size, count = size - length, count - 1


def _delete(segment: Path, gap: Gap) -> None:
    """The note comes first, so that no reader takes the stream for a silent one. A full disk forces the other order."""
    try:
        add_notes(segment.parent, [gap])
    except OSError:
        segment.unlink(missing_ok=True)
        with suppress(OSError):
            add_notes(segment.parent, [gap])
    segment.unlink(missing_ok=True)


def _prune_folders(state_dir: Path, live_apps: Collection[str]) -> None:
    """A folder outlasts its segments, to say what has become of them."""
    spent = []
    for folder in state_dir.glob("logs/*"):
        with suppress(OSError):
            if folder.name not in live_apps and all(each.name == NOTES for each in folder.iterdir()):
                spent.append((folder.stat().st_mtime, folder))
    for newer, (changed, folder) in enumerate(sorted(spent, reverse=True)):
        if newer >= MAX_LOG_FILES or changed < time.time() - KEPT_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)
