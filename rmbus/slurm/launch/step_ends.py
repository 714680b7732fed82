"""What srun says of tasks that have not succeeded, and the exit code that it makes of them."""

import signal
from collections import defaultdict
from collections.abc import Iterable, Iterator

from rmbus.messages.apps import TaskInfo
from rmbus.messages.indexes import Indexes
from rmbus.slurm.submission.outcomes import STOP_NOTICES

# For the files that nodes write.
STEP_STOP_NOTICES = {
    cause: text.replace("JOB {number}", "STEP {number}.{step}").replace(".batch", ".{step}")
    for cause, text in STOP_NOTICES.items()
}
_OWN_ENDS = ("exited", "unstartable", "memory")
_LOST = ("node_lost", "node_restarted", "missing", "agent_stopped")
_DUE_TO = {"time_limit": "TIME LIMIT", "requeued": "JOB REQUEUE", "fair_share": "PREEMPTION", "priority": "PREEMPTION"}
_ERRNO_OF = {127: 2, 126: 13}  # Slurm's task exits with the errno of its exec, and rmbus's with a shell's code.


def exit_code(tasks: Iterable[TaskInfo]) -> int:
    """The highest, but a signal beats any code."""
    return max(((bool(each.signal) and each.cause != "memory", _code_of(each)) for each in tasks), default=(0, 0))[1]


def complaints(step: str, tasks: list[TaskInfo]) -> Iterator[str]:
    """A line for each node and each way of failing."""
    groups: defaultdict[tuple[str, str], list[TaskInfo]] = defaultdict(list)
    for each in tasks:
        if _code_of(each):
            groups[each.node, _how(each)].append(each)
    for (node, how), group in groups.items():
        first = group[0]
        if first.cause == "unstartable":
            yield f"slurmstepd-{node}: error: {first.message}"
        elif first.cause == "memory":
            yield f"slurmstepd-{node}: error: Detected {len(group)} oom-kill event(s) in StepId={step}: {first.message}"
        elif first.cause in _LOST:
            yield f"srun: error: Node failure on {node}"
        yield f"srun: error: {node}: {name_tasks(each.task for each in group)}: {how}"


def cancellation(step: str, tasks: list[TaskInfo], cause_of_job: str | None) -> str | None:
    """The line that says that the step was stopped, if it was."""
    stopped = next((each for each in tasks if each.cause not in _OWN_ENDS), None)
    if not (stopped and stopped.ended):
        return None
    cause = "NODE FAILURE" if stopped.cause in _LOST else _DUE_TO.get(cause_of_job or stopped.cause or "")
    when = f"{stopped.ended.astimezone():%Y-%m-%dT%H:%M:%S}" + (f" DUE TO {cause}" if cause else "")
    return f"slurmstepd-{stopped.node}: error: *** STEP {step} ON {stopped.node} CANCELLED AT {when} ***"


def name_tasks(numbers: Iterable[int]) -> str:
    listed = Indexes.of(numbers)
    return f"task{'s' * (len(listed) > 1)} {listed}"


def _code_of(task: TaskInfo) -> int:
    if task.cause == "unstartable":
        return _ERRNO_OF.get(task.exit_code or 0, 1)
    return 1 if task.cause == "memory" or task.exit_code is None else task.exit_code


def _how(task: TaskInfo) -> str:
    if task.cause == "memory":
        return "Out Of Memory"
    return (task.signal and signal.strsignal(task.signal)) or f"Exited with exit code {_code_of(task)}"
