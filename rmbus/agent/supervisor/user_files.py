"""Reading and adding to the files of `--output` and `--error`.

Their owner can put a link to any file in their place, and their mount can hang. So a child process opens them, with
the owner's rights alone, and the supervisor never waits for it.
"""

import os
import pwd
import resource
import signal
import socket
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from rmbus.agent.supervisor.output import Redirect
from rmbus.agent.supervisor.packets import pack
from rmbus.messages.channels import Cursor, Piece, Pieces

_CHILD_SECONDS = 30
_PIECE_BYTES = 50  # About what a piece takes beside its texts.


class FileCursor(NamedTuple):
    cursor: Cursor
    redirect: Redirect
    is_over: bool  # The reader wants nothing beyond the file's present end.


def read_as_owner(files: list[FileCursor], room: int, answer: Pieces) -> socket.socket:
    """The socket gives one packet, which is the answer with the files' pieces added, or none if there is no news."""
    ours, theirs = socket.socketpair()
    with theirs:
        if os.fork():
            return ours
        try:
            _leave_the_supervisor(keep=theirs.fileno())
            answer.pieces += _read_all(files, room) if _become(files[0].redirect.user) else map(_ownerless, files)
            if answer.pieces:
                theirs.sendall(pack(msgspec.msgpack.encode(answer)))
        finally:
            os._exit(0)


def append_as_owner(path: Path, text: str, user: str | None) -> None:
    """Nothing is written if the file has gone, or the node has no process to spare."""
    with suppress(OSError):
        if os.fork():
            return
        try:
            _leave_the_supervisor(keep=2)
            if _become(user):
                os.write(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY), text.encode())
        finally:
            os._exit(0)


def _leave_the_supervisor(keep: int) -> None:
    """A child holds none of its parent's files but `keep`, and ends by itself if it hangs."""
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(_CHILD_SECONDS)
    os.closerange(3, keep)
    os.closerange(keep + 1, resource.getrlimit(resource.RLIMIT_NOFILE)[0])


def _become(user: str | None) -> bool:
    try:
        if user is not None and (account := pwd.getpwnam(user)).pw_uid != os.geteuid():
            os.initgroups(user, account.pw_gid)
            os.setgid(account.pw_gid)
            os.setuid(account.pw_uid)
    except (KeyError, OSError):
        return False
    return True


def _ownerless(file: FileCursor) -> Piece:
    cursor, cause = file.cursor, "the node can't act as the file's owner"
    return Piece(cursor.task, cursor.attempt, cursor.stream, cursor.offset, complete=True, cause=cause)


def _read_all(files: list[FileCursor], room: int) -> list[Piece]:
    pieces, served = [], set()
    for file in files:
        if room <= 0:
            break
        # Many tasks may share a file, whose bytes need to be sent only once.
        place = file.redirect.path, file.cursor.offset
        piece = _read(file, 0 if place in served else room)
        if piece.data or piece.complete or place in served:
            pieces.append(piece)
            room -= len(piece.data) + len(piece.file) + len(piece.cause) + _PIECE_BYTES
        if piece.data:
            served.add(place)
    return pieces


def _read(file: FileCursor, most: int) -> Piece:
    cursor, path = file.cursor, file.redirect.path
    piece = Piece(cursor.task, cursor.attempt, cursor.stream, cursor.offset, complete=file.is_over)
    try:
        status = (target := Path(path).expanduser()).stat()
        if stat.S_ISREG(status.st_mode):  # Others, such as /dev/null, keep nothing.
            with os.fdopen(os.open(target, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb") as opened:
                piece.size = os.fstat(opened.fileno()).st_size  # Opening has refreshed what NFS knows of it.
                piece.data = os.pread(opened.fileno(), min(most, max(piece.size - cursor.offset, 0)), cursor.offset)
            piece.file = f"{status.st_ino}:{path}"
            piece.complete &= cursor.offset + len(piece.data) >= piece.size or (most > 0 and not piece.data)
    except OSError as error:
        piece.cause = f"can't read {path}: {error.strerror}"
    return piece
