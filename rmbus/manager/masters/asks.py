"""The contents of an `allocate` call. All of it is checked before any of it takes effect."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from rmbus.cluster.apps import App
from rmbus.cluster.cluster import Cluster
from rmbus.cluster.facts import Resized
from rmbus.cluster.masters import AskGroup, GrowthAsked, MasterState, Wish, group_key
from rmbus.cluster.resources import Resources
from rmbus.manager.apps.bounds import check_work
from rmbus.manager.apps.submission import refuse_impossible, size_with_defaults
from rmbus.manager.masters.demands import worker_spec
from rmbus.manager.masters.locality import rack_of
from rmbus.manager.recorder import Recorder
from rmbus.messages.masters import ANYWHERE, MAX_ASKS, Allocate, AskUpdate, Resize, ResizeError
from rmbus.messages.replies import Refused
from rmbus.scheduler import Scheduler

_MAX_LOCATIONS = 100_000
MAX_ASKS_OF_USER = 100_000
MAX_LOCATIONS_OF_USER = 1_000_000
MAX_ASKS_TIMES_BARRED = 2_000_000


def changed_groups(
    recorder: Recorder, scheduler: Scheduler, app: App, master: MasterState, asks: list[AskUpdate], now: float
) -> dict[str, AskGroup]:
    by_key: dict[str, list[AskUpdate]] = {}
    for ask in asks:
        by_key.setdefault(group_key(ask.priority, ask.request_id), []).append(ask)
    # The master's counts were made without the grants that it has yet to hear of.
    containers = [master.containers[each] for each in master.undelivered]
    unheard = Counter((each.group, place) for each in containers for place in each.locations)
    groups = {key: _group(master.groups.get(key), own, unheard) for key, own in by_key.items()}
    everything = master.groups | groups
    if len(everything) > MAX_ASKS or sum(len(group.wishes) for group in everything.values()) > _MAX_LOCATIONS:
        raise Refused(
            "too_large", f"a master may have {MAX_ASKS} request ids and {_MAX_LOCATIONS} locations outstanding"
        )
    for size, label in {(group.size, group.label) for group in groups.values() if group.outstanding > 0}:
        refuse_impossible(recorder, scheduler, worker_spec(app, size, label, [], []), now)
    return {key: group for key, group in groups.items() if group != master.groups.get(key)}


def check_releases(cluster: Cluster, master: MasterState, allocation_ids: list[str]) -> None:
    """One that has gone already is no error, as a release may cross its completion."""
    for allocation_id in allocation_ids:
        container = master.containers.get(allocation_id)
        if allocation_id in cluster.allocations and not (container and master.owns(container)):
            raise Refused("invalid", f"allocation {allocation_id} does not belong to this attempt")


def changed_blacklist(master: MasterState, request: Allocate) -> list[str]:
    if not (request.blacklist_add or request.blacklist_remove):
        return master.blacklist
    if ANYWHERE in request.blacklist_add:
        raise Refused("invalid", "`*` can't be blacklisted")
    places = sorted({*master.blacklist, *request.blacklist_add} - set(request.blacklist_remove))
    if len(places) > _MAX_LOCATIONS:
        raise Refused("too_large", f"a blacklist may have {_MAX_LOCATIONS} names")
    return places


def check_growth(
    cluster: Cluster, app: App, master: MasterState, changed: dict[str, AskGroup], blacklist: list[str]
) -> None:
    """A user may run many masters, so there is a limit on all of them together."""
    replaced = [master.groups[key] for key in changed if key in master.groups]
    more_asks = len(changed) - len(replaced)
    more_locations = _locations(changed.values(), blacklist) - _locations(replaced, master.blacklist)
    if blacklist and (more_asks > 0 or blacklist is not master.blacklist):
        _check_barred(cluster, len(master.groups) + more_asks, set(blacklist))
    if more_asks <= 0 and more_locations <= 0:
        return
    check_work(cluster, more_asks)
    user = app.spec.work.user
    own = [each.master for each in cluster.apps.with_masters if each.master and each.spec.work.user == user]
    if more_asks + sum(len(each.groups) for each in own) > MAX_ASKS_OF_USER:
        raise Refused("too_large", f"{user}'s masters may have {MAX_ASKS_OF_USER} request ids outstanding in all")
    if more_locations + sum(_locations(each.groups.values(), each.blacklist) for each in own) > MAX_LOCATIONS_OF_USER:
        raise Refused("too_large", f"{user}'s masters may name {MAX_LOCATIONS_OF_USER} locations in all")


def _check_barred(cluster: Cluster, asks: int, blacklist: set[str]) -> None:
    """The work of each request id is journaled with its own list of the nodes that it stays off."""
    if asks * len(cluster.nodes) > MAX_ASKS_TIMES_BARRED:
        barred = sum(name in blacklist or rack_of(node) in blacklist for name, node in cluster.nodes.items())
        if asks * barred > MAX_ASKS_TIMES_BARRED:
            product = f"{asks} request ids times {barred} blacklisted nodes"
            raise Refused("too_large", f"{product} is more than {MAX_ASKS_TIMES_BARRED}; use fewer of either")


def _locations(groups: Iterable[AskGroup], blacklist: list[str]) -> int:
    return sum(len(group.wishes) for group in groups) + len(blacklist)


def resize_all(recorder: Recorder, app: App, master: MasterState, resizes: list[Resize]) -> Iterator[ResizeError]:
    """A decrease applies at once, and an increase waits for room on its node."""
    cluster = recorder.cluster
    for resize in resizes:
        container = master.containers.get(resize.id)
        if container is None:
            yield ResizeError(resize.id, "INVALID_CONTAINER_ID")
            continue
        allocation = cluster.allocations[resize.id]
        old = allocation.grant.size
        new = Resources.of(old.amounts() | resize.resources).rounded_up(
            cluster.config.pools[allocation.node.pool].quantum_mb
        )
        if new == master.growing.get(resize.id) or (new == old and container.version - resize.version in (0, 1)):
            continue  # A repeat.
        same_devices = (new.gpu, new.other) == (old.gpu, old.other) and not allocation.grant.whole_node
        if resize.version != container.version:
            yield ResizeError(resize.id, "INCORRECT_CONTAINER_VERSION_ERROR")
        elif resize.id in master.growing or allocation.eviction:
            yield ResizeError(resize.id, "UPDATE_OUTSTANDING_ERROR")
        elif same_devices and new.memory_mb and old.holds(new):
            recorder.record(Resized(resize.id, new, recorder.now))
        elif same_devices and new.holds(old) and allocation.node.spec.capacity.holds(new):
            recorder.record(GrowthAsked(app.id, resize.id, new))
        else:
            yield ResizeError(resize.id, "RESOURCE_OUTSIDE_ALLOWED_RANGE")


def _group(known: AskGroup | None, asks: list[AskUpdate], unheard: Counter[tuple[str, str]]) -> AskGroup:
    last = next((ask for ask in reversed(asks) if ask.location == ANYWHERE), None)
    label = last.label.strip() if last else known.label if known else ""
    shaping = last or asks[-1]
    group = known or AskGroup(shaping.priority, shaping.request_id, size_with_defaults(shaping.resources), label, {})
    if "&&" in label or "||" in label:
        raise Refused("invalid", f"the label {label!r} is an expression; give one label")
    wishes = dict(group.wishes)
    for ask in asks:
        if ask.label.strip() not in ("", label) and (last or known):
            raise Refused(
                "invalid", f"the ask at {ask.location} has the label {ask.label!r}; hosts and racks take that of `*`"
            )
        wishes[ask.location] = Wish(max(ask.count - unheard[group.key, ask.location], 0), ask.relax_locality)
    return replace(group, size=size_with_defaults(last.resources) if last else group.size, label=label, wishes=wishes)
