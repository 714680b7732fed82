"""Taking nodes out of use, putting them back, and removing them."""

from datetime import datetime

import msgspec

from rmbus.cluster import facts
from rmbus.cluster.model import Node
from rmbus.config.ranges import expand, some_of
from rmbus.config.times import show_time
from rmbus.config.units import AmbiguousDuration, parse_duration
from rmbus.manager.agents import give_up_node
from rmbus.manager.node_lists import check_node_list
from rmbus.manager.quarantine import readmit
from rmbus.manager.recorder import Notice, Recorder
from rmbus.messages.replies import Refused, VaryReply
from rmbus.messages.requests import RemoveNodes, VaryOff, VaryOn
from rmbus.scheduler import is_preemptable

_FURTHEST_DEADLINE = 10 * 365 * 86_400
_JUST_PASSED = 60


def vary_off(recorder: Recorder, request: VaryOff, sender: str, now: float) -> VaryReply:
    deadline = _deadline(request.deadline, now) if request.deadline else None
    nodes, unknown = _look_up(recorder, request.nodes)
    for node in nodes:
        recorder.record(facts.NodeVaried(node.name, facts.Withdrawal(sender, request.reason, now, deadline)))
        if deadline is None:
            config = recorder.cluster.config
            preemptable = (each for each in node.allocations.values() if is_preemptable(each.work.spec, config))
            recorder.evict(preemptable, "vary_off", now)
    end_drains(recorder, now)
    return _reply(nodes, unknown, "draining" if deadline and deadline > now else "varied off")


def vary_on(recorder: Recorder, request: VaryOn, now: float) -> VaryReply:
    """A node leaves any window that is open, as its maintenance may be done before the others'."""
    nodes, unknown = _look_up(recorder, request.nodes)
    names = {node.name for node in nodes}
    for window in recorder.cluster.windows():
        if window.has_begun and not names.isdisjoint(window.rooms):
            rest = dict.fromkeys(name for name in window.rooms if name not in names)
            recorder.record(msgspec.structs.replace(window, rooms=rest, end=window.end if rest else now))
    for node in nodes:
        if node.withdrawal:
            recorder.record(facts.NodeVaried(node.name, None))
        if node.is_quarantined:
            readmit(recorder, node, now)
    return _reply(nodes, unknown, "varied on")


def remove_nodes(recorder: Recorder, request: RemoveNodes, now: float) -> VaryReply:
    """Only a node that can't be running anything that the master hears of: it is lost, or stopped with no tasks."""
    nodes, unknown = _look_up(recorder, request.nodes)
    busy = recorder.cluster.apps.on_node
    present = {
        node.name: node.status for node in nodes if not node.lost and (node.name in busy or not node.spec.stopped)
    }
    gone = [node for node in nodes if node.name not in present]
    for node in gone:
        give_up_node(recorder, node, now)
        recorder.readings.forget_node(node.name)
        recorder.record(facts.NodeRemoved(node.name))
        recorder.notices.append(Notice("node_removed", node=node.name))
    reply = _reply(gone, unknown, "removed")
    reply.nodes = dict.fromkeys(reply.nodes, "lost")
    if present:
        reply.ok, reply.error, reply.failed = False, reply.error or "conflict", [*unknown, *present]
        reply.message += (
            f"; not gone: {some_of(list(present))}. Drain a node and stop its agent, or wait until it is lost"
        )
        reply.nodes |= present
    return reply


def end_drains(recorder: Recorder, now: float) -> None:
    """At its deadline a draining node loses all its work, preemptable or not."""
    for node in list(recorder.cluster.draining.values()):
        withdrawal = node.withdrawal
        if withdrawal and withdrawal.deadline is not None and withdrawal.deadline <= now:
            recorder.evict(node.allocations.values(), "drain", now)
            recorder.record(facts.NodeVaried(node.name, msgspec.structs.replace(withdrawal, deadline=None)))


def node_names(ranges: list[str]) -> list[str]:
    check_node_list("nodes", ranges)
    return expand(ranges)


def start_time(start: datetime, now: float, most_days: int) -> float:
    """A time that has only just passed means now: the request was on its way, or the sender's clock is behind."""
    if start.timestamp() < now - _JUST_PASSED:
        raise Refused("invalid", f"`start` is in the past: it is now {show_time(now)}")
    if start.timestamp() > now + most_days * 86_400:
        raise Refused("invalid", f"`start` is more than {most_days} days away")
    return max(start.timestamp(), now)


def _look_up(recorder: Recorder, ranges: list[str]) -> tuple[list[Node], list[str]]:
    names, known = node_names(ranges), recorder.cluster.nodes
    return [known[name] for name in names if name in known], [name for name in names if name not in known]


def _deadline(text: str, now: float) -> float:
    try:
        return now + parse_duration(text)
    except AmbiguousDuration as error:
        raise Refused("invalid", f"`deadline`: {error}") from None
    except ValueError:
        pass
    expected = 'a duration such as "30m", or a time with its zone such as "2027-01-05T10:00:00Z"'
    try:
        when = msgspec.convert(text.strip(), datetime)
    except msgspec.ValidationError:
        raise Refused("invalid", f"`deadline`: {text!r} is not {expected}") from None
    if when.tzinfo is None:
        raise Refused("invalid", f"`deadline`: {text!r} has no time zone; give {expected}")
    if not now - _JUST_PASSED <= when.timestamp() <= now + _FURTHEST_DEADLINE:
        raise Refused("invalid", f"`deadline`: {text!r} is in the past, or more than ten years away")
    return when.timestamp()


def _reply(nodes: list[Node], unknown: list[str], outcome: str) -> VaryReply:
    message = f"{outcome}: {some_of([node.name for node in nodes]) or 'no node'}"
    if unknown:
        message += f"; unknown: {some_of(unknown)}"
    statuses = {node.name: node.status for node in nodes}
    return VaryReply(
        ok=not unknown, error="not_found" if unknown else None, message=message, nodes=statuses, failed=unknown
    )
