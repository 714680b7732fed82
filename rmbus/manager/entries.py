"""A node or a piece of work, as the state stream lists it."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from rmbus.cluster import facts
from rmbus.cluster.apps import App
from rmbus.cluster.cluster import Cluster
from rmbus.cluster.facts import WorkKey
from rmbus.cluster.model import Node, Work
from rmbus.cluster.resources import Resources
from rmbus.manager.apps.standing import counts_of, nodes_of, public_reason, reason_of
from rmbus.manager.apps.wait_reasons import reason_to_wait
from rmbus.messages.apps import APPS_OWNER
from rmbus.messages.events import Ending, Eviction, Grant, NodeEntry, Reason, VariedOff, WorkEntry
from rmbus.messages.fields import WorkStatus, moment
from rmbus.scheduler import Outlook

_amounts = lru_cache(maxsize=4096)(Resources.amounts)
_NONE: list[Any] = []  # Entries share it, as empty lists would be half of a long queue's full state. Never add to it.


class News(NamedTuple):
    """What has happened to some work's allocations."""

    granted: list[facts.Granted]
    evicted: list[facts.Evicted]
    released: list[facts.Released]


def all_of(work: Work) -> News:
    allocations = work.allocations.values()
    return News([each.grant for each in allocations], [each.eviction for each in allocations if each.eviction], [])


def node_entry(node: Node) -> NodeEntry:
    capacity = _amounts(node.spec.capacity)
    return NodeEntry(node.name, node.status, node.pool, capacity, False, node.complaint, varied_off(node))


def removed_entry(node: Node) -> NodeEntry:
    """A follower that doesn't know `removed` takes the node for lost, until the next full state leaves it out."""
    return replace(node_entry(node), status="lost", removed=True)


def varied_off(node: Node) -> VariedOff | None:
    if (off := node.withdrawal) is None:
        return None
    deadline, until = (None if time is None else moment(time) for time in (off.deadline, off.until))
    return VariedOff(off.by, off.reason, moment(off.time), deadline, off.window, until)


def live_entry(cluster: Cluster, work: Work, news: News, reasons: Mapping[Work, Reason], outlook: Outlook) -> WorkEntry:
    spec = work.spec
    entry = _entry(work.key, spec.user, spec.class_name, work.status, news)
    entry.wanted, entry.held = spec.ask.processes, work.held
    entry.reason = spec.refusal or (reasons.get(work) if entry.held < entry.wanted else None)
    app = cluster.app_of(work)
    if app and app.key == work.key:
        entry.status = app.status
        _describe_app(entry, cluster, app, reasons)
    elif app:  # One of an application master's asks.
        entry.name, entry.inside = app.spec.name, app.id
    entry.estimate = outlook.estimate(work.key, entry.reason) if entry.reason else None
    return entry


def ended_entry(cluster: Cluster, ended: facts.WorkEnded, news: News) -> WorkEntry:
    entry = _entry(ended.work, ended.user, ended.class_name, ended.status, news)
    owner, work_id = ended.work
    if owner == APPS_OWNER and (app := cluster.apps.all.get(work_id)):
        _describe_app(entry, cluster, app, {})
    return entry


def _describe_app(entry: WorkEntry, cluster: Cluster, app: App, reasons: Mapping[Work, Reason]) -> None:
    spec, counts = app.spec, counts_of(app)
    entry.name, entry.kind, entry.inside = spec.name, "step" if spec.step else spec.work.kind, spec.reservation
    entry.since = moment(app.ended or app.started or spec.submitted)
    entry.tasks = counts if app.has_many else None
    if reason := reason_of(cluster, reasons, app, counts.waiting) or reason_to_wait(cluster.apps, app):
        entry.reason = public_reason(reason)
    if app.status == "failed" or (spec.reservation and app.running):
        entry.nodes = nodes_of(cluster, app)


def _entry(key: WorkKey, user: str, class_name: str, status: WorkStatus, news: News) -> WorkEntry:
    return WorkEntry(
        owner=key[0],
        id=key[1],
        user=user,
        class_name=class_name,
        status=status,
        wanted=0,
        held=0,
        granted=[Grant(each.id, each.node, _amounts(each.size), each.devices) for each in news.granted] or _NONE,
        evicting=[Eviction(each.id, each.cause, moment(each.deadline)) for each in news.evicted] or _NONE,
        ended=[Ending(each.id, each.cause) for each in news.released] or _NONE,
        nodes=_NONE,
    )
