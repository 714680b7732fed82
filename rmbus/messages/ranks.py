"""The parts of messages that describe a job's ranks, its steps and its ports."""

from typing import Annotated

from msgspec import Meta

from rmbus.messages.fields import Amounts, Body, Count, Name, check_amounts
from rmbus.messages.reports import MAX_GANG

MAX_PORTS = 16
MAX_RANKS_ON_NODE = 1024
RANK_VARIABLES = tuple(
    f"RMBUS_{name}"
    for name in (
        *("RANK", "RANKS", "LOCAL_RANK", "LOCAL_RANKS", "NODE_RANK", "NODE_COUNT", "NODES", "RANKS_ON_NODES"),
        *("PEERS", "PEER_ADDRESSES", "MAIN_ADDRESS", "MAIN_PORT", "ADDRESS", "PORT", "PORTS", "STEP", "STEP_APP"),
    )
)

NodeCount = Annotated[
    int, Meta(ge=1, le=MAX_GANG, description="Spread its tasks, or its `ranks`, evenly over exactly this many nodes.")
]
RankCount = Annotated[
    int,
    Meta(
        ge=1,
        le=MAX_GANG,
        description="The command runs once, with room for this many ranks, which it starts in steps. "
        "Each task of an array has that room on one node. In a step, it is how many ranks to start.",
    ),
]
PortCount = Annotated[int, Meta(ge=0, le=MAX_PORTS, description="Free TCP ports for each task, in $RMBUS_PORTS.")]


class StepOptions(Body, forbid_unknown_fields=True):
    """Makes a submission a step, which runs in the room of one of its sender's running jobs, or of a reservation."""

    job: Annotated[Name, Meta(description="Its id. That of one task, such as 7.3, takes the place of `task`.")]
    task: Annotated[Count, Meta(description="Which of the job's tasks it belongs to.")] = 0
    overlap: Annotated[bool, Meta(description="Share room with other steps, instead of waiting for some.")] = False
    whole: Annotated[bool, Meta(description="Take all the job's room on its nodes. Any rank may use it.")] = False
    keep_going: Annotated[bool, Meta(description="Let the other ranks run on when one fails.")] = False
    shared: Annotated[
        Amounts | None,
        Meta(
            description="What the ranks on each node hold together, beside their own. They then pool their CPUs and "
            "memory, and each sees only these devices and its own, even with `whole`."
        ),
    ] = None
    round_robin: Annotated[bool, Meta(description="Number its ranks in turns over its nodes, not node by node.")] = (
        False
    )

    def __post_init__(self) -> None:
        check_amounts(self.shared or {}, "step.shared")


class StepInfo(Body):
    """Steps are numbered from 0 in each attempt of the task that they belong to."""

    job: str
    task: int
    attempt: int
    number: int
    whole: Annotated[bool, Meta(description="It has all the job's room on its nodes.")] = False
    shared: Annotated[dict[str, int | float], Meta(description="What it has on each node, beside its ranks' own.")] = {}


class NodeRanks(Body):
    node: str
    ranks: int


class NodeRoom(NodeRanks):
    """All that a job has on one node."""

    resources: Amounts


class Endpoint(Body):
    """Where a running task can be reached. `address` is `host:port`."""

    task: int
    address: str


def check_spread(ranks: int, nodes: int) -> None:
    """Raises ValueError."""
    if ranks < nodes:
        raise ValueError(f"`node_count` is {nodes}, so at least that many ranks are needed, not {ranks}")
    if ranks > nodes * MAX_RANKS_ON_NODE:
        raise ValueError(f"a job has at most {MAX_RANKS_ON_NODE} ranks on a node, not {ranks} on {nodes}")
