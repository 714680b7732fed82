"""How a task's output is kept: in numbered segments, of which only the latest stay. A silent task has no files.

Each app has a folder. Beside the segments it has notes, which say what is not there: the gaps in a stream, and the
streams that went to a file of the user's. A stream's name is that of its stem, such as `7.1.stdout`.
"""

import os
import re
from pathlib import Path

import msgspec

SEGMENT_BYTES = 16 * 2**20
SEGMENTS_KEPT = 4
NOTES = "notes"
DROPPED = "the node keeps only the last part of output that nobody is reading"
PRUNED = "the node has deleted old output"

_MOST_GAPS = 100
_TASK_ID = re.compile(r"(\w+)\.(\w+\.\d+)", re.ASCII)


class Gap(msgspec.Struct, tag="gap", array_like=True):
    stream: str
    start: int
    end: int
    cause: str


class Redirect(msgspec.Struct, tag="file", array_like=True):
    """`user` is None if the task ran as the supervisor's own account."""

    stream: str
    path: str
    user: str | None


Note = Gap | Redirect


def output_stem(state_dir: Path, task_id: str, stream: str) -> Path:
    parts = _TASK_ID.fullmatch(task_id)
    if parts is None or stream not in ("stdout", "stderr"):
        raise ValueError(f"{task_id!r} and {stream!r} do not name a task's output")
    return state_dir / "logs" / parts[1] / f"{parts[2]}.{stream}"


def add_notes(folder: Path, notes: list[Note]) -> None:
    """They start on a new line, as a full disk may have cut the last one short."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / NOTES).open("ab") as file:
        file.write(b"\n" + msgspec.json.Encoder().encode_lines(notes))


def _segment(stem: Path, number: int) -> Path:
    return stem.with_name(f"{stem.name}.{number}")


class OutputWriter:
    """What the disk won't take is counted as a gap, and the task goes on."""

    def __init__(self, stem: Path) -> None:
        self.stem = stem
        self.written = 0
        self._kept_from = 0
        self._losses: list[Gap] = []
        self._file: int | None = None

    @property
    def gaps(self) -> list[Gap]:
        return [Gap(self.stem.name, 0, self._kept_from, DROPPED), *self._losses] if self._kept_from else self._losses

    def write(self, data: bytes) -> None:
        while data:
            number, used = divmod(self.written, SEGMENT_BYTES)
            part = data[: SEGMENT_BYTES - used]
            try:
                count = os.pwrite(self._open(number), part, used)
            except OSError as error:
                count = len(part)
                self._lose(count, f"the node could not store it: {error.strerror}")
            self.written, data = self.written + count, data[count:]
            if used + count == SEGMENT_BYTES:
                self.close()

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def _open(self, number: int) -> int:
        if self._file is None:
            if number >= SEGMENTS_KEPT:
                _segment(self.stem, number - SEGMENTS_KEPT).unlink(missing_ok=True)
                self._kept_from = (number - SEGMENTS_KEPT + 1) * SEGMENT_BYTES
                self._losses = [each for each in self._losses if each.end > self._kept_from]
            self.stem.parent.mkdir(parents=True, exist_ok=True)
            self._file = os.open(_segment(self.stem, number), os.O_WRONLY | os.O_CREAT, 0o600)
        return self._file

    def _lose(self, count: int, cause: str) -> None:
        if self._losses and (self._losses[-1].end == self.written or len(self._losses) >= _MOST_GAPS):
            self._losses[-1].end = self.written + count
        else:
            self._losses.append(Gap(self.stem.name, self.written, self.written + count, cause))


def read_segment(stem: str, offset: int, most: int) -> bytes:
    """It stops at the segment's end. Raises FileNotFoundError if the segment is not kept."""
    number, start = divmod(offset, SEGMENT_BYTES)
    file = os.open(f"{stem}.{number}", os.O_RDONLY)
    try:
        return os.pread(file, max(min(most, os.fstat(file).st_size - start), 0), start)
    finally:
        os.close(file)


def read_output(stem: Path, offset: int, most: int) -> tuple[int, bytes]:
    """For the first release's supervisor, which keeps no notes: the offset that the data starts at, and the data."""
    try:
        return offset, read_segment(str(stem), offset, most)
    except FileNotFoundError:
        kept = (int(path.suffix[1:]) for path in stem.parent.glob(f"{stem.name}.*"))
        later = min((each for each in kept if each > offset // SEGMENT_BYTES), default=None)
        return (offset, b"") if later is None else read_output(stem, later * SEGMENT_BYTES, most)
