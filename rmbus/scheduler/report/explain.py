"""The long answer to why work has what it has, or how new work would fare."""

import heapq
from bisect import bisect_left
from collections import Counter

from rmbus.cluster.model import Work
from rmbus.cluster.resources import NOTHING, Resources
from rmbus.messages.events import Reason
from rmbus.messages.fields import Amounts
from rmbus.messages.replies import ExplainReply, Holder, Rejection
from rmbus.scheduler.admission import Admission, bar_to_entry, target_of
from rmbus.scheduler.order import turn_of
from rmbus.scheduler.report.entitlement import Entitlements
from rmbus.scheduler.report.reasons import Reasons
from rmbus.scheduler.state import Demand, NodeRoom, Promise, Queue, State, size_of

_LISTED = 10


class Explainer:
    def __init__(self, state: State, admission: Admission, reasons: Reasons) -> None:
        self._state, self._admission, self._reasons = state, admission, reasons

    def explain(self, work: Work, reason: Reason | None) -> ExplainReply:
        """Work that has not been submitted has no owner."""
        spec, (owner, work_id), bar = work.spec, work.key, bar_to_entry(work.spec, self._state.config)
        who = owner or None, work_id, spec.user, spec.class_name, work.status
        counts = spec.ask.size.amounts(), spec.ask.processes, work.held, 0, 0
        reply = ExplainReply(*who, *counts, [], [], [], ok=True, message="", reason=bar or reason)
        if not bar:
            self._add_outlook(reply, work)
        summary = f"It holds {reply.held} of {reply.wanted} processes and is entitled to {reply.entitled}."
        if not owner:
            starting = f"{reply.fits_now} of {reply.wanted} processes would start now"
            summary = f"{starting}; it would be entitled to {reply.entitled}."
        reply.message = f"{reply.reason.message} {summary}" if reply.reason else summary
        return reply

    def _add_outlook(self, reply: ExplainReply, work: Work) -> None:
        state, is_new = self._state, work not in self._state.demands
        demand = state.new_demand(work, 0) if is_new else state.demands[work]
        target, limit = target_of(demand)
        short = max(target - demand.count, 0)
        queue = demand.queue or Queue.like(demand, max(short, 1) if work.spec.ask.gang else 1)
        obstacle = self._admission.obstacle(queue)
        newcomer = (demand, demand.size * (0 if obstacle else short)) if is_new else None
        reply.resources = demand.size.amounts()
        reply.entitled = Entitlements(state, self._admission, newcomer).processes(demand)
        reply.fits_now = self._fits_now(queue, demand, short)
        if reply.fits_now < short:
            reply.rejected = _rejections(state, queue)
            if not obstacle:
                ahead = self._ahead(queue, demand)
                reply.holders, reply.position = _holders(state, queue, demand), len(ahead) + 1
                reply.ahead = [other.work.name for _, other in heapq.nsmallest(_LISTED, ahead)]
        if is_new and reply.fits_now < reply.wanted:
            reply.reason = limit if reply.fits_now == short else obstacle or self._forecast(queue, demand, reply)

    def _fits_now(self, queue: Queue, demand: Demand, short: int) -> int:
        counts = range(1, queue.count_fits(short) + 1 if short else 0)
        fitting = bisect_left(counts, True, key=lambda n: not self._admission.within_limits(demand, queue.size * n))
        return fitting if fitting >= queue.batch else 0

    def _forecast(self, queue: Queue, demand: Demand, reply: ExplainReply) -> Reason:
        """Why the rest of some new work would wait once those that fit now had started."""
        starting = reply.fits_now
        more = queue.size * starting + queue.gain
        if reason := self._admission.user_limit(demand.user, more) or self._admission.class_limit(queue.account, more):
            return reason
        room = f"The free room holds {starting} processes of {queue.size}"
        if reply.entitled > starting and any(holder.preemptable for holder in reply.holders):
            return Reason("needs_preemption", f"{room}. Any more would start only by evicting other work.")
        reason = self._reasons.of_queue(queue)
        return Reason(reason.code, f"{room}.") if starting else reason

    def _ahead(self, queue: Queue, demand: Demand) -> list[tuple[tuple[object, ...], Demand]]:
        """The waiting work that would be offered room in its pools first, each with its turn."""
        state, pools = self._state, set(queue.scope.pools)
        rivals = [q for q in state.queues() if not (pools.isdisjoint(q.scope.pools) or self._admission.obstacle(q))]
        waiting = (other for each in rivals for other in each.demands() if other.user not in each.parked)
        own = turn_of(state, demand)
        return [(turn, other) for other in waiting if (turn := turn_of(state, other)) < own]


def _holders(state: State, queue: Queue, demand: Demand) -> list[Holder]:
    held: dict[tuple[str, str, bool], Resources] = {}
    for node in queue.scope.nodes():
        if node.online and queue.could_use(node):
            for other, holding in state.holdings(node):
                if other is not demand:
                    spec = holding.demand.spec if isinstance(holding, Promise) else holding.work.spec
                    key = spec.user, spec.class_name, bool(other and other.preemptable)
                    held[key] = held.get(key, NOTHING) + size_of(holding)
    largest = heapq.nlargest(_LISTED, held, key=lambda key: demand.measure.share(held[key]))
    return [Holder(user, name, held[user, name, can].amounts(), can) for user, name, can in largest]


def _rejections(state: State, queue: Queue) -> list[Rejection]:
    """Each node is counted under the first cause that rules it out."""
    nodes: Counter[str] = Counter()
    figures: dict[str, tuple[Amounts, Amounts]] = {}
    requested = queue.size.amounts()
    for node in state.nodes.values():
        cause, offer = _objection(queue, node)
        if offer is not None:
            offered = offer.floored().amounts()
            name = next(name for name, amount in requested.items() if offered.get(name, 0) < amount)
            cause = f"{cause}:{name}"
            best = max(offered.get(name, 0), figures[cause][1][name] if cause in figures else 0)
            figures[cause] = {name: requested[name]}, {name: best}
        if cause:
            nodes[cause] += 1
    return [Rejection(cause, count, *figures.get(cause, (None, None))) for cause, count in nodes.most_common()]


def _objection(queue: Queue, node: NodeRoom) -> tuple[str | None, Resources | None]:
    """The cause, and the room on offer if that is what falls short."""
    if cause := queue.scope.objection(node) or (None if node.online else node.source.status):
        return cause, None
    if not node.spec.capacity.holds(queue.size):
        return "capacity", node.spec.capacity
    if not queue.could_use(node):
        return "reserve_overage", None
    if not node.free.holds(queue.size):
        return "free", node.free
    return "not_empty" if queue.whole_nodes and not node.vacant else None, None
