"""Finding an app, and who may touch it."""

import re

from rmbus.cluster.apps import App, AppTable
from rmbus.cluster.cluster import Cluster
from rmbus.manager.roles import TaskSender
from rmbus.messages.apps import APPS_OWNER
from rmbus.messages.indexes import MAX_CHOSEN, Indexes
from rmbus.messages.replies import Refused

_ID = re.compile(r"(?:(?:rmbus/)?application_[0-9]+_)?[0-9]+(?:\.[0-9]+)?", re.IGNORECASE)


def full_id(apps: AppTable, text: str) -> str:
    """It takes any letter case, and the `rmbus/` that the state stream's owner would put before it."""
    text = text.strip().lower().removeprefix(f"{APPS_OWNER}/")
    text = text.removeprefix(f"application_{apps.last_id.epoch}_") if apps.last_id and _is_number(text[-1:]) else text
    short = apps.last_id and text.isascii() and text.isdecimal()
    return f"application_{apps.last_id.epoch}_{int(text):04}" if apps.last_id and short else text


def find_app(cluster: Cluster, text: str) -> App:
    app = cluster.apps.all.get(full_id(cluster.apps, text))
    if app is None:
        app, task = find_task(cluster, text)
        raise Refused("invalid", f"{text} is only task {task} of {app.id}, and here the id of the whole job is needed")
    return app


def find_task(cluster: Cluster, text: str) -> tuple[App, int | None]:
    """The app, and one of its tasks if the text is ID.TASK or a task's own number."""
    name, dot, index = text.strip().partition(".")
    app_id = full_id(cluster.apps, name)
    app = cluster.apps.all.get(app_id)
    if app and not dot:
        return app, None
    if app and _is_number(index):
        return app, require_task(app, int(index))
    if not dot and (found := task_numbered(cluster.apps, app_id)):
        return found
    raise no_such_app(text)


def job_named(apps: AppTable, text: str) -> str:
    """The full id of the app that this names, or whose task it names."""
    app_id = full_id(apps, text.partition(".")[0])
    found = task_numbered(apps, app_id)
    return found[0].id if found else app_id


def is_remembered(apps: AppTable, text: str) -> bool:
    """Whether the master knows the app that this names, or whose task it names. The history may know others."""
    app_id = full_id(apps, text.partition(".")[0])
    return app_id in apps.all or task_numbered(apps, app_id) is not None


def task_numbered(apps: AppTable, app_id: str) -> tuple[App, int] | None:
    number = app_id.rpartition("_")[2]
    return apps.numbers.find(int(number)) if _is_number(number) and full_id(apps, number) == app_id else None


def require_task(app: App, index: int) -> int:
    # A service may have had more instances, and an application master's containers count on from its own.
    if index not in app.indexes and (app.listed or index >= app.next_index):
        tasks = f"its tasks are {str(app.listed)[:200]}" if app.listed else "its tasks count from 0"
        raise Refused("not_found", f"{app.id} has no task {index}; {tasks}")
    return index


def chosen_tasks(task: int | None, listed: str | None) -> Indexes | None:
    """The tasks that a request names, by its id or by its list. None if it is for the whole app."""
    if listed is None:
        return None if task is None else Indexes.of([task])
    if task is not None:
        raise Refused("invalid", "the id names one task already, so it takes no list of them")
    try:
        chosen = Indexes.parse(listed, "tasks")
    except ValueError as error:
        raise Refused("invalid", str(error)) from None
    if len(chosen) > MAX_CHOSEN:
        raise Refused("too_large", f"`tasks` names {len(chosen)} tasks, and the most is {MAX_CHOSEN}")
    return chosen


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdecimal()


def no_such_app(text: str) -> Refused:
    cause = ", or it ended too long ago" if _ID.fullmatch(text.strip()) else "; an id is like 7, or 7.3 for one task"
    return Refused("not_found", f"there is no application {text!r}{cause}")


def not_yours(app_id: str, owner: str, sender: str | None) -> Refused:
    if isinstance(sender, TaskSender):
        return Refused("not_authorized", f"{app_id} is neither this task's job nor work that its job submitted")
    return Refused("not_authorized", f"{app_id} belongs to {owner}, and {sender} is not an admin")


def require_live(app: App) -> App:
    if app.ended is not None:
        raise Refused("conflict", f"{app.id} has already ended ({app.status})")
    return app


def require_active(app: App) -> App:
    if require_live(app).verdict:
        raise Refused("conflict", f"{app.id} is already ending")
    return app
