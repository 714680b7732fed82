"""What was submitted, as the journal stores it. The rules of `facts` hold here too."""

from rmbus.cluster.facts import Stored, WorkSpec
from rmbus.cluster.resources import Resources
from rmbus.messages.orders import CHANNELS, OUTPUT_FILES, SCRIPTS, SESSIONS, SIGNALS
from rmbus.messages.signals import SignalName, SignalTarget


class WarningSpec(Stored, frozen=True):
    signal: SignalName
    before: float
    target: SignalTarget


class Program(Stored, frozen=True):
    command: list[str]
    folder: str | None = None
    environment: dict[str, str] = {}  # On top of the shared one, if it has one.
    umask: int | None = None
    limits: dict[str, int] = {}
    output: str | None = None
    error: str | None = None
    attended: bool = False
    shared: int | None = None  # The number of one of its user's shared environments,
    unset: tuple[str, ...] = ()  # and the variables of that which it lacks.
    warning: WarningSpec | None = None
    stdin: bool = False
    pty: tuple[int, int] | None = None  # Rows and columns.
    script: str | None = None  # If there is one, `command` is its name and its arguments.
    items: tuple[str, ...] = ()  # One for each task.
    output_mode: str | None = None
    input: str | None = None
    stop_notices: dict[str, str] | None = None

    @property
    def features(self) -> tuple[str, ...]:
        """What a node must have, or something that was asked for would be dropped."""
        takes_input = self.stdin or self.pty
        needs = {
            OUTPUT_FILES: self.input or self.output or self.error,
            SCRIPTS: self.script,
            SIGNALS: self.warning,
            CHANNELS: takes_input,
            SESSIONS: takes_input,
        }
        return tuple(feature for feature, is_needed in needs.items() if is_needed)


class MasterSpec(Stored, frozen=True):
    unmanaged: bool = False
    keep_allocations: bool = False
    failures_count_for: float | None = None
    label: str | None = None


class StepSpec(Stored, frozen=True):
    """`host` is the id of the task in whose room the step runs, or of a reservation."""

    host: str
    task: int
    attempt: int
    number: int
    overlap: bool = False
    whole: bool = False
    keep_going: bool = False
    shared: Resources | None = None
    round_robin: bool = False


class AppSpec(Stored, frozen=True):
    """`work.ask.processes` is the number of tasks, instances or places."""

    name: str
    work: WorkSpec
    program: Program
    submitted: float
    parallel: int | None = None
    retries: int = 0
    time_limit: float | None = None
    grace: float = 120
    requeue: bool = True
    reservation: str | None = None
    tags: list[str] = []
    rule: str | None = None
    app_type: str = "rmbus"
    expires: float | None = None
    master: MasterSpec | None = None
    moved_by: str | None = None  # The admin who put it into its class, which its owner then can't change.
    start: float | None = None  # Of a reservation for later.
    limited_since: float = 0  # Tasks that started earlier are not held to `time_limit`.
    ports: int = 0  # For each task.
    step: StepSpec | None = None  # `reservation` then names its job.
    indexes: str | None = None  # Of an array whose tasks don't simply count from 0.
    first_number: int | None = None  # Of an array whose tasks have numbers of their own.
    notes: dict[str, str] | None = None
    parent: str | None = None  # The job whose task submitted it.
