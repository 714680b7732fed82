"""The payloads of interactive channels: input, terminals, and commands that are started inside a task.

A *session* is the input of one process on a node and, for a terminal or an `exec`, its output too. A task's own session
is named `TASK.ATTEMPT`, and the user's end makes up a name for each `exec`. As any frame may be lost or repeated, bytes
go by offset in both directions, one piece at a time, and the user's end asks again when it hears nothing.
"""

from typing import Annotated

from msgspec import Meta

from rmbus.messages.fields import Body, Count, Message, Name

MAX_PIECE_BYTES = 2**19
MAX_EXECS_IN_TASK = 32
MAX_SESSIONS_FED = 4096
USER_GONE_SECONDS = 300

Cells = Annotated[int, Meta(ge=0, le=65_535)]


class TerminalSize(Body, forbid_unknown_fields=True):
    rows: Cells
    columns: Cells


class Feed(Message, tag="feed"):
    """Input from `offset` on, for each of these sessions. With `end`, there is no more."""

    sessions: Annotated[list[Name], Meta(max_length=MAX_SESSIONS_FED)]
    offset: Count
    data: Annotated[bytes, Meta(max_length=MAX_PIECE_BYTES)] = b""
    end: bool = False


class Fed(Message, tag="fed"):
    """Each of the sessions that still reads has the input up to `offset`, and its `end` too if that is set.

    While they are `full` they take no more. The node says when that changes. If none reads, it is `closed`.
    """

    offset: int
    end: bool = False
    full: bool = False
    closed: bool = False


class Exec(Body):
    """A command to start in a task, which is named `TASK.ATTEMPT`. With none, it is the task's `$SHELL`."""

    task: Name
    command: list[str] = []
    environment: dict[str, str] = {}  # On top of the task's.


class Attend(Message, tag="attend"):
    """The user has this much of a session's stdout and stderr, and wants what follows as soon as there is any.

    A new session is `start`ed, with a terminal if there is a `size`. `again` asks for an answer even if it has nothing
    new. `leave` hangs up on the session's process, and lets the node forget its output.
    """

    session: Name
    offsets: tuple[Count, Count] = (0, 0)
    start: Exec | None = None
    size: TerminalSize | None = None
    again: bool = False
    leave: bool = False


class Shown(Message, tag="shown"):
    """A session's stdout and stderr from `offsets` on. After its last bytes it has an `exit_code`.

    A session is `absent` if its task does not run on the node, or not yet. `problem` is why it could not run.
    """

    offsets: tuple[int, int] = (0, 0)
    data: tuple[bytes, bytes] = (b"", b"")
    exit_code: int | None = None
    problem: str = ""
    absent: bool = False

    @property
    def ends(self) -> tuple[int, int]:
        return self.offsets[0] + len(self.data[0]), self.offsets[1] + len(self.data[1])
