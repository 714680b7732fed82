"""Holding, releasing and requeueing work."""

from itertools import islice, takewhile

from rmbus.cluster.apps import App
from rmbus.cluster.wait_facts import HoldSet, RequeueAsked
from rmbus.manager.apps.endings import REQUEUED, stop_tasks
from rmbus.manager.apps.lookup import require_active
from rmbus.manager.apps.needs import SLICE
from rmbus.manager.recorder import Recorder
from rmbus.messages.replies import Refused


def hold(recorder: Recorder, app: App, sender: str) -> str:
    _require_program(app, "held")
    if not _is_held_by_admin(app):
        recorder.record(HoldSet(app.id, str(sender)))
    return f"held {app.id}" + ("; what it runs goes on" if app.unstopped else "")


def release(recorder: Recorder, app: App, *, is_admin: bool) -> str:
    if require_active(app).kind == "reservation":
        raise Refused("conflict", f"{app.id} is a reservation, and has no hold; `rmbus cancel` gives its room back")
    if not app.held_by:
        return f"{app.id} was not held"
    if _is_held_by_admin(app) and not is_admin:
        raise Refused("not_authorized", f"the admin {app.held_by} holds {app.id}, so only an admin may release it")
    recorder.record(HoldSet(app.id, None))
    return f"released {app.id}"


def requeue(recorder: Recorder, app: App, task: int | None, holder: str | None, now: float) -> str:
    """With a `holder`, it is held too."""
    if app.ended is not None:
        raise Refused("conflict", f"{app.id} has already ended ({app.status}); `rmbus rerun` runs failed work again")
    _require_program(app, "requeued")
    if not app.spec.requeue:
        raise Refused("conflict", f"{app.id} was submitted as work that may not be requeued")
    if task is not None and app.size > 1 and app.kind == "gang":
        raise Refused("invalid", f"{app.id} is a {app.kind}, which is requeued only as a whole")
    index = 0 if app.master else task
    what = f"{app.id}.{task}" if task is not None and app.has_many else app.id
    if index is not None and (state := app.state_of_task(index)) not in ("waiting", "running", "stopping"):
        raise Refused("conflict", f"{what} has already ended ({state}); `rmbus rerun` runs failed tasks again")
    if holder:
        hold(recorder, app, holder)
    if index is None and app.running:
        recorder.record(RequeueAsked(app.id, app.attempts.total))
    elif index in app.running:
        stop_tasks(recorder, [app.running[index]], REQUEUED, now)
    else:
        return f"{what} is in the queue already"
    return f"requeued {what}"


def obey_requeue(recorder: Recorder, app: App, now: float) -> None:
    """Takes one slice. Tasks are listed in the order that they started."""
    due = takewhile(lambda task: task.is_to_be_requeued, app.unstopped.values())
    stop_tasks(recorder, islice(due, SLICE), REQUEUED, now)


def _require_program(app: App, verb: str) -> None:
    if app.spec.step:
        raise Refused("conflict", f"{app.id} is a step, and only its job, {app.spec.reservation}, can be {verb}")
    if require_active(app).kind == "reservation" or app.is_unmanaged:
        raise Refused("conflict", f"rmbus starts no command for {app.id}, so it can't be {verb}")


def _is_held_by_admin(app: App) -> bool:
    return app.held_by not in (None, app.spec.work.user)
