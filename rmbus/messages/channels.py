"""Channels, which carry bytes between a user and a node without passing the master.

A user's `Frame` reaches the relay, and goes on to the node as a `NodeFrame`. The node's `ReturnFrame` takes the same
way back. The relay and the agent look only at these envelopes. The payloads, which are further down in this file, are
for the two ends: the user's program and the node's supervisor. All of it is MessagePack.

Any frame may be lost or repeated. So a payload names the offsets of its bytes, and the user's end asks again.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from rmbus.messages.fields import Count, Message, Name, NodeName, Text

MAX_FRAME_BYTES = 4 * 2**20
MAX_READ_BYTES = 2 * 2**20
MAX_CURSORS = 10_000  # Both streams of all the tasks that one node can run, and some more.
PERMIT_SECONDS = 300
READER_GONE_SECONDS = 60

Stream = Literal["stdout", "stderr"]
Trouble = Literal["bad_permit", "node_lost", "node_removed", "no_channels"]


class Frame(Message, tag="frame"):
    """From a user. Its `reply_to` is the direct reply address, where return frames arrive."""

    permit: Text
    node: NodeName
    payload: bytes
    task: Annotated[Name | None, Meta(description="The task for which a node's agent sends it.")] = None


class NodeFrame(Message, tag="node_frame"):
    """From the relay, which has checked that `user` may reach `app`. `route` names the channel and the way back."""

    node: str
    app: str
    user: str
    route: str
    payload: bytes
    interactive: bool = False  # Its payload is one of those in `sessions`.


class ReturnFrame(Message, tag="return_frame"):
    """From a node or, with `trouble`, from a relay that could not pass a frame on."""

    node: NodeName
    route: Text = ""
    payload: bytes = b""
    trouble: Trouble | None = None


class Cursor(Struct, array_like=True, gc=False):
    """How far the reader has come in one stream. The master has said whether the attempt `ended`, and `ran` at all."""

    task: Count
    attempt: Count
    stream: Stream
    offset: Count = 0
    ended: bool = False
    ran: bool = False


class Read(Message, tag="read"):
    """Asks for `most` bytes, taken from the cursors in order. It replaces a read that has not been answered.

    With `follow` the answer waits for news, and a stream is complete only when its task has ended. An `attending`
    reader is the one that the app's tasks wait for. It asks for no bytes to say that it is still there.
    """

    seq: Count
    cursors: Annotated[list[Cursor], Meta(max_length=MAX_CURSORS)]
    most: Annotated[int, Meta(ge=0, le=MAX_READ_BYTES)]
    follow: bool = False
    attending: bool = False


class Piece(Struct, array_like=True, gc=False):
    """`data` starts at `offset`. `cause` says why that is past the cursor, or else why the rest can't be read.

    `size` is how much a stream that is still growing has now. `file` identifies a file that tasks may share.
    """

    task: int
    attempt: int
    stream: Stream
    offset: int
    data: bytes = b""
    complete: bool = False
    cause: str = ""
    size: int | None = None
    file: str = ""


class Pieces(Message, tag="pieces"):
    """The answer to the read with this `seq`."""

    seq: int
    pieces: list[Piece]
