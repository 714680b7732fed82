"""What the master and the agents that run tasks say to each other, beside heartbeats."""

from typing import Annotated, Literal

from msgspec import Meta

from rmbus.messages.fields import Body, Count, Message, Name, NodeName, Seconds, Text
from rmbus.messages.sessions import TerminalSize
from rmbus.messages.signals import SignalOrder, WarningOrder

MAX_TASKS_ON_NODE = 4096

# What a node can do beyond running a command. A supervisor keeps its old code until its node is drained, and ignores
# the fields that it doesn't know, so each node lists the features that both its agent and its supervisor have.
OWN_PROCESS = "own_process"  # It applies `umask` and `limits`.
OUTPUT_FILES = "output_files"  # It applies `input`, `output`, `error` and `stop_notices`.
CHANNELS = "channels"  # It sends output through a relay, and applies `attended`.
SIGNALS = "signals"  # It applies `signals`, `warning` and a changed `time_limit`.
SESSIONS = "sessions"  # It applies `stdin` and `pty`, and takes interactive channels.
SCRIPTS = "scripts"  # It applies `script`.
FEATURES = (OWN_PROCESS, OUTPUT_FILES, CHANNELS, SIGNALS, SESSIONS, SCRIPTS)

EndCause = Literal["exited", "stopped", "memory", "time_limit", "unstartable"]


class Launch(Body):
    """What the tasks of one app have in common. An `attended` task waits for the reader of its output."""

    user: str
    command: list[str]
    folder: str | None
    environment: dict[str, str]
    grace: float
    time_limit: float | None = None
    umask: int | None = None
    limits: dict[str, int] = {}
    attended: bool = False
    variables: dict[str, str] = {}  # What rmbus sets for all of them. Only a node with OWN_PROCESS applies it.
    script: str | None = None  # If there is one, `command` is its name and its arguments.


class RoomOrder(Body):
    """What the tasks of all steps with one `host` may use on a node, together with the task of that id."""

    host: str
    memory_mb: int
    cpu: float


class TaskOrder(Body):
    """`launch` names an entry of the order's `launches`. It is left out once the node has reported the task.

    `gpus` count the node's own GPUs from 0. `output` and `error` are files, which the task appends to. Those that
    are listed in `emptied` are emptied first.
    """

    id: str
    stop: bool = False
    launch: str | None = None
    memory_mb: int = 0
    cpu: float = 0
    gpus: list[int] = []
    variables: dict[str, str] = {}
    output: str | None = None
    error: str | None = None
    emptied: list[str] = []
    time_limit: float | None = None  # It replaces the launch's, which may have changed since.
    signals: list[SignalOrder] = []
    warning: WarningOrder | None = None
    warn: bool = False  # Its `stop` begins with the warning.
    stdin: bool = False
    pty: TerminalSize | None = None
    room: RoomOrder | None = None
    input: str | None = None  # A file.
    stop_notices: dict[str, str] = {}  # By cause. The node fills in {time} and {message}.
    stop_cause: str | None = None  # Only for a task that has notices.


class Order(Message, tag="order"):
    """All that a node should be running. It is meant for one `run` of the node's supervisor.

    The id of every task that this cluster has ever had starts with `id_prefix`. `agent` is the key of the agent that
    may pass it on, if the master knows one: a run is a time, so two machines that claim one name can have the same.
    """

    node: str
    run: int
    term: int
    seq: int
    tasks: list[TaskOrder]
    launches: dict[str, Launch] = {}
    cluster: str = ""
    id_prefix: str = ""
    agent: str = ""


class LogOrder(Message, tag="log_order"):
    """Asks a node for a `log_chunk`."""

    node: str
    ticket: str
    task: str
    stream: str
    offset: int
    wait: float
    attending: bool = False
    ran: bool = False
    running: bool = False  # The master has seen no end to it, so a node that doesn't know it has yet to get its order.


class TaskReport(Body):
    """A node reports an ended task until an order leaves it out. A signal's exit code is 128 and its number."""

    id: Name
    cause: EndCause | None = None
    exit_code: Annotated[int, Meta(ge=0, le=255)] | None = None
    message: Text | None = None
    ended: Seconds | None = None
    peak_memory_mb: Count | None = None
    cpu_seconds: Seconds | None = None
    signal: Annotated[int, Meta(ge=1, le=127)] | None = None


class RunnerReport(Body):
    """The part of a heartbeat that says that the node runs tasks. `obeyed` is the last order's term and seq."""

    run: Count
    seq: Count
    limits: Literal["cgroup", "watchdog"]
    single_user: bool = False
    obeyed: tuple[Count, Count] = (0, 0)
    tasks: Annotated[list[TaskReport], Meta(max_length=4 * MAX_TASKS_ON_NODE)] = []
    features: Annotated[list[Name], Meta(max_length=64)] = []


class LogChunk(Message, tag="log_chunk"):
    node: NodeName
    ticket: Name
    offset: Count
    data: bytes
    complete: bool
    cause: str = ""
    file: str = ""
    size: Count | None = None
