"""Applications in full."""

import math
from functools import cached_property

from rmbus.cluster.apps import App
from rmbus.cluster.cluster import Cluster
from rmbus.cluster.model import Work
from rmbus.config.labels import PARTITION
from rmbus.manager.apps.lifecycle import expiry_of
from rmbus.manager.apps.standing import public_reason
from rmbus.manager.yarn.capacity import cluster_mb
from rmbus.manager.yarn.listing import Row, capacities
from rmbus.manager.yarn.units import cores, label_text, millis, node_id, percent
from rmbus.messages.fields import moment
from rmbus.messages.yarn_shapes import Application, Timeout, Timeouts
from rmbus.scheduler import Scheduler

_UNLIMITED = Timeouts([Timeout()])


def works_of(cluster: Cluster, row: Row) -> list[Work]:
    if isinstance(row.source, App):
        return cluster.works_of(row.source)
    return [row.source] if isinstance(row.source, Work) else []


class Applications:
    """Lives for one query."""

    def __init__(self, cluster: Cluster, scheduler: Scheduler, now: float) -> None:
        self._cluster, self._scheduler, self._now = cluster, scheduler, now
        self._capacities = capacities(cluster.config)

    @cached_property
    def _cluster_mb(self) -> int:
        """It walks every node, and only work that holds room needs it."""
        return cluster_mb(self._cluster)

    def of(self, row: Row) -> Application:
        shown = Application(
            row.id,
            row.user,
            row.name,
            row.queue,
            row.state,
            row.final_status,
            row.app_type,
            ",".join(row.tags),
            cluster_id=int(row.id.split("_")[1]),
            progress=100.0 if row.finished else 0.0,
            started_time=row.started,
            finished_time=row.finished,
            elapsed_time=max((row.finished or millis(self._now)) - row.started, 0),
            timeouts=_UNLIMITED,
        )
        app, works = row.source if isinstance(row.source, App) else None, works_of(self._cluster, row)
        _add_usage(shown, app, works, self._now)
        if shown.allocated_mb:
            shown.cluster_usage_percentage = percent(shown.allocated_mb, self._cluster_mb)
            shown.queue_usage_percentage = percent(shown.cluster_usage_percentage, self._capacities.get(row.queue, 0))
        for work in works:
            if reason := work.spec.refusal or self._scheduler.reasons.get(work):
                shown.diagnostics = reason.message
        if app:
            _add_submitted(shown, app, self._now)
        return shown


def _add_usage(shown: Application, app: App | None, works: list[Work], now: float) -> None:
    millicpu = 0
    memory_seconds, millicpu_seconds = (app.memory_mb_seconds, app.millicpu_seconds) if app else (0, 0)
    for work in works:
        shown.running_containers += len(work.allocations)
        for allocation in work.allocations.values():
            size, seconds = allocation.grant.size, max(now - allocation.grant.time, 0)
            shown.allocated_mb += size.memory_mb
            millicpu += size.millicpu
            memory_seconds += size.memory_mb * seconds
            millicpu_seconds += size.millicpu * seconds
    shown.allocated_v_cores = cores(millicpu)
    shown.memory_seconds, shown.vcore_seconds = int(memory_seconds), int(millicpu_seconds / 1000)


def _add_submitted(shown: Application, app: App, now: float) -> None:
    spec, master = app.spec, app.master
    shown.priority, shown.launch_time = spec.work.priority, millis(app.started)
    if app.ended is None:
        shown.progress = percent(master.progress, 1) if master else percent(app.succeeded + app.failed, app.size)
    if reason := app.verdict and app.verdict.reason:
        shown.diagnostics = public_reason(reason).message
    if expires := expiry_of(app):
        text = moment(expires).isoformat(timespec="milliseconds").replace("+00:00", "+0000")
        shown.timeouts = Timeouts([Timeout("LIFETIME", text, 0 if app.ended else max(math.ceil(expires - now), 0))])
    if constraints := spec.work.ask.constraints:
        shown.am_node_label_expression = "&&".join(label_text(*label) for label in constraints.labels)
    if spec.master and master:
        shown.unmanaged_application = spec.master.unmanaged
        shown.app_node_label_expression = (spec.master.label or "").removeprefix(f"{PARTITION}=")
        if master.tracking_url:
            shown.tracking_url = master.tracking_url
            shown.tracking_ui = "History" if app.ended else "ApplicationMaster"
    if task := app.running.get(0):
        shown.am_host_http_address = node_id(task.start.node)
    elif last := next((result for result in reversed(app.results) if result.index == 0), None):
        shown.am_host_http_address = node_id(last.node)
