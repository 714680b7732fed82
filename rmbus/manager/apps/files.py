"""The files that a task writes its output to, if it was given any."""

from typing import NamedTuple

from rmbus.cluster.apps import App
from rmbus.messages.patterns import fill_pattern, placeholders_in


class TaskFiles(NamedTuple):
    output: str | None
    error: str | None
    emptied: list[str]


def files_of(app: App, task: int, attempt: int, node: str) -> TaskFiles:
    """A file is emptied only if no other task or attempt of the app can have written to it."""
    program, alone = app.spec.program, app.size == 1 and app.spec.work.kind == "job" and not app.master
    paths: dict[str | None, str] = {}
    emptied = []
    for pattern in filter(None, dict.fromkeys((program.output, program.error))):
        paths[pattern] = fill_pattern(pattern, app_id=app.id, task=task, attempt=attempt, name=app.spec.name, node=node)
        named = placeholders_in(pattern)
        if (alone or "task" in named) and (attempt == 1 or "attempt" in named):
            emptied.append(paths[pattern])
    return TaskFiles(paths.get(program.output), paths.get(program.error), emptied)
