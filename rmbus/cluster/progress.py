"""Rebuilding what an app's past tasks have done, from a snapshot of either format."""

from rmbus.cluster import app_facts as facts
from rmbus.cluster.app_facts import TaskResult
from rmbus.cluster.app_model import FIRST_TURN, NO_ATTEMPTS, NO_STREAKS, RESULTS_KEPT, App
from rmbus.cluster.attempts import AttemptLog, Row
from rmbus.cluster.streaks import Streaks

MAX_ATTEMPTS_OF_JOB = 2_000_000


def restore_progress(app: App, fact: facts.AppProgressed) -> None:
    app.started, app.next_index, app.peak_memory_mb = fact.started, fact.next_index, fact.peak_memory_mb
    app.memory_mb_seconds, app.millicpu_seconds = fact.memory_mb_seconds, fact.millicpu_seconds
    app.succeeded, app.failed, app.cpu_seconds = fact.succeeded, fact.failed, fact.cpu_seconds
    app.results, app.failures = tuple(fact.results[-RESULTS_KEPT:]), tuple(fact.failures)
    if fact.turns or fact.cancelled:
        app.open_tables()
        app.turns, app.cancelled = dict(fact.turns), dict(fact.cancelled)
    app.first_turn, app.streaks = fact.first_turn or FIRST_TURN, Streaks(fact.failed_attempts)
    for node, streak in fact.streaks.items():
        app.streaks.put(node, streak)
    app.attempts = AttemptLog(fact.attempts) if fact.attempts else _attempts_from_results(app)
    if not app.attempts.total:
        app.attempts, app.streaks = NO_ATTEMPTS, NO_STREAKS
    if app.running:
        rows = {row.task: number for number, row in app.attempts.unended()}
        for index, task in app.running.items():
            task.row = rows.get(index, -1)


def row_of(result: TaskResult, fate: facts.Fate) -> Row:
    return Row(result.index, result.attempt, result.node, result.cause, fate, result.exit_code)


def _attempts_from_results(app: App) -> AttemptLog:
    """Format 1 kept only the first failures and the latest results, so the log starts with what they say."""
    failed = {(each.index, each.attempt) for each in app.failures}
    latest = {each.index: each.attempt for each in (*app.failures, *app.results)}
    latest |= {index: task.start.turn.attempt for index, task in app.running.items()}
    rows = {}
    for each in (*app.failures, *app.results):
        succeeded = (each.cause, each.exit_code) == ("exited", 0)
        runs_again = each.index in app.turns or each.attempt < latest[each.index]
        fate: facts.Fate = "requeued" if runs_again else "succeeded" if succeeded else "dropped"
        rows[each.index, each.attempt] = row_of(each, "failed" if (each.index, each.attempt) in failed else fate)
    for index, task in app.running.items():
        rows[index, task.start.turn.attempt] = Row(index, task.start.turn.attempt, task.start.node)
    log = AttemptLog()
    log.first = 0 if app.master else app.next_index - len({index for index, _ in rows})
    for row in rows.values():
        log.append(row, MAX_ATTEMPTS_OF_JOB)
    return log
