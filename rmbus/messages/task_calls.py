"""How a task calls rmbus with no password: through a socket on its node, whose agent passes each request on.

`TaskCall` goes from the agent to the master. The rest are MessagePack packets on the socket, between the task and
the agent.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta

from rmbus.messages.fields import Count, Message, Name, Seconds
from rmbus.messages.requests import Request

RLIMIT_TAG = 10  # RLIMIT_LOCKS, which Python has no name for. Its soft limit is a number that names the task.
LEAST_TAG = 2**62
PACKET_HEADER_BYTES = 4


def socket_address(tag: int) -> str:
    """It is in Linux's abstract namespace, so a task finds it whatever its environment, folder or mounts."""
    return f"\0rmbus-task-{tag:x}"


class TaskCall(Request, tag="task_call"):
    """A request that a task makes, from the account of the node that runs it. The reply is that of the request."""

    task: Annotated[Name, Meta(description="The attempt's id, as in the node's orders.")]
    request: dict[str, Any]


class Welcome(Message, tag="welcome"):
    """The agent's first packet. `user` owns the task."""

    user: str


class Ask(Message, tag="ask"):
    """`body` is a request, in JSON. The master may hold the reply back for `wait` seconds."""

    number: Count
    body: bytes
    timeout: Seconds
    request_id: Name
    wait: Seconds = 0


class Follow(Message, tag="follow"):
    """Asks for a public stream. Each of its messages comes as an `Answer`, whose number is the offset."""

    stream: Literal["rmbus.state", "rmbus.system"]
    start: Count | Literal["first", "last", "next"]
    timeout: Seconds
    silence: Annotated[float, Meta(ge=1, le=3600)]


class Answer(Message, tag="answer"):
    """With a `failure`, `body` is its cause in words."""

    number: int
    body: bytes
    failure: Literal["unreachable", "unanswered", "broker_refusal"] | None = None
