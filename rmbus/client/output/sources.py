"""One stream of one attempt, and what comes of reading it."""

from dataclasses import dataclass, field

from msgspec import Struct

from rmbus.messages.apps import Attempt
from rmbus.messages.channels import Cursor, Piece, Stream


class Output(Struct, frozen=True):
    """The next bytes of a stream. Its last part is `ended`, and may be empty. `file` is set for a user's own file."""

    task: int
    attempt: int
    stream: Stream
    data: bytes
    ended: bool = False
    file: str = ""


class Missing(Struct, frozen=True):
    """`size` bytes from `offset` on can't be delivered. With no size, it is all the rest, however much that was."""

    task: int
    attempt: int
    stream: Stream
    offset: int
    size: int | None
    cause: str


Part = Output | Missing


@dataclass(eq=False)
class Progress:
    """How far a stream or a file has been read, and the parts that have yet to be passed on."""

    offset: int = 0
    parts: list[Part] = field(default_factory=list)
    file: str = ""


@dataclass(eq=False)
class Source:
    attempt: Attempt
    stream: Stream
    has_ended: bool = False
    is_done: bool = False
    limit: int | None = None  # Where a reader that doesn't follow stops.
    progress: Progress = field(default_factory=Progress)

    @property
    def key(self) -> tuple[int, int, Stream]:
        return self.attempt.task, self.attempt.attempt, self.stream

    def cursor(self) -> Cursor:
        return Cursor(*self.key, self.progress.offset, self.has_ended, ran=self.attempt.cause == "exited")

    def take(self, piece: Piece, files: dict[str, Progress], *, follow: bool) -> None:
        """Bytes that have come before are left out. Tasks that write to one file share its progress in `files`."""
        if self.is_done:
            return
        if piece.file and not self.progress.file:
            self.progress = files.setdefault(piece.file, Progress(file=piece.file))
        if self.limit is None and not follow:
            self.limit = piece.size
        progress = self.progress
        if piece.offset > progress.offset:
            cause = piece.cause or "the node did not keep it"
            progress.parts.append(Missing(*self.key, progress.offset, piece.offset - progress.offset, cause))
            progress.offset = piece.offset
        elif piece.cause and piece.complete and not piece.data and piece.offset == progress.offset:
            self.give_up(piece.cause)
            return
        data = piece.data[progress.offset - piece.offset :]
        progress.offset += len(data)
        self.is_done = piece.complete or (self.limit is not None and progress.offset >= self.limit)
        if data or (self.is_done and progress.offset):
            progress.parts.append(Output(*self.key, data, self.is_done, progress.file))

    def give_up(self, cause: str) -> None:
        progress, self.is_done = self.progress, True
        if progress.offset:
            progress.parts.append(Output(*self.key, b"", ended=True, file=progress.file))
        progress.parts.append(Missing(*self.key, progress.offset, None, cause))

    def pass_on(self) -> list[Part]:
        parts, self.progress.parts = self.progress.parts, []
        return parts


def sources_of(attempt: Attempt) -> list[Source]:
    """A command that could not start has no output."""
    streams: tuple[Stream, ...] = () if attempt.cause == "unstartable" else ("stdout", "stderr")
    return [Source(attempt, stream, has_ended=attempt.cause is not None) for stream in streams]
