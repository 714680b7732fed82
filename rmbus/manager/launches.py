"""What a node is told about a task that it has yet to start."""

from rmbus.cluster.apps import App, Task
from rmbus.cluster.environments import plain_and_patterns
from rmbus.cluster.facts import Runner
from rmbus.manager.apps.files import add_files
from rmbus.manager.masters.tokens import token_for
from rmbus.manager.placeholders import Placeholders
from rmbus.manager.rank_variables import GangVariables, torch_names, variables_of_room
from rmbus.manager.recorder import Recorder
from rmbus.messages.orders import OWN_PROCESS, Launch, Order, TaskOrder
from rmbus.messages.patterns import fill_variables
from rmbus.messages.scripts import with_item
from rmbus.messages.sessions import TerminalSize

_USUAL_UMASK = 0o022


class Launches:
    """Lives for one batch of orders. `size` is about how many bytes it has added to them."""

    def __init__(self, recorder: Recorder, now: float) -> None:
        self.size = 0
        self._recorder = recorder
        self._now = now
        self._gangs: dict[App, GangVariables] = {}
        self._patterns: dict[str, dict[str, str]] = {}  # By the name of their launch.
        self._placeholders = Placeholders(recorder.cluster)

    def add(self, order: Order, entry: TaskOrder, task: Task, runner: Runner) -> None:
        app, start = task.app, task.start
        is_old = OWN_PROCESS not in runner.features
        gang = self._gang_of(app) if app.kind == "gang" else None
        shared = gang.shared if gang else {}
        name = task.id if start.program or app.spec.program.items else app.id
        if name not in order.launches:
            environments = self._recorder.cluster.apps.environments_of(app.spec.work.user)
            environment, self._patterns[name] = plain_and_patterns(
                environments.whole(start.program or app.spec.program)
            )
            launch = order.launches[name] = _launch_of(task, environment, is_old=is_old)
            launch.variables = {} if is_old else shared
            texts = *launch.command, *launch.environment, *launch.environment.values(), *launch.variables.values()
            self.size += sum(map(len, texts)) + len(launch.script or "")
        patterns = self._patterns[name]
        for_torch = gang if gang and gang.has_torch_names and not patterns else None
        entry.gpus = for_torch.gpus_of(task) if for_torch else (start.devices or {}).get("gpu", [])
        entry.variables = self._variables_of(task) | (gang.own(task) if gang else {}) | (shared if is_old else {})
        if for_torch:
            entry.variables |= torch_names(shared | entry.variables)
        if patterns or app.spec.program.input or app.spec.program.output or app.spec.program.error:
            values = self._placeholders.of(task)
            entry.variables |= fill_variables(patterns, values)
            add_files(entry, task, self._recorder.cluster.apps.job_of(app), values)
        pty = app.spec.program.pty
        entry.stdin, entry.pty = app.spec.program.stdin, TerminalSize(*pty) if pty and start.index == 0 else None
        entry.room = gang.room_of(task) if gang else None
        entry.launch = name
        self.size += sum(map(len, (*entry.variables, *entry.variables.values(), *entry.stop_notices.values()))) + 200

    def _variables_of(self, task: Task) -> dict[str, str]:
        """A step has those of the task that it belongs to."""
        app, start, step = self._recorder.cluster.apps.job_of(task.app), task.start, task.app.spec.step
        index, attempt = (step.task, step.attempt) if step else (start.index, start.turn.attempt)
        variables = {
            "RMBUS_APP": app.id,
            "RMBUS_TASK": str(index),
            "RMBUS_TASKS": str(app.size),
            "RMBUS_ATTEMPT": str(attempt),
            "RMBUS_RESTARTS": str(start.turn.restarts),
            "RMBUS_NODE": start.node,
        }
        variables |= variables_of_room(self._recorder.cluster, task)
        if app.spec.program.items:
            variables["RMBUS_ITEM"] = app.spec.program.items[index]
        if number := app.number_of(index):
            variables["RMBUS_TASK_NUMBER"] = str(number)
        if app.master and start.index == 0:
            variables["RMBUS_MASTER_TOKEN"] = token_for(self._recorder.cluster, app.id, start.turn.attempt, self._now)
            variables["RMBUS_HTTP"] = ",".join(self._recorder.readings.head_urls)
        return variables

    def _gang_of(self, app: App) -> GangVariables:
        if app not in self._gangs:
            self._gangs[app] = GangVariables(self._recorder.cluster, app)
        return self._gangs[app]


def _launch_of(task: Task, environment: dict[str, str], *, is_old: bool) -> Launch:
    spec, program = task.app.spec, task.start.program or task.app.spec.program
    command = with_item(program.command, program.items[task.start.index]) if program.items else program.command
    if is_old and program.umask not in (None, _USUAL_UMASK):
        # The first release's supervisor ignores `umask`, and would let others read files that are meant to be private.
        command = ["/bin/sh", "-c", f'umask {program.umask:03o} && exec "$@"', "rmbus", *command]
    return Launch(
        user=spec.work.user,
        command=command,
        folder=program.folder,
        environment=environment,
        grace=spec.grace,
        time_limit=spec.time_limit,
        umask=program.umask,
        limits=program.limits,
        attended=program.attended,
        script=program.script,
    )
