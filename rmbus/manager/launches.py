"""What a node is told about a task that it has yet to start."""

from rmbus.cluster.apps import App, Apps, Task
from rmbus.cluster.facts import Runner
from rmbus.manager.apps.files import files_of
from rmbus.manager.masters.tokens import token_for
from rmbus.manager.recorder import Recorder
from rmbus.messages.orders import OWN_PROCESS, Launch, Order, TaskOrder
from rmbus.messages.sessions import TerminalSize

_LONGEST_PEER_LIST = 100_000  # Linux takes 128 KB in one variable.
_USUAL_UMASK = 0o022


class Launches:
    """Lives for one batch of orders. `size` is about how many bytes it has added to them."""

    def __init__(self, recorder: Recorder, now: float) -> None:
        self.size = 0
        self._recorder = recorder
        self._now = now
        self._peers: dict[App, str] = {}

    def add(self, order: Order, entry: TaskOrder, task: Task, runner: Runner) -> None:
        app, start = task.app, task.start
        is_old = OWN_PROCESS not in runner.features
        shared = {"RMBUS_PEERS": self._peers_of(app)} if app.kind == "gang" else {}
        name = task.id if start.program else app.id
        if name not in order.launches:
            launch = order.launches[name] = _launch_of(task, self._recorder.cluster.apps, is_old=is_old)
            launch.variables = {} if is_old else shared
            texts = *launch.command, *launch.environment, *launch.environment.values(), *launch.variables.values()
            self.size += sum(map(len, texts))
        entry.gpus = (start.devices or {}).get("gpu", [])
        entry.output, entry.error, entry.emptied = files_of(app, start.index, start.turn.attempt, start.node)
        entry.variables = self._variables_of(task) | (shared if is_old else {})
        pty = app.spec.program.pty
        entry.stdin, entry.pty = app.spec.program.stdin, TerminalSize(*pty) if pty and start.index == 0 else None
        entry.launch = name
        self.size += sum(map(len, entry.variables.values())) + 200

    def _variables_of(self, task: Task) -> dict[str, str]:
        app, start = task.app, task.start
        variables = {
            "RMBUS_APP": app.id,
            "RMBUS_TASK": str(start.index),
            "RMBUS_TASKS": str(app.size),
            "RMBUS_ATTEMPT": str(start.turn.attempt),
            "RMBUS_NODE": start.node,
        }
        if app.kind == "gang":
            variables["RMBUS_RANK"] = str(start.index)
        if app.master and start.index == 0:
            variables["RMBUS_MASTER_TOKEN"] = token_for(self._recorder.cluster, app.id, start.turn.attempt, self._now)
            variables["RMBUS_HTTP"] = ",".join(self._recorder.readings.head_urls)
        return variables

    def _peers_of(self, app: App) -> str:
        """A gang starts in one step, so its latest attempts are those of its ranks."""
        if app not in self._peers:
            nodes = {row.task: row.node for row in app.attempts.rows(app.attempts.total - app.size, app.size)}
            self._peers[app] = ",".join(nodes.get(index, "") for index in range(app.size))[:_LONGEST_PEER_LIST]
        return self._peers[app]


def _launch_of(task: Task, apps: Apps, *, is_old: bool) -> Launch:
    spec, program = task.app.spec, task.start.program or task.app.spec.program
    command = program.command
    if is_old and program.umask not in (None, _USUAL_UMASK):
        # The first release's supervisor ignores `umask`, and would let others read files that are meant to be private.
        command = ["/bin/sh", "-c", f'umask {program.umask:03o} && exec "$@"', "rmbus", *command]
    return Launch(
        user=spec.work.user,
        command=command,
        folder=program.folder,
        environment=apps.environments_of(spec.work.user).whole(program),
        grace=spec.grace,
        time_limit=spec.time_limit,
        umask=program.umask,
        limits=program.limits,
        attended=program.attended,
    )
