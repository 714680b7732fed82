"""What agents and orchestrators say is true. Unknown fields are ignored, so that versions can mix."""

from typing import Annotated

from msgspec import Meta, field

from rmbus.messages.fields import (
    AllocationState,
    Amounts,
    Body,
    Count,
    Labels,
    Message,
    Name,
    NodeName,
    NodeRanges,
    Seconds,
    Text,
    WorkKind,
    check_amounts,
)
from rmbus.messages.orders import RunnerReport

HEARTBEAT_LIFE_MS = 60_000  # In its queue. A report is repeated long before this.
MAX_PROCESSES = 1_000_000
MAX_GANG = 10_000
MAX_WORK = 100_000
MAX_BUSY_PORTS = 1000
USUAL_PORTS = 20_000, 24_999  # Below RabbitMQ's 25672, and those that Linux gives to outgoing connections.

Address = Annotated[str, Meta(max_length=253, pattern=r"^[A-Za-z0-9_.:%-]+$(?!\n)")]
Port = Annotated[int, Meta(ge=1024, le=65_535)]


class AgentIdentity(Body):
    """Tells two agents with one name apart. An agent that restarts from the same folder has the same identity."""

    home: Annotated[Text, Meta(description="Its host and its state folder, for people to read.")]
    key: Annotated[Name, Meta(description="It differs between machines, boots and folders.")]


class NodeMetrics(Message, tag="node_metrics"):
    """A node's heartbeat. An agent's last is `stopping`, and lists every task that its supervisor was given."""

    node: NodeName
    capacity: Amounts
    used: Amounts = {}
    labels: Labels = {}
    rack: Name | None = None
    healthy: bool = True
    health_note: Text = ""
    runner: RunnerReport | None = None
    agent: AgentIdentity | None = None
    stopping: bool = False
    address: Annotated[Address | None, Meta(description="By which other nodes reach it. Default: its name.")] = None
    ports: Annotated[tuple[Port, Port], Meta(description="The first and last that tasks may be given.")] = USUAL_PORTS
    busy_ports: Annotated[list[Port], Meta(max_length=MAX_BUSY_PORTS, description="Those that are in use.")] = []

    def __post_init__(self) -> None:
        if not self.node.isprintable():
            raise ValueError(f"`node` is {self.node!r}, which has a character that can't be printed")
        check_amounts(self.capacity, "capacity")
        check_amounts(self.used, "used")
        if self.ports[0] > self.ports[1]:
            raise ValueError(f"`ports` goes from {self.ports[0]} down to {self.ports[1]}")
        if not any(self.capacity.values()):
            raise ValueError("`capacity` is empty; give at least `memory_mb`")


class AllocationReport(Body):
    """What became of a grant. `investment` is the seconds of work that an eviction would throw away."""

    id: Name
    state: AllocationState
    investment: Seconds | None = None


class WorkReport(Body):
    """One piece of work: the size of its processes, and how many it wants at once."""

    id: Name
    user: Name
    resources: Amounts
    processes: Annotated[int, Meta(ge=0, le=MAX_PROCESSES)] = 1
    class_name: Name | None = field(default=None, name="class")
    kind: WorkKind = "job"
    allocations: list[AllocationReport] = []
    gang: Annotated[bool, Meta(description="Grant all of the processes or none.")] = False
    service: Annotated[Name | None, Meta(description="A user's work with one service name is spread out.")] = None
    labels: Labels = {}
    racks: Annotated[list[Name], Meta(max_length=1000)] = []
    nodes: NodeRanges = []
    blacklist: NodeRanges = []
    items_left: Count | None = None
    threads: Annotated[int, Meta(ge=1, le=100_000)] = 1
    mean_item_seconds: Seconds | None = None
    mean_init_seconds: Seconds | None = None
    time_limit: Annotated[Seconds | None, Meta(description="How long a process keeps its room at most.")] = None

    def __post_init__(self) -> None:
        check_amounts(self.resources, "resources")
        if not any(self.resources.values()):
            raise ValueError("`resources` asks for nothing; give at least `memory_mb`")
        if self.gang and self.processes > MAX_GANG:
            raise ValueError(f"a gang has at most {MAX_GANG} processes, not {self.processes}")


class OrchestratorState(Message, tag="orchestrator_state"):
    """All of an orchestrator's work or, with `full` false, what changed since its last report."""

    orchestrator: Name
    seq: Count
    run: Count = 0
    full: bool = True
    work: Annotated[list[WorkReport], Meta(max_length=MAX_WORK)] | None = None
    finished: Annotated[list[Name], Meta(max_length=MAX_WORK)] = []

    def __post_init__(self) -> None:
        # Otherwise a misspelled `work` would free everything.
        if self.full and self.work is None:
            raise ValueError("a full report needs `work`; an empty list frees everything")
