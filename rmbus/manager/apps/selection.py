"""Choosing apps by user, name, class, node and status, a page at a time."""

from bisect import bisect_left
from collections.abc import Callable

from msgspec.structs import replace

from rmbus.cluster.apps import App
from rmbus.cluster.cluster import Cluster
from rmbus.cluster.waits import by_number
from rmbus.manager.apps.changes import cancel
from rmbus.manager.apps.lookup import full_id, job_named
from rmbus.manager.recorder import Recorder
from rmbus.manager.vary import node_names
from rmbus.messages.apps import QueryApps
from rmbus.messages.queued import CancelSelected, SelectedReply
from rmbus.messages.replies import Refused

CANCELLED_AT_ONCE = 500
LOOKED_AT = 30_000  # For one page, which may therefore be empty and still have a next.

Selection = QueryApps | CancelSelected
Test = Callable[[App], bool]


def _page_of(cluster: Cluster, request: Selection, most: int, also: Test) -> tuple[list[App], str | None]:
    """The apps that match, newest first, and the id after which the next page begins."""
    apps, tests = cluster.apps, [also, *_tests_of(cluster, request)]
    named = {apps.all.get(full_id(apps, each)) for each in request.ids}
    ordered = sorted(filter(None, named), key=by_number) if request.ids else apps.in_order
    end = bisect_left(ordered, _number_in(request.after), key=by_number) if request.after else len(ordered)
    start = max(end - LOOKED_AT, 0)
    matching = ordered[start:end][::-1]
    for test in tests:
        matching = list(filter(test, matching))
    if len(matching) > most:
        return matching[:most], matching[most - 1].id
    return matching, ordered[start].id if start else None


def listed_page(cluster: Cluster, request: QueryApps) -> tuple[list[App], str | None]:
    apps, named = cluster.apps, [request.steps_of] if isinstance(request.steps_of, str) else request.steps_of
    jobs = {None} if named is None else {full_id(apps, each) for each in named}
    since = request.ended_since.timestamp() if request.ended_since else 0

    def is_wanted(app: App) -> bool:
        return (
            request.user in (None, app.spec.work.user)
            and (app.spec.reservation if app.spec.step else None) in jobs
            and (app.ended is None or app.ended >= since)
        )

    # Only a listing may do this. A cancel would take all of an array for one of its tasks.
    ids = [job_named(apps, each) for each in request.ids]
    return _page_of(cluster, replace(request, ids=ids), request.limit, is_wanted)


def cancel_selected(recorder: Recorder, request: CancelSelected, sender: str, may: Test, now: float) -> SelectedReply:
    """Newest first, so that a job has gone before its dependency's end could start it."""
    chosen, more = _page_of(
        recorder.cluster, request, CANCELLED_AT_ONCE, lambda app: not (app.verdict or app.spec.step) and may(app)
    )
    for app in () if request.dry_run else chosen:
        cancel(recorder, app, sender, now)
    message = f"{'would cancel' if request.dry_run else 'cancelled'} {len(chosen)}"
    return SelectedReply(ok=True, message=message, ids=[app.id for app in chosen], next=more)


def _number_in(after: str) -> int:
    number = after.strip().rpartition("_")[2]
    if not (number.isascii() and number.isdecimal()):
        raise Refused("invalid", f"`after` is {after!r}, which is not an application's id")
    return int(number)


def _tests_of(cluster: Cluster, request: Selection) -> list[Test]:
    users, names, classes, statuses = set(request.users), set(request.names), set(request.classes), request.statuses
    tests: list[tuple[object, Test]] = [
        (users, lambda app: app.spec.work.user in users),
        (names, lambda app: app.spec.name in names),
        (classes, lambda app: app.spec.work.class_name in classes),
        (request.kind, lambda app: app.spec.work.kind == request.kind),
        (statuses, lambda app: app.status in statuses),
    ]
    return [test for given, test in tests if given] + ([_on_nodes(cluster, request.nodes)] if request.nodes else [])


def _on_nodes(cluster: Cluster, ranges: list[str]) -> Test:
    """Live work must be there now, and ended work must have run there."""
    names = set(node_names(ranges))

    def is_there(app: App) -> bool:
        if app.ended is not None:
            return not names.isdisjoint(app.attempts.nodes())
        held = (cluster.allocations[each].node.name for each in app.idle)
        return not (names.isdisjoint(task.start.node for task in app.running.values()) and names.isdisjoint(held))

    return lambda app: bool(app.started) and is_there(app)
