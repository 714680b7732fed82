"""The files that a task reads its input from and writes its output to, if it was given any."""

from rmbus.cluster.apps import App, Task
from rmbus.messages.orders import TaskOrder
from rmbus.messages.patterns import FILLED_BY_NODE, Values, fill_pattern, fill_variables, placeholders_in


def add_files(entry: TaskOrder, task: Task, job: App, values: Values) -> None:
    """Unless a mode was asked for, a file is emptied only if no other task or attempt can have written to it."""
    program = task.app.spec.program
    entry.input, entry.output, entry.error = (
        pattern and fill_pattern(pattern, **values) for pattern in (program.input, program.output, program.error)
    )
    entry.stop_notices = fill_variables(program.stop_notices or {}, values | FILLED_BY_NODE)
    for pattern, path in {program.output: entry.output, program.error: entry.error}.items():
        if pattern and path:
            named = placeholders_in(pattern)
            is_new = _has_one_writer(task.app, job, named) and (values["attempt"] == 1 or "attempt" in named)
            if program.output_mode == "truncate" or (is_new and program.output_mode is None):
                entry.emptied.append(path)


def _has_one_writer(app: App, job: App, named: set[str]) -> bool:
    if app.spec.step and not ("step" in named and ("rank" in named or app.size == 1)):
        return False
    if job.kind == "reservation" or (job.size == 1 and job.spec.work.kind == "job" and not job.master):
        return True
    is_numbered = "number" in named and job.spec.first_number is not None
    return "task" in named or is_numbered or ("rank" in named and job is app and app.kind == "gang")
