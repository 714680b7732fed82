"""What becomes of a task whose attempt has ended: a table by the kind of its app and the way that it ended."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec.structs import replace

from rmbus.cluster.app_facts import Fate, TaskResult, Turn
from rmbus.cluster.app_model import AppKind
from rmbus.cluster.apps import App, Task

Ending = Literal["success", "failure", "false_start", "interruption"]
Elsewhere = Callable[[App, tuple[str, ...]], bool]  # Whether the app could run without these nodes.

NODES_TRIED = 3  # By a command that can't be started.
RETRY_PATIENCE = 10  # Seconds that a retry waits for another node, before it makes do with the same one.
FALSE_START_PATIENCE = 30
LONGEST_BACKOFF = 60  # A service instance that ran for this long starts again from the shortest.

# Any other cause is an interruption: rmbus stopped the task or lost it, which is never the task's fault.
_ENDING_OF: dict[str, Ending] = {
    "exited": "failure",
    "memory": "failure",
    "time_limit": "failure",
    "silent": "failure",
    "unstartable": "false_start",
}


class Case(NamedTuple):
    """An attempt that has ended."""

    app: App
    turn: Turn
    result: TaskResult
    elsewhere: Elsewhere
    now: float


Ruling = tuple[Fate, Turn | None]


def ending_of(result: TaskResult) -> Ending:
    if (result.cause, result.exit_code) == ("exited", 0):
        return "success"
    return _ENDING_OF.get(result.cause, "interruption")


def has_got_going(app: App, now: float) -> bool:
    """Whether a task has succeeded, or has run for too long to turn out unstartable."""
    oldest = next(iter(app.running.values()), None)
    return bool(app.succeeded or (oldest and now - oldest.start.time > RETRY_PATIENCE))


def nowhere_else(_app: App, _nodes: tuple[str, ...]) -> bool:
    return False


def fate_of(task: Task, result: TaskResult, elsewhere: Elsewhere, now: float) -> Ruling:
    app, ending = task.app, ending_of(result)
    if app.master and task.start.index:
        return "dropped", None  # What follows a container's end is for its application master to say.
    if app.verdict or task.start.index in app.cancelled:
        return ("succeeded" if ending == "success" and app.kind != "service" else "dropped"), None
    return RULES[app.kind][ending](Case(app, task.start.turn, result, elsewhere, now))


def succeed(_: Case) -> Ruling:
    return "succeeded", None


def fail(_: Case) -> Ruling:
    return "failed", None


def retry(case: Case) -> Ruling:
    if _failures_that_count(case) >= case.app.spec.retries:
        return fail(case)
    turn = Turn(case.turn.attempt + 1, case.turn.failures + 1)
    return "requeued", _away_from(case, turn, (case.result.node,), case.now + RETRY_PATIENCE)


def try_another_node(case: Case) -> Ruling:
    """The command never ran, so this uses no retry."""
    before = case.turn.failed_on if case.turn.false_starts else ()
    tried = (*before, case.result.node)
    if case.result.node in before or len(tried) >= NODES_TRIED or not case.elsewhere(case.app, tried):
        return fail(case)
    until = case.now + FALSE_START_PATIENCE
    return "requeued", Turn(case.turn.attempt + 1, case.turn.failures, 0, tried, until, len(tried))


def requeue(case: Case) -> Ruling:
    return ("requeued", Turn(case.turn.attempt + 1, case.turn.failures)) if case.app.spec.requeue else fail(case)


def requeue_rank(case: Case) -> Ruling:
    """A rank that was stopped for a peer's sake says nothing about whether the gang deserves to run again."""
    return ("dropped", None) if case.result.cause == "gang" else requeue(case)


def restart(case: Case) -> Ruling:
    return "requeued", Turn(case.turn.attempt + 1)


def restart_after_backoff(case: Case) -> Ruling:
    failures = 0 if case.result.ended - case.result.started >= LONGEST_BACKOFF else case.turn.failures
    turn = Turn(case.turn.attempt + 1, failures + 1, case.now + min(2 ** min(failures, 6), LONGEST_BACKOFF))
    # The first failure may be chance, and an instance that stays where it was keeps the service spread out.
    return "requeued", _away_from(
        case, turn, (case.result.node,), turn.not_before + RETRY_PATIENCE
    ) if failures else turn


def restart_unless_hopeless(case: Case) -> Ruling:
    """A service that has never got as far as running has a wrong command, and trying for ever would hide that."""
    has_run = has_got_going(case.app, case.now) or any(each.cause != "unstartable" for each in case.app.results)
    return restart_after_backoff(case) if has_run else try_another_node(case)


_OF_A_JOB: dict[Ending, Callable[[Case], Ruling]] = {
    "success": succeed,
    "failure": retry,
    "false_start": try_another_node,
    "interruption": requeue,
}
RULES: dict[AppKind, dict[Ending, Callable[[Case], Ruling]]] = {
    "array": _OF_A_JOB,
    "master": _OF_A_JOB,
    # A gang is retried as a whole, by its reconciler, once all of its ranks have ended.
    "gang": {"success": succeed, "failure": fail, "false_start": fail, "interruption": requeue_rank},
    "service": {
        "success": restart_after_backoff,
        "failure": restart_after_backoff,
        "false_start": restart_unless_hopeless,
        "interruption": restart,
    },
}


def _away_from(case: Case, turn: Turn, nodes: tuple[str, ...], until: float) -> Turn:
    return replace(turn, failed_on=nodes, choosy_until=until) if case.elsewhere(case.app, nodes) else turn


def _failures_that_count(case: Case) -> int:
    master = case.app.spec.master
    if master is None or master.failures_count_for is None:
        return case.turn.failures
    own = (each for each in case.app.results if each.index == 0 and ending_of(each) == "failure")
    return sum(each.ended > case.result.ended - master.failures_count_for for each in own)
