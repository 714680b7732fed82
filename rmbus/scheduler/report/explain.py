"""The long answer to why work has what it has, or how new work would fare."""

import heapq
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable

from rmbus.cluster.model import Work
from rmbus.cluster.resources import NOTHING, Resources
from rmbus.messages.events import Reason
from rmbus.messages.fields import Amounts
from rmbus.messages.replies import ExplainReply, Holder, Rejection
from rmbus.scheduler.admission import Admission, bar_to_entry, target_of
from rmbus.scheduler.forecast.estimate import Outlook, waits_for_room
from rmbus.scheduler.forecast.forecast import Forecast
from rmbus.scheduler.forecast.line import Waiter
from rmbus.scheduler.forecast.room import Steps
from rmbus.scheduler.report.entitlement import Entitlements
from rmbus.scheduler.report.place import add_place, limit_to_start_now, order_key
from rmbus.scheduler.report.reasons import Reasons
from rmbus.scheduler.state import Demand, NodeRoom, Promise, Queue, State, UserAccount, size_of
from rmbus.scheduler.state.model import length_of

_LISTED = 10


class Explainer:
    def __init__(
        self, state: State, admission: Admission, reasons: Reasons, usage_of: Callable[[UserAccount, float], float]
    ) -> None:
        self._state, self._admission, self._reasons, self._usage_of = state, admission, reasons, usage_of

    def explain(self, work: Work, reason: Reason | None) -> tuple[ExplainReply, Steps[None]]:
        """Work that has not been submitted has no owner. The steps fill the reply in.

        It is `ok` once it lacks only its place in line and its estimate, which take longest.
        """
        spec, (owner, work_id) = work.spec, work.key
        who = owner or None, work_id, spec.user, spec.class_name, work.status
        counts = spec.ask.size.amounts(), spec.ask.processes, work.held, 0, 0
        reply = ExplainReply(*who, *counts, [], [], [], ok=False, message="", reason=reason)
        return reply, self._fill_in(reply, work)

    def _fill_in(self, reply: ExplainReply, work: Work) -> Steps[None]:
        waiter = None
        if bar := bar_to_entry(work.spec, self._state.config):
            reply.reason = bar
        else:
            waiter = yield from self._add_present(reply, work)
        summary = f"It holds {reply.held} of {reply.wanted} processes and is entitled to {reply.entitled}."
        if not reply.owner:
            starting = f"{reply.fits_now} of {reply.wanted} processes would start now"
            summary = f"{starting}; it would be entitled to {reply.entitled}."
        elif reply.reason and not (reply.wanted or reply.held):
            summary = "It asks for no room yet."
        reply.ok, reply.message = True, f"{reply.reason.message} {summary}" if reply.reason else summary
        if waiter:
            yield from self._add_future(reply, waiter)

    def _add_present(self, reply: ExplainReply, work: Work) -> Steps[Waiter | None]:
        """Returns the work as it waits for room, if it does."""
        state, is_new = self._state, work not in self._state.demands
        demand = self._newcomer(work) if is_new else state.demands[work]
        target, limit = target_of(demand)
        short = max(target - demand.count, 0)
        queue = demand.queue or Queue.like(demand, max(short, 1) if work.spec.ask.gang else 1)
        obstacle = self._admission.obstacle(queue)
        reply.resources, reply.fits_now = demand.size.amounts(), self._fits_now(queue, demand, short)
        if short and not (reply.fits_now or obstacle):
            reply.limit_to_start_now = limit_to_start_now(state, self._admission, queue, demand)
        entitlements = Entitlements(state, self._admission)
        yield from entitlements.work_out((demand, demand.size * (0 if obstacle else short)) if is_new else None)
        reply.entitled = entitlements.processes(demand)
        if reply.fits_now < short:
            reply.rejected = yield from _rejections(state, queue, demand.needs_room_until(state.now))
            if not obstacle:
                reply.holders = yield from _holders(state, queue, demand)
                reply.key = order_key(state, demand) if demand.by_usage else None
        if is_new and reply.fits_now < reply.wanted:
            reply.reason = limit if reply.fits_now == short else obstacle or self._why_not(queue, demand, reply)
        return Waiter(demand, queue, short) if short and not obstacle else None

    def _add_future(self, reply: ExplainReply, waiter: Waiter) -> Steps[None]:
        key = waiter.demand.work.key
        reply.estimate = Outlook().estimate(key, reply.reason)
        if reply.fits_now < waiter.short:
            yield from add_place(reply, self._state, self._admission, waiter.queue, waiter.demand)
        if not reply.estimate and (reply.reason is None or waits_for_room(reply.reason)):
            forecast = Forecast(self._state, self._admission)
            yield from forecast.work_out(waiter)
            reply.estimate = forecast.outlook.estimate(key, reply.reason)

    def _newcomer(self, work: Work) -> Demand:
        demand = self._state.new_demand(work, 0)
        if demand.by_usage:
            demand.length = length_of(demand, is_overdue=False)
            if not demand.user.by_priority.keys:  # Usage is kept up to date only for users who wait.
                self._state.set_usage(demand.user, self._usage_of(demand.user, self._state.now))
        return demand

    def _fits_now(self, queue: Queue, demand: Demand, short: int) -> int:
        counts = range(1, queue.count_fits(short, demand.needs_room_until(self._state.now)) + 1 if short else 0)
        fitting = bisect_left(counts, True, key=lambda n: not self._admission.within_limits(demand, queue.size * n))
        return fitting if fitting >= queue.batch else 0

    def _why_not(self, queue: Queue, demand: Demand, reply: ExplainReply) -> Reason:
        """Why the rest of some new work would wait once those that fit now had started."""
        starting = reply.fits_now
        more = queue.size * starting + queue.gain
        if reason := self._admission.user_limit(demand.user, more) or self._admission.class_limit(queue.account, more):
            return reason
        if not starting and (reason := self._reasons.of_bookings(queue, demand)):
            return reason
        room = f"The free room holds {starting} processes of {queue.size}"
        if reply.entitled > starting and any(holder.preemptable for holder in reply.holders):
            return Reason("needs_preemption", f"{room}. Any more would start only by evicting other work.")
        reason = self._reasons.of_queue(queue)
        return Reason(reason.code, f"{room}.") if starting else reason


def _holders(state: State, queue: Queue, demand: Demand) -> Steps[list[Holder]]:
    held: dict[tuple[str, str, bool], Resources] = {}
    for node in list(queue.scope.nodes()):
        yield 3 + 3 * len(node.source.allocations)
        if node.online and queue.could_use(node):
            for other, holding in state.holdings(node):
                if other is not demand:
                    spec = holding.demand.spec if isinstance(holding, Promise) else holding.work.spec
                    key = spec.user, spec.class_name, bool(other and other.preemptable)
                    held[key] = held.get(key, NOTHING) + size_of(holding)
    largest = heapq.nlargest(_LISTED, held, key=lambda key: demand.measure.share(held[key]))
    return [Holder(user, name, held[user, name, can].amounts(), can) for user, name, can in largest]


def _rejections(state: State, queue: Queue, until: float) -> Steps[list[Rejection]]:
    """Each node is counted under the first cause that rules it out."""
    nodes: Counter[str] = Counter()
    figures: dict[str, tuple[Amounts, Amounts]] = {}
    requested = queue.size.amounts()
    for node in list(state.nodes.values()):
        yield 10
        cause, offer = _objection(queue, node, until)
        if offer is not None:
            offered = offer.floored().amounts()
            name = next(name for name, amount in requested.items() if offered.get(name, 0) < amount)
            cause = f"{cause}:{name}"
            best = max(offered.get(name, 0), figures[cause][1][name] if cause in figures else 0)
            figures[cause] = {name: requested[name]}, {name: best}
        if cause:
            nodes[cause] += 1
    return [Rejection(cause, count, *figures.get(cause, (None, None))) for cause, count in nodes.most_common()]


def _objection(queue: Queue, node: NodeRoom, until: float) -> tuple[str | None, Resources | None]:
    """The cause, and the room on offer if that is what falls short."""
    if cause := queue.scope.objection(node) or (None if node.online else node.source.status):
        return cause, None
    if not node.spec.capacity.holds(queue.size):
        return "capacity", node.spec.capacity
    if not queue.could_use(node):
        return "reserve_overage", None
    if not node.free.holds(queue.size):
        return "free", node.free
    if not node.room_until(until).holds(queue.size_on(node)) and (node.vacant or not queue.whole_nodes):
        return "booked", None
    return "not_empty" if queue.whole_nodes and not node.vacant else None, None
