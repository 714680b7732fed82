"""The files that a task writes its output to, if it was given any."""

from typing import NamedTuple

from rmbus.cluster.apps import App
from rmbus.messages.patterns import fill_pattern, placeholders_in


class TaskFiles(NamedTuple):
    output: str | None
    error: str | None
    emptied: list[str]


def files_of(app: App, task: int, attempt: int, node: str) -> TaskFiles:
    """Unless a mode was asked for, a file is emptied only if no other task or attempt can have written to it."""
    program, alone = app.spec.program, app.size == 1 and app.spec.work.kind == "job" and not app.master
    names = {"name": app.spec.name, "user": app.spec.work.user, "node": node}
    numbers = {"id": app.number, "task": task, "attempt": attempt, "number": app.number_of(task) or app.number}
    paths: dict[str | None, str] = {}
    emptied = []
    for pattern in filter(None, dict.fromkeys((program.output, program.error))):
        paths[pattern] = fill_pattern(pattern, **names, **numbers)
        named = placeholders_in(pattern)
        is_own = alone or "task" in named or ("number" in named and app.spec.first_number is not None)
        is_new = is_own and (attempt == 1 or "attempt" in named)
        if program.output_mode == "truncate" or (is_new and program.output_mode is None):
            emptied.append(paths[pattern])
    return TaskFiles(paths.get(program.output), paths.get(program.error), emptied)
