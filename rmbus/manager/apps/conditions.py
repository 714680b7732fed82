"""Whether a dependency is met, as the cluster stands."""

from typing import Literal

from rmbus.cluster.app_model import id_number
from rmbus.cluster.apps import App, AppTable
from rmbus.cluster.lives import TaskState
from rmbus.cluster.outcomes import Outcome
from rmbus.cluster.wait_facts import Dependency

Standing = Literal["met", "possible", "lost"]


def standing_of(apps: AppTable, dependency: Dependency) -> Standing:
    target = apps.all.get(dependency.target)
    if target is None:
        return _of_forgotten(dependency, apps.outcomes.of(id_number(dependency.target)))
    if dependency.task is None:
        outcome = Outcome(target.started is not None, target.status == "succeeded")
        return _standing(dependency, outcome, has_ended=target.ended is not None)
    state = state_of_task(target, dependency.task)
    started = dependency.until == "start" and _has_started(target, dependency.task)
    has_ended = target.ended is not None or state in ("succeeded", "failed", "dropped")
    return _standing(dependency, Outcome(started, state == "succeeded"), has_ended=has_ended)


def has_clean_record(array: App) -> bool:
    """Whether its tasks have ended only in success or by being cancelled singly, so that none need be looked up."""
    return not array.failed and (array.verdict is None or array.verdict.status == "succeeded")


def state_of_task(array: App, index: int) -> TaskState:
    is_listed = index in array.running or index in array.turns or index in array.cancelled or index in array.blocked
    is_done = index < array.next_index and not is_listed
    return "succeeded" if is_done and has_clean_record(array) else array.state_of_task(index)


def _has_started(array: App, index: int) -> bool:
    return index in array.running or (index < array.next_index and array.attempts.latest(index) is not None)


def _standing(dependency: Dependency, outcome: Outcome, *, has_ended: bool) -> Standing:
    is_met = {
        "success": outcome.succeeded,
        "same_task": outcome.succeeded,
        "end": has_ended,
        "failure": has_ended and not outcome.succeeded,
        "start": outcome.started,
    }[dependency.until]
    return "met" if is_met else "lost" if has_ended else "possible"


def _of_forgotten(dependency: Dependency, outcome: Outcome | None) -> Standing:
    """What became of one task is known only if the whole job succeeded."""
    if outcome and (dependency.task is None or outcome.succeeded):
        return _standing(dependency, outcome, has_ended=True)
    return "met" if dependency.until == "end" else "lost"
