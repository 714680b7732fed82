"""The end of one attempt's output."""

from rmbus.client.output.attempts import list_attempts
from rmbus.client.output.nodes import NodeReader, Reading
from rmbus.client.output.sources import Output, Source
from rmbus.messages.channels import MAX_READ_BYTES, Stream

_TAIL_BYTES = 16 * 1024


async def read_last_lines(reading: Reading, task: int, attempt: int | None, stream: Stream, count: int) -> list[str]:
    """Blank lines are left out, and of a progress bar only the last drawing is kept."""
    listed, _ = await list_attempts(reading.client, reading.app_id, task)
    matching = [each for each in listed if attempt in (None, each.attempt)]
    if not matching or matching[-1].cause == "unstartable":
        return []
    source = Source(matching[-1], stream, has_ended=matching[-1].cause is not None)
    reader, tail, most = NodeReader(reading, source.attempt.node), b"", _TAIL_BYTES
    while not source.is_done:
        await reader.read([source], most)
        tail = b"".join([tail, *(part.data for part in source.pass_on() if isinstance(part, Output))])[-_TAIL_BYTES:]
        most = MAX_READ_BYTES
        if source.limit and source.limit - _TAIL_BYTES > source.progress.offset:  # A file says its size.
            source.progress.offset, tail = source.limit - _TAIL_BYTES, b""
    lines = (line.rstrip().rpartition("\r")[2] for line in tail.decode(errors="replace").split("\n"))
    return list(filter(None, lines))[-count:]
