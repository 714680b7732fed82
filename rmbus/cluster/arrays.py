"""How facts about single tasks change an array, and which array a task's own number belongs to."""

from bisect import bisect_left, bisect_right, insort

from rmbus.cluster.app_facts import TaskResult, TasksCancelled, TasksRerun
from rmbus.cluster.app_model import App
from rmbus.cluster.wait_facts import TasksSorted


def cancel_tasks(app: App, fact: TasksCancelled) -> None:
    app.open_tables()
    for index in fact.tasks:
        if task := app.running.get(index):
            app.cancelled[index] = task.start.turn.attempt
        else:
            app.cancelled[index] = app.turns.pop(index, app.first_turn).attempt - 1
    if app.waits:
        app.waits.blocked.difference_update(fact.tasks)
    skip_cancelled(app)


def sort_tasks(app: App, fact: TasksSorted) -> None:
    assert app.waits
    app.open_tables()
    app.next_index = fact.next_index
    app.turns.update(dict.fromkeys(fact.ready, app.first_turn))
    app.waits.blocked.difference_update(fact.ready)
    app.waits.blocked.update(fact.blocked)
    skip_cancelled(app)


def skip_cancelled(app: App) -> None:
    """Keep the cursor on a task that is to run."""
    while app.cancelled and (index := app.next_task) is not None and index in app.cancelled:
        app.next_index = index + 1


def rerun_tasks(app: App, fact: TasksRerun) -> None:
    app.open_tables()
    for number in fact.rows:
        [row] = app.attempts.rows(number, 1)
        app.failed -= row.fate == "failed"
        app.attempts.replace(number, row._replace(fate="requeued"))
    for index, turn in fact.turns.items():
        app.cancelled.pop(index, None)
        if index < app.next_index and turn.attempt == 1 and app.waits and app.waits.by_task:
            app.waits.blocked.add(index)
        elif index < app.next_index:
            app.turns[index] = turn
    kept = tuple(each for each in app.failures if each.index not in fact.turns)
    app.failures = kept or (_first_failure(app) or app.failures[:1] if app.failed else ())


def _first_failure(app: App) -> tuple[TaskResult, ...]:
    """Only the first failures are kept in full. Once those are rerun, the attempts say what they can of the next."""
    time = app.started or 0
    for _, row in app.attempts.with_fate("failed"):
        return (TaskResult(row.task, row.attempt, row.node, time, time, row.cause, row.exit_code),)
    return ()


class TaskNumbers:
    """The arrays whose tasks have numbers of their own, in the order of those."""

    def __init__(self) -> None:
        self._arrays: list[App] = []

    def add(self, app: App) -> None:
        if app.spec.first_number:
            insort(self._arrays, app, key=_first_number)

    def remove(self, app: App) -> None:
        if app.spec.first_number:
            del self._arrays[bisect_left(self._arrays, app.spec.first_number, key=_first_number)]

    def find(self, number: int) -> tuple[App, int] | None:
        """The array, and the task's index."""
        if not (which := bisect_right(self._arrays, number, key=_first_number)):
            return None
        app = self._arrays[which - 1]
        position = number - _first_number(app)
        return (app, app.indexes.at(position)) if position < app.size else None


def _first_number(app: App) -> int:
    return app.spec.first_number or 0
