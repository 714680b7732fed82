"""All work as applications, in rows that are cheap enough to make afresh for each query."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from msgspec import Struct

from rmbus.cluster.apps import App
from rmbus.cluster.cluster import Cluster
from rmbus.cluster.facts import WorkEnded, WorkKey
from rmbus.cluster.model import Work
from rmbus.config.model import Config
from rmbus.manager.yarn.units import derived_id, derived_number, millis, percent
from rmbus.messages.apps import APPS_OWNER
from rmbus.messages.fields import WorkStatus
from rmbus.messages.replies import Refused
from rmbus.messages.yarn import Cursor, QueryYarnApps
from rmbus.messages.yarn_shapes import AppState, FinalStatus

Source = App | Work | WorkEnded

_ORCHESTRATED = "orchestrated"
_STANDING: dict[WorkStatus, tuple[AppState, FinalStatus]] = {
    "waiting": ("ACCEPTED", "UNDEFINED"),
    "running": ("RUNNING", "UNDEFINED"),
    "succeeded": ("FINISHED", "SUCCEEDED"),
    "failed": ("FAILED", "FAILED"),
    "refused": ("FAILED", "FAILED"),
    "cancelled": ("KILLED", "KILLED"),
    "finished": ("FINISHED", "SUCCEEDED"),
}


class Row(Struct, gc=False):
    id: str
    user: str
    name: str
    queue: str
    state: AppState
    final_status: FinalStatus
    app_type: str
    tags: Sequence[str]
    started: int
    finished: int
    owner: str
    source: Source


def sources(cluster: Cluster) -> Iterator[Source]:
    submitted = (app for app in cluster.apps.all.values() if not app.spec.step)
    return chain(submitted, _orchestrated(cluster), _ended(cluster))


def newest_first(cluster: Cluster, after: Cursor | None) -> list[Source]:
    """Two stable sorts, since a cursor for each would keep the garbage collector busy."""
    found = sorted(sources(cluster), key=_key_of)
    found.sort(key=_time_of)
    return found[: len(found) if after is None else bisect_left(found, after, key=cursor_of)][::-1]


def cursor_of(source: Source) -> Cursor:
    return _time_of(source), *_key_of(source)


def standing_of(source: Source) -> tuple[AppState, FinalStatus]:
    standing = _STANDING[source.status]
    if isinstance(source, App) and source.ended is not None and source.master and source.master.finished:
        return "FINISHED", standing[1]  # In YARN this says only that the application master had the last word.
    return standing


def type_of(source: Source) -> str:
    return source.spec.app_type if isinstance(source, App) else _ORCHESTRATED


def row_of(source: Source) -> Row:
    state, final_status = standing_of(source)
    if isinstance(source, App):
        spec = source.spec
        return Row(
            source.id,
            spec.work.user,
            spec.name,
            spec.work.class_name,
            state,
            final_status,
            spec.app_type,
            spec.tags,
            millis(spec.submitted),
            millis(source.ended),
            APPS_OWNER,
            source,
        )
    if isinstance(source, Work):
        key, user, queue, times = source.key, source.spec.user, source.spec.class_name, (millis(source.since), 0)
    else:
        key, user, queue, times = source.work, source.user, source.class_name, (millis(source.time),) * 2
    return Row(
        derived_id(key), user, "/".join(key), queue, state, final_status, _ORCHESTRATED, (), *times, key[0], source
    )


def find_row(cluster: Cluster, app_id: str) -> Row:
    if app := cluster.apps.all.get(app_id):
        return row_of(app)
    number = app_id.rpartition("_")[2].lstrip("0") or "0"
    for source in chain(_orchestrated(cluster), _ended(cluster)):
        if str(derived_number(key := _key_of(source))) == number and derived_id(key) == app_id:
            return row_of(source)
    raise Refused("not_found", f"there is no application {app_id}, or it ended too long ago")


def matcher(config: Config, query: QueryYarnApps) -> Callable[[Row], bool]:
    queue = query.queue and class_of(config, query.queue)
    if query.queue and not queue:
        raise Refused("invalid", f"there is no queue {query.queue!r}; there are {', '.join(config.classes)}")
    states, types, tags = set(query.states), set(map(str.lower, query.types)), set(map(str.lower, query.tags))
    return lambda row: (
        (not states or row.state in states)
        and query.user in (None, row.user)
        and queue in (None, row.queue)
        and query.name in (None, row.name)
        and (not types or row.app_type.lower() in types)
        and (not tags or not tags.isdisjoint(map(str.lower, row.tags)))
        and query.final_status in (None, row.final_status)
        and query.started[0] <= row.started <= query.started[1]
        and query.finished[0] <= row.finished <= query.finished[1]
    )


def class_of(config: Config, queue: str) -> str | None:
    for name in (queue, queue.removeprefix("root.")):
        if name in config.classes:
            return name
    default = config.default_class("job")
    return default.name if default and name == "default" else None


def capacities(config: Config) -> dict[str, float]:
    """A queue's capacity is its class's percentage of all the weights."""
    weights = sum(rules.weight for rules in config.classes.values())
    return {name: percent(rules.weight, weights) for name, rules in config.classes.items()}


def _key_of(source: Source) -> WorkKey:
    return source.work if isinstance(source, WorkEnded) else source.key


def _time_of(source: Source) -> float:
    if isinstance(source, App):
        return source.spec.submitted
    return source.since if isinstance(source, Work) else source.time


def _orchestrated(cluster: Cluster) -> Iterator[Source]:
    return chain.from_iterable(own.values() for owner, own in cluster.work_by_owner.items() if owner != APPS_OWNER)


def _ended(cluster: Cluster) -> Iterator[Source]:
    return (ended for key, ended in cluster.ended.items() if key[0] != APPS_OWNER)
