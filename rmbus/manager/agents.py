"""Heartbeats, and what follows when they stop."""

import math
from collections import OrderedDict
from collections.abc import Iterator
from functools import lru_cache

from msgspec.structs import replace

from rmbus.cluster import facts
from rmbus.cluster.cluster import Cluster
from rmbus.cluster.model import Node
from rmbus.cluster.resources import Resources
from rmbus.config.patterns import TimeLimit
from rmbus.manager.apps.endings import lose_tasks
from rmbus.manager.dispatch import Dispatch
from rmbus.manager.readings import probe_interval
from rmbus.manager.recorder import Notice, Recorder
from rmbus.messages.apps import APPS_OWNER
from rmbus.messages.replies import HeartbeatReply, Refused
from rmbus.messages.reports import USUAL_PORTS, NodeMetrics

MAX_NODES = 100_000
_REPLIES_A_SECOND = 200
_RECONNECT_SECONDS = 10
_MOST_UNANSWERED = 10
_HEARTBEATS_OF_A_REBOOT = 2


def hear_node(recorder: Recorder, dispatch: Dispatch, report: NodeMetrics, sender: str, now: float) -> HeartbeatReply:
    cluster, readings, name = recorder.cluster, recorder.readings, report.node
    node, timing = cluster.nodes.get(name), cluster.config.timing
    if node is None and len(cluster.nodes) >= MAX_NODES:
        raise Refused("too_large", f"the cluster already has {MAX_NODES} nodes, which is the most")
    spec = _spec_of(report, sender)
    if node is None or node.spec.labels != spec.labels:
        cluster.config.pool_of(name, spec.labels, TimeLimit())  # It refuses a name on which a pattern is too slow.
    if node is None:
        # The name may have been that of a node that was removed. A first order ends the tasks that it left behind.
        dispatch.forget(name)
        if spec.runner and cluster.apps.last_id:
            recorder.touched_nodes[name] = None
    elif spec != node.spec:
        if objection := _objection_to_newcomer(recorder, node, spec):
            dispatch.disown(name, report.runner, spec.agent)
            raise Refused("conflict", objection)
        if _run_of(spec) != _run_of(node.spec) or not _is_same_agent(spec, node.spec):
            _begin_run(recorder, dispatch, node, spec, now)
    if not (report.runner and dispatch.is_stale(name, report.runner)):
        if report.runner and dispatch.is_unheeded(name, report.runner) and spec.complaint is None:
            spec = replace(spec, complaint="it does not obey orders; its supervisor may be stuck")
        _describe(recorder, name, node, spec)
        if report.runner:
            dispatch.hear(name, report.runner, now, is_last=report.stopping)
        # The heartbeat came at some time between the last probe and the next.
        readings.nodes_heard[name] = readings.agents.seconds + probe_interval(timing)
        readings.nodes_heard.move_to_end(name)
        readings.used[name] = report.used
        if report.busy_ports or name in readings.busy_ports:
            readings.busy_ports[name] = frozenset(report.busy_ports)
    message = f"{name} is {cluster.nodes[name].status}"
    return HeartbeatReply(
        ok=True, message=message, heartbeat_seconds=float(timing.heartbeat), ask_every=_ask_every(cluster)
    )


def lose_silent_nodes(recorder: Recorder, now: float) -> None:
    """Orchestrators' allocations end at once. Submitted tasks may well be running, so they get `lost_grace`."""
    cluster, readings = recorder.cluster, recorder.readings
    timing, hearing = cluster.config.timing, readings.agents.seconds
    if readings.timing and timing.heartbeat < readings.timing.heartbeat:  # Agents have yet to learn the new pace.
        readings.lenient_until = hearing + readings.timing.heartbeat * readings.timing.node_stability
    readings.timing = timing
    patience = math.inf if hearing < readings.lenient_until else timing.heartbeat * timing.node_stability
    for name in _take_before(readings.nodes_heard, hearing - patience):
        readings.used.pop(name, None)
        readings.nodes_lost[name] = hearing
        allocations = cluster.nodes[name].allocations.values()
        recorder.release((each for each in allocations if each.work.key[0] != APPS_OWNER), "node_lost")
        recorder.record(facts.NodeLost(name))
        recorder.notices.append(Notice("node_lost", node=name))
        tasks = cluster.apps.on_node.get(name, {}).values()
        lose_tasks(recorder, (task for task in tasks if task.stopping), "node_lost", now)
    for name in _take_before(readings.nodes_lost, hearing - timing.lost_grace):
        give_up_node(recorder, cluster.nodes[name], now)


def give_up_node(recorder: Recorder, node: Node, now: float) -> None:
    lose_tasks(recorder, recorder.cluster.apps.on_node.get(node.name, {}).values(), "node_lost", now)
    recorder.release(node.allocations.values(), "node_lost")


def open_when_stable(recorder: Recorder) -> None:
    timing = recorder.cluster.config.timing
    if not recorder.cluster.open and recorder.readings.agents.seconds >= timing.heartbeat * timing.init_stability:
        recorder.record(facts.Opened())


def _ask_every(cluster: Cluster) -> int:
    """A reply costs more than a heartbeat, but it is by missing one that an agent knows to try another broker node."""
    timing = cluster.config.timing
    if len(cluster.nodes) / timing.heartbeat <= _REPLIES_A_SECOND:
        return 1
    return min(max(int(timing.node_stability - _RECONNECT_SECONDS / timing.heartbeat), 1), _MOST_UNANSWERED)


def _spec_of(report: NodeMetrics, sender: str) -> facts.NodeSpec:
    runner = None
    if said := report.runner:
        runner = facts.Runner(said.run, said.limits, sender if said.single_user else None, tuple(said.features))
    complaint = "its agent was stopped" if report.stopping else None if report.healthy else report.health_note
    agent = facts.AgentId(report.agent.home, report.agent.key) if report.agent else None
    capacity = _capacity_of(tuple(report.capacity.items()))
    network = report.address, None if report.ports == USUAL_PORTS else report.ports
    return facts.NodeSpec(capacity, report.labels, report.rack, complaint, runner, agent, report.stopping, *network)


@lru_cache(maxsize=1024)
def _capacity_of(amounts: tuple[tuple[str, float], ...]) -> Resources:
    """A cluster has few sizes of node, and each says its size in every heartbeat."""
    return Resources.of(dict(amounts))


def _objection_to_newcomer(recorder: Recorder, node: Node, new: facts.NodeSpec) -> str | None:
    """One name is one live agent. Another may have the name only once the first is silent."""
    old = node.spec
    if node.lost or (old.stopped and node.name not in recorder.cluster.apps.on_node):
        return None
    if old.agent is None or _is_same_agent(new, old):
        # Agents of the first release don't say who they are, so among them the later supervisor has the name.
        is_earlier = _run_of(new) < _run_of(old)
        return f"another agent, which runs tasks and started later, reports as {node.name}" if is_earlier else None
    if new.agent and new.agent.home == old.agent.home:
        readings, heartbeat = recorder.readings, recorder.cluster.config.timing.heartbeat
        if readings.agents.seconds - readings.nodes_heard[node.name] > _HEARTBEATS_OF_A_REBOOT * heartbeat:
            return None
    return (
        f"the name {node.name} belongs to the agent and supervisor of {old.agent.home}. "
        "Give this agent another --name, or that --state-dir; otherwise it takes over once that one is lost"
    )


def _is_same_agent(new: facts.NodeSpec, old: facts.NodeSpec) -> bool:
    """An agent that is upgraded or downgraded gains or loses its identity, but keeps its supervisor."""
    if new.agent and old.agent:
        return new.agent.key == old.agent.key
    return _run_of(new) == _run_of(old)


def _begin_run(recorder: Recorder, dispatch: Dispatch, node: Node, new: facts.NodeSpec, now: float) -> None:
    """The node has another supervisor. Its first order makes it end what the last one left on its machine."""
    lose_tasks(recorder, recorder.cluster.apps.on_node.get(node.name, {}).values(), "node_restarted", now)
    dispatch.forget(node.name)
    if node.spec.runner and new.runner:
        recorder.touched_nodes[node.name] = None


def _run_of(spec: facts.NodeSpec) -> int:
    return spec.runner.run if spec.runner else -1


def _describe(recorder: Recorder, name: str, node: Node | None, spec: facts.NodeSpec) -> None:
    if node and node.lost:
        recorder.readings.nodes_lost.pop(name, None)
        recorder.notices.append(Notice("node_returned", node=name))
    if node is None or node.lost or node.spec != spec:
        recorder.record(facts.NodeDescribed(name, spec))


def _take_before(oldest_first: OrderedDict[str, float], time: float) -> Iterator[str]:
    while oldest_first and next(iter(oldest_first.values())) < time:
        yield oldest_first.popitem(last=False)[0]
