"""Reading one app's folder of output, and telling a stream that was silent from one that has been lost."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from rmbus.agent.supervisor import output
from rmbus.agent.supervisor.output import DROPPED, NOTES, Gap, Note, OutputWriter, Redirect, read_segment

_DELETED = "its file on the node has been deleted"
_decode_note = msgspec.json.Decoder(Note).decode


class Stretch(NamedTuple):
    """`cause` says why `offset` is later than asked. `is_last` is whether the stream has nothing after it now."""

    offset: int
    data: bytes
    cause: str
    is_last: bool


class Archive:
    """Lives as long as one channel, so that a large folder is listed once and each note is read once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.redirects: dict[str, Redirect] = {}
        self._gaps: defaultdict[str, dict[int, Gap]] = defaultdict(dict)
        self._notes_read = 0

    def refresh(self, unwritten: Iterable[Note]) -> None:
        with suppress(FileNotFoundError), (self.folder / NOTES).open("rb") as file:
            file.seek(self._notes_read)
            text = file.read()
            self._notes_read += text.rfind(b"\n") + 1
            for line in filter(None, text.splitlines()):
                with suppress(msgspec.DecodeError):
                    self._learn(_decode_note(line))
        for note in unwritten:
            self._learn(note)

    def read(self, stream: str, offset: int, wanted: int, writer: OutputWriter | None) -> Stretch:
        """Give the writer of a stream that is still open."""
        if writer and offset >= writer.written:
            return Stretch(offset, b"", "", is_last=True)
        gaps = writer.gaps if writer else list(self._gaps.get(stream, {}).values())
        cause = ""
        if gap := next((each for each in gaps if each.start <= offset < each.end), None):
            offset, cause = gap.end, gap.cause
        later = [max(each.start, offset) for each in gaps if each.end > offset]
        most = min([wanted, *(start - offset for start in later)])
        data = b""
        with suppress(FileNotFoundError):
            data = read_segment(f"{self.folder}/{stream}", offset, most)
        end = offset + len(data)
        if writer:
            later += [writer.written] if end < writer.written else []
        else:
            later += [start for start in self._segments.get(stream, ()) if start >= end]
        if later and not (data or cause):
            resumed = min((start for start in later if start > offset), default=None)
            if resumed is None:
                return Stretch(offset, b"", "", is_last=True)
            return self.read(stream, resumed, wanted, writer)._replace(cause=_DELETED if writer else DROPPED)
        may_go_on = not writer and bool(data) and (len(data) == most or end % output.SEGMENT_BYTES == 0)
        return Stretch(offset, data, cause, is_last=not (later or may_go_on))

    @cached_property
    def _segments(self) -> dict[str, list[int]]:
        """Where each stream's later segments start. It finds the gaps of a supervisor that died before noting them."""
        starts = defaultdict(list)
        with suppress(FileNotFoundError):
            for name in os.listdir(self.folder):  # noqa: PTH208
                stream, _, number = name.rpartition(".")
                if number.isdecimal() and number != "0":
                    starts[stream].append(int(number) * output.SEGMENT_BYTES)
        return starts

    def _learn(self, note: Note) -> None:
        if isinstance(note, Gap):
            self._gaps[note.stream][note.start] = note
        else:
            self.redirects[note.stream] = note
