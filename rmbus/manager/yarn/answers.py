"""Takes the queries of `messages.yarn`."""

from collections import Counter
from itertools import islice
from typing import get_args

from rmbus.cluster.cluster import Cluster
from rmbus.manager.recorder import Recorder
from rmbus.manager.yarn import capacity
from rmbus.manager.yarn.applications import Applications
from rmbus.manager.yarn.attempts import attempts_of, containers_of
from rmbus.manager.yarn.listing import (
    class_of,
    cursor_of,
    find_row,
    matcher,
    newest_first,
    row_of,
    sources,
    standing_of,
    type_of,
)
from rmbus.manager.yarn.queues import root_queue
from rmbus.manager.yarn.units import node_id
from rmbus.messages import yarn
from rmbus.messages.replies import Refused
from rmbus.messages.requests import MAX_PAGE
from rmbus.messages.yarn import YarnReply
from rmbus.messages.yarn_shapes import AppState, Statistic
from rmbus.scheduler import Scheduler

_DIAGNOSTICS_IN_A_LIST = 1000  # Characters. A page has to stay under the broker's limit.
_ROWS_FOR_A_PAGE = 10_000  # A page may be short or empty, so that a rare match doesn't hold up the master.


def answer_yarn(recorder: Recorder, scheduler: Scheduler, query: yarn.YarnQuery, now: float) -> YarnReply:
    cluster = recorder.cluster
    match query:
        case yarn.QueryYarnApps():
            return _apps(cluster, scheduler, query, now)
        case yarn.QueryYarnApp():
            return _app(cluster, scheduler, query, now)
        case yarn.QueryYarnStatistics():
            return _statistics(cluster, query)
        case yarn.QueryYarnNodes():
            return _nodes(recorder, query, now)
        case yarn.QueryYarnMetrics():
            return YarnReply(ok=True, message="the cluster's totals", metrics=capacity.metrics(cluster))
        case yarn.QueryYarnQueues():
            return YarnReply(ok=True, message="the classes as queues", root=root_queue(cluster))
        case yarn.QueryYarnClass():
            return YarnReply(ok=True, message=f"queue {query.queue}", class_name=class_of(cluster.config, query.queue))
    raise TypeError(f"no handler for {type(query)}")


def _apps(cluster: Cluster, scheduler: Scheduler, query: yarn.QueryYarnApps, now: float) -> YarnReply:
    matches, found = matcher(cluster.config, query), newest_first(cluster, query.after)
    shown, page, more = Applications(cluster, scheduler, now), [], None
    for looked_at, source in enumerate(found, 1):
        if matches(row := row_of(source)):
            page.append(app := shown.of(row))
            app.diagnostics = app.diagnostics[:_DIAGNOSTICS_IN_A_LIST]
        if len(page) == query.limit or looked_at == _ROWS_FOR_A_PAGE:
            more = cursor_of(source) if looked_at < len(found) else None
            break
    return YarnReply(ok=True, message=f"applications listed: {len(page)}", apps=page, next=more)


def _app(cluster: Cluster, scheduler: Scheduler, query: yarn.QueryYarnApp, now: float) -> YarnReply:
    row = find_row(cluster, query.id)
    app, attempts = Applications(cluster, scheduler, now).of(row), attempts_of(row)
    reply = YarnReply(ok=True, message=f"{row.id}: {row.state}", apps=[app], owner=row.owner, attempts=attempts)
    if query.attempt is not None:
        reply.attempts = [attempt for attempt in attempts if attempt.id == query.attempt]
        if not reply.attempts:
            raise Refused("not_found", f"{row.id} has no attempt {query.attempt}")
        live = containers_of(cluster, row, query.attempt, now) if query.attempt == attempts[-1].id else ()
        wanted = (each for each in live if query.container in (None, each.container_id))
        reply.containers = list(islice(wanted, yarn.MAX_CONTAINERS_LISTED))
        if query.container and not reply.containers:
            raise Refused("not_found", f"attempt {query.attempt} of {row.id} has no live container {query.container}")
    return reply


def _statistics(cluster: Cluster, query: yarn.QueryYarnStatistics) -> YarnReply:
    app_type = query.app_type and query.app_type.lower()
    counts = Counter(
        standing_of(each)[0] for each in sources(cluster) if not app_type or type_of(each).lower() == app_type
    )
    states = dict.fromkeys(query.states or get_args(AppState))
    statistics = [Statistic(state, app_type or "*", counts[state]) for state in states]
    return YarnReply(ok=True, message=f"applications counted: {counts.total()}", statistics=statistics)


def _nodes(recorder: Recorder, query: yarn.QueryYarnNodes, now: float) -> YarnReply:
    nodes, states = recorder.cluster.nodes, set(query.states)
    found = sorted(
        name
        for name, node in nodes.items()
        if query.id in (None, name, node_id(name))
        and (not states or capacity.NODE_STATES[node.status] in states)
        and (query.after is None or name > query.after)
    )
    if query.id and not found:
        raise Refused("not_found", f"there is no node {query.id}")
    page = [capacity.node_report(nodes[name], recorder.readings, now) for name in found[:MAX_PAGE]]
    more = page[-1].node_host_name if len(found) > len(page) else None
    return YarnReply(ok=True, message=f"nodes listed: {len(page)}", nodes=page, next_node=more)
