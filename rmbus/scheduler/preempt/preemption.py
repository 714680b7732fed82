"""Taking room from those who have more than their share."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice

from rmbus.cluster.resources import Resources
from rmbus.scheduler.admission import Admission
from rmbus.scheduler.placement import Placement
from rmbus.scheduler.preempt.clearing import Clearing, Offer
from rmbus.scheduler.preempt.margin import Claim
from rmbus.scheduler.preempt.pacing import Pacing
from rmbus.scheduler.preempt.revision import spare_needless_victims
from rmbus.scheduler.preempt.victims import VictimSearch
from rmbus.scheduler.state import Demand, NodeRoom, Promise, Queue, State

# A queue backs off if its failed search looked at this many holdings, or if the cycle's failed searches together did.
_LONG_SEARCH = 5000
_MAX_FRUITLESS_EFFORT = 20_000


class Preemption:
    """Lives for one cycle."""

    def __init__(
        self,
        state: State,
        admission: Admission,
        placement: Placement,
        pacing: Pacing,
        investments: Mapping[str, float],
        now: float,
    ) -> None:
        self._state, self._admission, self._placement = state, admission, placement
        self._pacing, self._now = pacing, now
        self.takings = 0
        self._search = VictimSearch(state, investments, now)
        self._undo: list[Callable[[], object]] = []
        self._donors: list[Demand] = []
        self._backoff_ends = math.inf
        self._fruitless_effort = 0
        # This leaves out failures that the next cycle would repeat: if they ended a cycle, none might get past them.
        self.effort = 0

    @property
    def retry_at(self) -> float:
        """When an attempt that was put off could succeed."""
        return min(self._backoff_ends, self._search.protected_until)

    def may_try(self, queue: Queue, taker: Demand, *, own_work_only: bool) -> bool:
        backoff = self._pacing.backoffs.get(_searcher(queue, taker, own_work_only))
        if backoff and (end := backoff.end(self._state.version)) > self._now:
            self._backoff_ends = min(self._backoff_ends, end)
            return False
        return self._pacing.allows(taker)

    def take(self, queue: Queue, taker: Demand, *, own_work_only: bool) -> bool:
        """Make room for the taker's next batch and promise it, or change nothing."""
        claim = Claim(self._admission, taker, queue, own_work_only=own_work_only)
        self._undo, self._donors, effort = [], [], self._state.effort
        is_apart = queue.scope.one_per_node and not queue.whole_nodes
        for node in islice(self._rooms_apart(claim) if is_apart else self._rooms(claim), queue.batch):
            if node is None:
                self._give_up(_searcher(queue, taker, own_work_only), self._state.effort - effort)
                return False
            self._promise(taker, node, queue.size_on(node))
        self._pacing.note_exchange(taker, self._donors)
        self._state.note_decision()
        self.takings += 1
        self.effort += self._state.effort - effort
        return True

    def spare_needless_victims(self) -> bool:
        """Returns whether any were spared."""
        if spared := spare_needless_victims(self._state, self._admission):
            self._search.forget_order()
            self._state.note_decision()
        return spared

    def _give_up(self, searcher: Queue | Demand, effort: int) -> None:
        if self._undo:
            for undo in reversed(self._undo):
                undo()
            self._search.forget_order()
        self._fruitless_effort += effort
        if effort > _LONG_SEARCH or (effort and self._fruitless_effort > _MAX_FRUITLESS_EFFORT):
            self._pacing.back_off(searcher, effort, self._state.version, self._search.protected_until, self._now)
            self.effort += effort

    def _rooms(self, claim: Claim) -> Iterator[NodeRoom | None]:
        while True:
            yield self._make_room(claim)

    def _rooms_apart(self, claim: Claim) -> Iterator[NodeRoom | None]:
        """For a gang with one process on each node."""
        queue, taker = claim.queue, claim.taker
        used = taker.nodes_in_use()
        clearings = self._search.find_apart(claim, used)
        free = self._placement.unused_nodes(queue, taker, self._now)
        while True:
            may_grow = not claim.full or self._admission.within_limits(taker, queue.size)
            node = next(free, None) if may_grow else None
            if clearing := None if node else next(clearings, None):
                self._clear(clearing, claim)
                node = clearing.node
            if node:
                used.add(node.source.name)
            yield node
            # A gang that gives way frees other nodes too. And nodes that a limit kept it from may since have been used.
            if clearing and (claim.full or any(len(offer.holdings) > 1 for offer in clearing.offers)):
                free = self._placement.unused_nodes(queue, taker, self._now)

    def _make_room(self, claim: Claim) -> NodeRoom | None:
        state, search, queue, taker = self._state, self._search, claim.queue, claim.taker
        may_grow = not claim.full or self._admission.within_limits(taker, queue.size)
        if may_grow and (node := self._placement.best_node(queue, taker, self._now)):
            return node
        clearing = None
        if taker.spec.service:
            clearing = search.find(claim, lambda node: not state.instances_on(node, taker))
        if clearing := clearing or search.find(claim):
            self._clear(clearing, claim)
            return clearing.node
        return None

    def _promise(self, demand: Demand, node: NodeRoom, size: Resources) -> None:
        self._undo.append(partial(self._state.revoke, self._state.promise(demand, node, size)))

    def _clear(self, clearing: Clearing, claim: Claim) -> None:
        state = self._state
        for offer in clearing.offers:
            for holding in offer.holdings:
                if isinstance(holding, Promise):
                    state.revoke(holding)
                    self._undo.append(partial(state.restore, holding))
                else:
                    state.evict(holding, _cause(offer, claim, clearing))
                    self._undo.append(partial(state.spare, holding))
            donor = offer.donor
            self._donors.append(donor)
            if offer.goes_home and (home := donor.scope.home().best_fit(donor.size)):
                self._promise(donor, home, donor.size)


def _searcher(queue: Queue, taker: Demand, own_work_only: bool) -> Queue | Demand:
    """Whom a failed search tells about. Work in one queue has different siblings, and its users different limits."""
    return taker if own_work_only or queue.whole_nodes else queue


def _cause(offer: Offer, claim: Claim, clearing: Clearing) -> str:
    if offer.goes_home:
        return "yielded"
    if offer.donor.user.account.rules.priority > claim.account.rules.priority:
        return "priority"
    return "defragmentation" if len(clearing.offers) > 1 else "fair_share"
