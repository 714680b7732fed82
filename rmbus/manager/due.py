"""Which dependencies a fact may have settled. Finding them costs the same however many jobs wait."""

from collections import OrderedDict

from rmbus.cluster import app_facts as facts
from rmbus.cluster.apps import App, AppTable
from rmbus.cluster.wait_facts import Dependency, WaitsSet
from rmbus.cluster.waits import name_of


class Due:
    def __init__(self, apps: AppTable) -> None:
        self._apps = apps
        # An id stands for every dependency on that app, and `same_task` with a task for the end of that one task.
        # A new master doesn't know how far the last one had got, so it begins with all.
        self.targets: OrderedDict[Dependency | str, None] = OrderedDict.fromkeys(apps.awaited.waiters)
        self.names: dict[tuple[str, str], None] = {}  # Users and names whose turn may have passed on.

    def note(self, fact: object) -> None:
        """Call this before the fact is applied."""
        apps = self._apps
        match fact:
            case facts.TaskStarted() if fact.app in apps.awaited.waiters:
                self._add(Dependency(fact.app, "start"), Dependency(fact.app, "start", fact.index))
            case facts.TaskEnded() if (app := apps.tasks[fact.task].app).id in apps.awaited.waiters:
                self._note_task_end(app, fact.result.index)
            case facts.AppEnded() | facts.AppReopened() | facts.TasksCancelled() | facts.TasksRerun():
                self._note_change(apps.all[fact.id])
            case facts.AppProgressed():  # A reservation has started.
                self._add(Dependency(fact.id, "start"))
            case facts.AppDescribed() | WaitsSet() if known := apps.all.get(fact.id):
                self.names[name_of(known)] = None

    def _note_task_end(self, app: App, index: int) -> None:
        self._add(*(Dependency(app.id, until, index) for until in ("success", "end", "failure", "start")))
        if Dependency(app.id, "same_task") in self._apps.awaited.waiters[app.id]:
            self.targets[Dependency(app.id, "same_task", index)] = None

    def _note_change(self, app: App) -> None:
        if app.id in self._apps.awaited.waiters:
            self.targets[app.id] = None
        self.names[name_of(app)] = None
        self._add(*(app.waits.by_task if app.waits else ()))  # A rerun may have blocked tasks of its own.

    def _add(self, *dependencies: Dependency) -> None:
        waiters = self._apps.awaited.waiters
        self.targets.update((each, None) for each in dependencies if each in waiters.get(each.target, ()))
