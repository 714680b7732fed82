"""What work waits for, in words."""

from collections.abc import Iterable
from itertools import islice

from rmbus.cluster.app_model import id_number
from rmbus.cluster.apps import App, AppTable
from rmbus.cluster.wait_facts import Dependency
from rmbus.cluster.waits import Waits, name_of
from rmbus.config.times import show_time
from rmbus.messages.dependencies import After, Dependencies
from rmbus.messages.events import Reason
from rmbus.messages.fields import moment

WAIT_CODES = ("held", "dependency", "dependency_lost", "begin_time", "one_at_a_time")
_NAMED = 3
_VERBS = {"success": "succeed", "same_task": "succeed", "end": "end", "failure": "fail", "start": "start"}


def wait_code(app: App) -> str | None:
    """Why it asks the scheduler for less than it could use, if that is for one of `WAIT_CODES`."""
    waits = app.waits
    if app.verdict or not (app.is_held_back or (app.waits_by_task and not app.turns)):
        return None
    if app.held_by:
        return "held"
    if waits and (waits.whole or not app.is_held_back):
        return (
            "dependency_lost" if waits.is_hopeless or (waits.lost and len(waits.lost) == waits.count) else "dependency"
        )
    return "begin_time" if app.begin else "one_at_a_time"


def reason_to_wait(apps: AppTable, app: App) -> Reason | None:
    match code := wait_code(app):
        case "held":
            return Reason(code, f"It is held by {app.held_by}, until `rmbus release {app.number}`.")
        case "dependency" if app.waits and app.waits.count:
            joint, awaited = "or" if app.waits.any_one else "and", map(_awaited, app.waits.unmet())
            return Reason(code, f"It waits for {_some(awaited, app.waits.count, joint)}.")
        case "dependency_lost" if app.waits:
            return Reason(code, f"{why_never(apps, app.waits)} It starts only after a rerun or an update.")
        case "begin_time" if app.begin:
            return Reason(code, f"It may not begin before {show_time(app.begin)}.", moment(app.begin))
        case "one_at_a_time" if first := apps.awaited.first_named(*name_of(app)):
            return Reason(code, f"It waits for earlier work of the same name to end, first job {first.number}.")
    return None


def why_never(apps: AppTable, waits: Waits) -> str:
    first = next(iter(waits.lost))
    target = apps.all.get(first.target)
    if target is None:
        fate = "it has ended otherwise, or too long ago to tell"
    elif first.task is not None:
        fate = "that task ended otherwise"
    else:
        fate = "that job " + ("was cancelled" if target.status == "cancelled" else target.status)
    others = f" Nor can {len(waits.lost) - 1} more of its dependencies be met." if len(waits.lost) > 1 else ""
    return f"It needs {_awaited(first)}, but {fate}.{others}"


def unmet_dependencies(app: App, most: int) -> Dependencies | None:
    waits = app.waits
    if not (waits and (waits.count or waits.turn)):
        return None
    after = [After(_task_id(each), each.until) for each in islice(waits.unmet(), most)]
    return Dependencies(after, waits.any_one and bool(after), bool(waits.turn), waits.keep_waiting and bool(after))


def _task_id(dependency: Dependency) -> str:
    return dependency.target if dependency.task is None else f"{dependency.target}.{dependency.task}"


def _awaited(dependency: Dependency) -> str:
    part = "" if dependency.task is None else f"task {dependency.task} of "
    part = "the same tasks of " if dependency.until == "same_task" else part
    return f"{part}job {id_number(dependency.target)} to {_VERBS[dependency.until]}"


def _some(phrases: Iterable[str], count: int, joint: str) -> str:
    named = list(islice(phrases, _NAMED))
    *first, last = named + ([f"{count - len(named)} more"] if count > len(named) else [])
    return f"{', '.join(first)} {joint} {last}" if first else last
