"""The supervisor's end of channels: it answers each reader's `Read` with pieces of one app's output.

The agent opens a connection for each channel. Its first packet is the app's id, which the relay has vouched for, and
the rest are the user's own bytes. Nothing here waits: a read that has no answer yet is looked at again when a task
writes or ends, and a user's files are read by a child process.
"""

import re
import selectors
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import msgspec

from rmbus.agent.supervisor.archive import Archive
from rmbus.agent.supervisor.output import Note, OutputWriter
from rmbus.agent.supervisor.packets import OUTPUT_SOCKET, listen, pack, receive_packets, take_packets
from rmbus.agent.supervisor.user_files import FileCursor, read_as_owner
from rmbus.messages.channels import MAX_FRAME_BYTES, Cursor, Piece, Pieces, Read

_RECEIVE_BYTES = 2**18
_FILE_POLL_SECONDS = 0.4
_GONE = "the node no longer has this work's output"
_decode_read = msgspec.msgpack.Decoder(Read).decode


class LiveOutput(Protocol):
    """What readers need of `Pipes`."""

    def writer_of(self, app_id: str, stream: str) -> OutputWriter | None: ...
    def has_closed(self, app_id: str, stream: str) -> bool: ...
    def unwritten_notes(self, app_id: str) -> list[Note]: ...
    def hear_reader(self, app_id: str, offsets: dict[str, int], *, is_idle: bool = False) -> None: ...
    def note_delivered(self, app_id: str, stream: str) -> None: ...


class Readers:
    def __init__(self, state_dir: Path, selector: selectors.BaseSelector, live: LiveOutput) -> None:
        self.logs_dir = state_dir / "logs"
        self.selector = selector
        self.live = live
        self.by_app: dict[str, set[_Reader]] = {}
        self._listener = listen(state_dir, OUTPUT_SOCKET)
        selector.register(self._listener, selectors.EVENT_READ, self._accept)

    def poke(self, app_id: str, *streams: str) -> None:
        for reader in list(self.by_app.get(app_id, ())):
            if any(stream in reader.cursors for stream in streams):
                reader.serve()

    def tick(self) -> None:
        """Nothing tells the supervisor that a task has written to a file of its own."""
        for reader in [each for own in self.by_app.values() for each in own]:
            if reader.files_read_at and time.monotonic() - reader.files_read_at > _FILE_POLL_SECONDS:
                reader.serve()

    def _accept(self) -> None:
        with suppress(OSError):
            _Reader(self, self._listener.accept()[0])


class _Reader:
    _archive: Archive

    def __init__(self, readers: Readers, connection: socket.socket) -> None:
        self.cursors: dict[str, Cursor] = {}  # Those of the read that waits, by stream.
        self.files_read_at = 0.0
        self._readers, self._selector, self._live = readers, readers.selector, readers.live
        self._connection = connection
        self._app_id = ""
        self._read: Read | None = None
        self._received = bytearray()
        self._unsent = memoryview(b"")
        self._child: socket.socket | None = None
        self._from_child = bytearray()
        self._is_stale = self._is_closed = False
        connection.setblocking(False)
        self._selector.register(connection, selectors.EVENT_READ, self._exchange)

    def serve(self) -> None:
        if self._child:
            self._is_stale = True
        elif self._read and not self._unsent:
            try:
                self._answer(self._read)
            except OSError:
                self._close()

    def _exchange(self) -> None:
        if self._is_closed:
            return
        try:
            self._flush()
            for packet in receive_packets(self._connection, self._received, _RECEIVE_BYTES):
                self._take(packet)
        except (OSError, ValueError, RecursionError, msgspec.DecodeError):
            self._close()
        self.serve()

    def _take(self, packet: bytes) -> None:
        if not self._app_id:
            if not re.fullmatch(rb"\w+", packet):
                raise ValueError("a channel must start with an app's id")
            self._app_id = packet.decode()
            self._archive = Archive(self._readers.logs_dir / self._app_id)
            self._readers.by_app.setdefault(self._app_id, set()).add(self)
            return
        read = _decode_read(packet)
        cursors = {f"{each.task}.{each.attempt}.{each.stream}": each for each in read.cursors}
        if read.attending:
            self._live.hear_reader(self._app_id, {stream: each.offset for stream, each in cursors.items()})
        if read.most:
            self._read, self.cursors = read, cursors

    def _answer(self, read: Read) -> None:
        app_id, archive, live = self._app_id, self._archive, self._live
        archive.refresh(live.unwritten_notes(app_id))
        pieces, files, room, is_gone = [], [], read.most, not archive.folder.exists()
        for stream, cursor in self.cursors.items():
            if room <= 0:
                break
            writer, has_closed = live.writer_of(app_id, stream), live.has_closed(app_id, stream)
            is_over = not read.follow or (not writer and (cursor.ended or has_closed))
            # The reader who attends has sent this stream to a file so as not to see it.
            if (redirect := archive.redirects.get(stream)) and not read.attending:
                files.append(FileCursor(cursor, redirect, is_over))
                continue
            piece = self._piece(stream, cursor, room, writer, is_over)
            if is_gone and cursor.ran and not (writer or has_closed or piece.cause):
                piece.cause = _GONE
            if piece.data or piece.cause or piece.complete:
                pieces.append(piece)
                room -= len(piece.data) + len(piece.cause)
            if piece.complete and read.attending:
                live.note_delivered(app_id, stream)
        self.files_read_at = time.monotonic() if files else 0
        if files:
            self._child, self._is_stale = read_as_owner(files, room, Pieces(read.seq, pieces)), False
            self._selector.register(self._child, selectors.EVENT_READ, lambda: self._hear_child(read))
        elif pieces or not read.follow:
            self._send(read, msgspec.msgpack.encode(Pieces(read.seq, pieces)))
        elif read.attending:
            live.hear_reader(app_id, {}, is_idle=True)

    def _piece(self, stream: str, cursor: Cursor, most: int, writer: OutputWriter | None, is_over: bool) -> Piece:
        piece = Piece(
            cursor.task, cursor.attempt, cursor.stream, cursor.offset, size=writer.written if writer else None
        )
        try:
            piece.offset, piece.data, cause, is_last = self._archive.read(stream, cursor.offset, most, writer)
            piece.cause, piece.complete = cause if piece.offset > cursor.offset else "", is_last and is_over
        except OSError as error:
            piece.cause, piece.complete = f"the node could not read it: {error.strerror}", True
        return piece

    def _hear_child(self, read: Read) -> None:
        if self._child is None:
            return
        with suppress(OSError):
            if data := self._child.recv(MAX_FRAME_BYTES):
                self._from_child += data
                return
        self._forget_child()
        answers, self._from_child = take_packets(self._from_child), bytearray()
        try:
            for answer in answers:
                self._send(read, answer)
        except OSError:
            self._close()
        if self._is_stale:
            self.serve()

    def _send(self, read: Read, answer: bytes) -> None:
        if self._read is read:
            self._read, self.cursors = None, {}
        self._unsent = memoryview(pack(answer))
        self._flush()

    def _flush(self) -> None:
        if self._unsent:
            with suppress(BlockingIOError):
                self._unsent = self._unsent[self._connection.send(self._unsent) :] or memoryview(b"")
            events = selectors.EVENT_READ | (selectors.EVENT_WRITE if self._unsent else 0)
            self._selector.modify(self._connection, events, self._exchange)

    def _forget_child(self) -> None:
        if self._child:
            self._selector.unregister(self._child)
            self._child.close()
            self._child = None

    def _close(self) -> None:
        self._is_closed, self._read = True, None
        self._forget_child()
        self._selector.unregister(self._connection)
        self._connection.close()
        if others := self._readers.by_app.pop(self._app_id, set()) - {self}:
            self._readers.by_app[self._app_id] = others
