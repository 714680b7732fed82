"""Checking what a request asks work to wait for, and recording it."""

import re

from rmbus.cluster.app_specs import AppSpec
from rmbus.cluster.apps import App, AppTable
from rmbus.cluster.cluster import Cluster
from rmbus.cluster.wait_facts import BeginSet, DependenciesJudged, Dependency, NameTurn, WaitsSet
from rmbus.manager.apps.conditions import Standing, standing_of
from rmbus.manager.apps.lookup import find_task, full_id
from rmbus.manager.recorder import Recorder
from rmbus.messages.apps import Amend, Submit
from rmbus.messages.dependencies import After, Dependencies
from rmbus.messages.replies import Refused

MAX_DEPENDENCIES_OF_USER = 100_000
MAX_ON_TASKS = 100  # Of one job's dependencies, as each is looked up among the attempts of an array.
FURTHEST_BEGIN_DAYS = 366
MOST_FOLLOWED = 100_000  # Dependencies, in the search for a circle.
_ID = re.compile(r"(?P<app>(?:.*_)?(?P<number>[0-9]+))(?:\.(?P<task>[0-9]{1,10}))?")


def checked_waits(cluster: Cluster, request: Submit | Amend, spec: AppSpec, now: float) -> list[Dependency]:
    """The dependencies for `set_waits`. It changes nothing, and raises Refused."""
    if request.begin and request.begin.timestamp() > now + FURTHEST_BEGIN_DAYS * 86_400:
        raise Refused("invalid", f"`begin` is more than {FURTHEST_BEGIN_DAYS} days away")
    if (asked := request.dependencies) is None:
        return []
    user, is_array = spec.work.user, spec.work.kind == "job" and not (spec.master or spec.work.ask.gang)
    if not is_array and any(each.until == "same_task" for each in asked.after):
        raise Refused("invalid", "only an array can wait for the same task of another")
    if cluster.apps.awaited.count_by_user[user] + len(asked.after) > MAX_DEPENDENCIES_OF_USER:
        raise Refused("too_large", f"{user}'s work would have more than {MAX_DEPENDENCIES_OF_USER} unmet dependencies")
    try:
        after = [_checked(cluster, each) for each in asked.after]
    except Refused as refusal:
        raise Refused(refusal.error, str(refusal), about="dependencies") from None
    if sum(each.task is not None or each.until == "same_task" for each in after) > MAX_ON_TASKS:
        raise Refused("too_large", f"`after` names more than {MAX_ON_TASKS} single tasks; wait for whole jobs")
    return list(dict.fromkeys(after))


def refuse_circle(apps: AppTable, app: App, after: list[Dependency]) -> None:
    """Only an update can close a circle, as a new job has no dependents."""
    seen, ahead, followed = set(), [each.target for each in after], 0
    while ahead:
        if (target_id := ahead.pop()) == app.id:
            raise Refused("conflict", f"{app.id} would wait for itself, through the jobs that it depends on")
        if target_id not in seen and (target := apps.all.get(target_id)) and target.waits:
            seen.add(target_id)
            ahead += (each.target for each in target.waits.unmet())
            if (followed := followed + target.waits.count) > MOST_FOLLOWED:
                raise Refused("too_large", f"it would wait behind more than {MOST_FOLLOWED} dependencies")


def set_waits(recorder: Recorder, app: App, request: Submit | Amend, after: list[Dependency], now: float) -> None:
    if request.dependencies:
        _set_dependencies(recorder, app, request.dependencies, after)
    if request.begin:  # A time that has passed keeps nothing back.
        recorder.record(BeginSet(app.id, time if (time := request.begin.timestamp()) > now else None))


def _set_dependencies(recorder: Recorder, app: App, asked: Dependencies, after: list[Dependency]) -> None:
    judged: dict[Standing, list[Dependency]] = {"met": [], "possible": [], "lost": []}
    for each in after:
        judged[standing_of(recorder.cluster.apps, each)].append(each)
    unmet = [] if asked.any_one and judged["met"] else judged["possible"] + judged["lost"]
    turn: NameTurn | None = "wanted" if asked.one_at_a_time else None
    blocked = sorted(app.waits.blocked) if app.waits else []
    recorder.record(WaitsSet(app.id, unmet, len(unmet), asked.any_one, asked.keep_waiting, turn, blocked))
    if unmet and judged["lost"]:
        recorder.record(DependenciesJudged(app.id, lost=judged["lost"]))


def _checked(cluster: Cluster, after: After) -> Dependency:
    dependency = _on_forgotten(cluster.apps, after) or _on_known(cluster, after)
    if after.until == "same_task" and dependency.task is not None:
        raise Refused("invalid", f"{after.id} is one task; to wait for the same tasks, name all of an array")
    return dependency


def _on_known(cluster: Cluster, after: After) -> Dependency:
    target, task = find_task(cluster, after.id)
    if (task is not None or after.until == "same_task") and target.kind != "array":
        raise Refused("invalid", f"{target.id} is a {target.kind}, and only an array's tasks can be waited for")
    return Dependency(target.id, after.until, task)


def _on_forgotten(apps: AppTable, after: After) -> Dependency | None:
    if not (found := _ID.fullmatch(after.id.strip())) or (target_id := full_id(apps, found["app"])) in apps.all:
        return None
    outcome, task = apps.outcomes.of(int(found["number"])), int(found["task"]) if found["task"] else None
    if outcome is None or full_id(apps, found["number"]) != target_id:
        return None
    if (task is not None or after.until == "same_task") and not outcome.succeeded and after.until != "end":
        raise Refused("not_found", f"{target_id} did not succeed, and ended too long ago to tell which tasks did")
    return Dependency(target_id, after.until, task)
