"""The files that a task writes its output to, if it was given any."""

from typing import NamedTuple

from rmbus.cluster.apps import App, Apps, Task
from rmbus.messages.patterns import fill_pattern, placeholders_in


class TaskFiles(NamedTuple):
    output: str | None
    error: str | None
    emptied: list[str]


def files_of(apps: Apps, task: Task) -> TaskFiles:
    """Unless a mode was asked for, a file is emptied only if no other task or attempt can have written to it.

    In a step, all but {step}, {rank}, {node_rank} and {node} are those of its job.
    """
    app, start, program = task.app, task.start, task.app.spec.program
    if not (program.output or program.error):
        return TaskFiles(None, None, [])
    job, index, attempt = apps.job_of(app), start.index, start.turn.attempt
    if step := app.spec.step:
        index, attempt = step.task, step.attempt
    names = {"name": job.spec.name, "user": job.spec.work.user, "node": start.node}
    numbers = {"id": job.number, "task": index, "attempt": attempt, "number": job.number_of(index) or job.number}
    numbers |= {"rank": start.index if app.kind == "gang" else 0, "step": step.number if step else 0}
    paths: dict[str | None, str] = {}
    emptied = []
    for pattern in filter(None, dict.fromkeys((program.output, program.error))):
        named = placeholders_in(pattern)
        nodes = enumerate(app.shares if "node_rank" in named else ())
        node_rank = next((number for number, share in nodes if share.node == start.node), 0)
        paths[pattern] = fill_pattern(pattern, **names, **numbers, node_rank=node_rank)
        is_new = _has_one_writer(app, job, named) and (attempt == 1 or "attempt" in named)
        if program.output_mode == "truncate" or (is_new and program.output_mode is None):
            emptied.append(paths[pattern])
    return TaskFiles(paths.get(program.output), paths.get(program.error), emptied)


def _has_one_writer(app: App, job: App, named: set[str]) -> bool:
    if app.spec.step and not ("step" in named and ("rank" in named or app.size == 1)):
        return False
    if job.kind == "reservation" or (job.size == 1 and job.spec.work.kind == "job" and not job.master):
        return True
    is_numbered = "number" in named and job.spec.first_number is not None
    return "task" in named or is_numbered or ("rank" in named and job is app and app.kind == "gang")
