"""Finding the node where room for one process costs least."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from rmbus.cluster.model import Allocation
from rmbus.cluster.resources import Resources, total
from rmbus.scheduler.preempt.clearing import Clearing, Offer, choose_offers, suffices
from rmbus.scheduler.preempt.margin import Claim
from rmbus.scheduler.preempt.yielding import borrowers, room_at_home
from rmbus.scheduler.state import Demand, Holding, NodeRoom, Promise, Queue, State, size_of
from rmbus.scheduler.state.donors import rank_donors, rank_work

# When a node needs several victims, this many such nodes are compared.
_NODES_COMPARED = 8
_LARGE_GANG = 64  # It is placed in one cycle, so it has no time to compare.

Cost = tuple[int, float, int]


class VictimSearch:
    """Lives for one cycle."""

    def __init__(self, state: State, investments: Mapping[str, float], now: float) -> None:
        self._state = state
        self._investments = investments
        self._now = now
        self._dearest_first: dict[Demand, list[Allocation]] = {}
        self._most_room: dict[NodeRoom, Resources] = {}
        self.protected_until = math.inf  # When the first victim that was passed over reaches its minimum run time.

    def find(self, claim: Claim, suits: Callable[[NodeRoom], bool] | None = None) -> Clearing | None:
        """Look where the donors' processes are, cheapest first. Anyone on such a node may have to give too."""
        state, queue = self._state, claim.queue
        until = claim.taker.needs_room_until(self._now + state.longest_notice)
        clearings: list[Clearing] = []
        seen: set[NodeRoom] = set()
        for donor in self._donors(claim):
            for holding in self._cheapest_first(donor):
                state.effort += 1
                node = state.node_of(holding)
                if node in seen:
                    continue
                seen.add(node)
                usable = _may_clear(queue, node, until)
                if usable and (suits is None or suits(node)) and (clearing := self._clear(claim, node, donor, holding)):
                    if clearing.evictions <= 1 or queue.batch > _LARGE_GANG:
                        return clearing
                    clearings.append(clearing)
                    if len(clearings) == _NODES_COMPARED:
                        return min(clearings, key=lambda each: each.evictions)
        return min(clearings, key=lambda each: each.evictions, default=None)

    def find_apart(self, claim: Claim, used: set[str]) -> Iterator[Clearing]:
        """Clearings on nodes that are not in `used`, to which the caller adds. Each is found once the last is made.

        Each search would pass all the nodes that are used already. So a large gang tries the rest in one pass first.
        """
        state, queue = self._state, claim.queue
        until = claim.taker.needs_room_until(self._now + state.longest_notice)
        for node, (donor, holding) in self._leads(claim).items() if queue.batch > _LARGE_GANG else ():
            is_there = holding in donor.promises if isinstance(holding, Promise) else state.stays(holding)
            usable = is_there and node.source.name not in used and _may_clear(queue, node, until)
            if usable and (clearing := self._clear(claim, node, donor, holding)):
                yield clearing
        while clearing := self.find(claim, lambda node: node.source.name not in used):
            yield clearing

    def _leads(self, claim: Claim) -> dict[NodeRoom, tuple[Demand, Holding]]:
        """The first process that a search would meet on each node, for about twice as many as the gang needs."""
        leads: dict[NodeRoom, tuple[Demand, Holding]] = {}
        for donor in self._donors(claim):
            for holding in self._cheapest_first(donor):
                self._state.effort += 1
                leads.setdefault(self._state.node_of(holding), (donor, holding))
                if len(leads) == 2 * claim.queue.batch:
                    return leads
        return leads

    def forget_order(self) -> None:
        """Call this when victims have been spared."""
        self._dearest_first.clear()

    def _donors(self, claim: Claim) -> Iterator[Demand]:
        if claim.own_work_only:
            rank_work(self._state)
            yield from claim.siblings()
            return
        rank_donors(self._state)
        if not claim.full:
            yield from borrowers(self._state, claim.account)
        refusals = set()  # Work of another class is judged only by its class and by what it would lose.
        for donor in claim.donors():
            self._state.effort += 1
            kind = donor.user.account, donor.donor_size
            if kind not in refusals and claim.opponent(donor):
                yield donor
            elif donor.user.account is not claim.account and not donor.spec.ask.gang:
                refusals.add(kind)

    def _cheapest_first(self, donor: Demand) -> Iterator[Holding]:
        yield from reversed(donor.promises)
        if donor not in self._dearest_first:
            self._dearest_first[donor] = sorted(donor.work.allocations.values(), key=self._cost, reverse=True)
        allocations = self._dearest_first[donor]
        while allocations and not self._state.stays(allocations[-1]):
            allocations.pop()
        yield from filter(self._state.stays, reversed(allocations))

    def _cost(self, holding: Holding) -> Cost:
        if isinstance(holding, Promise):
            return 0, 0, 0
        invested = self._investments.get(holding.grant.id, self._now - holding.grant.time)
        # A taker that settles in a lower pool may only have to make way for its residents next.
        return 2 if holding.state == "running" else 1, invested, self._state.pools[holding.node.pool].depth

    def _clear(self, claim: Claim, node: NodeRoom, donor: Demand, cheapest: Holding) -> Clearing | None:
        alone = None if donor.spec.ask.gang else self._offer(claim, node, donor, cheapest, 0)
        if alone and suffices(claim, node, [alone]):
            return Clearing(node, [alone])
        if not self._room_without_preemptable(node).holds(claim.queue.size_on(node)):
            return None
        taken = choose_offers(claim, node, sorted(self._offers(claim, node), key=self._preference))
        return Clearing(node, taken) if taken else None

    def _room_without_preemptable(self, node: NodeRoom) -> Resources:
        if node not in self._most_room:
            fixed = (each for donor, each in self._state.holdings(node) if not (donor and donor.preemptable))
            granted = (each.grant.size for each in fixed if isinstance(each, Allocation))
            self._most_room[node] = node.spec.capacity - total(granted)
        return self._most_room[node]

    def _preference(self, offer: Offer) -> tuple[object, ...]:
        donor = offer.donor
        account, cost = donor.user.account, self._cost(offer.holdings[0])
        wealth = account.rules.priority, account.share, donor.user.share, donor.share
        return not offer.goes_home, isinstance(offer.holdings[0], Allocation), [-each for each in wealth], cost

    def _offers(self, claim: Claim, node: NodeRoom) -> Iterator[Offer]:
        gangs: set[Demand] = set()
        sent_home: Counter[Demand] = Counter()
        for donor, holding in self._state.holdings(node):
            if donor is None or not donor.preemptable or donor in gangs:
                continue
            if donor.spec.ask.gang:
                gangs.add(donor)
            # Only one borrower is sent home from a node, so that no room at home is counted twice.
            ahead = sent_home[donor] if donor in sent_home or not sent_home else None
            if offer := self._offer(claim, node, donor, holding, ahead):
                if offer.goes_home:
                    sent_home[donor] += 1
                yield offer

    def _offer(
        self, claim: Claim, node: NodeRoom, donor: Demand, holding: Holding, sent_home: int | None
    ) -> Offer | None:
        """What the donor could give. It may go home unless `sent_home`, the number that went before, is None."""
        goes_home = sent_home is not None and room_at_home(claim, donor, node, sent_home + 1)
        opponent = (donor, None) if goes_home else claim.opponent(donor)
        if opponent is None:
            return None
        if not donor.spec.ask.gang:
            size = size_of(holding)
            return None if self._is_kept(donor, holding) else Offer(donor, [holding], size, size, *opponent, goes_home)
        if any(self._is_kept(donor, each) for each in self._cheapest_first(donor)):
            return None
        members = list(self._cheapest_first(donor))
        self._state.effort += len(members)
        frees = total(size_of(each) for each in members if self._state.node_of(each) is node)
        return Offer(donor, members, frees, donor.held, *opponent, goes_home=False)

    def _is_kept(self, donor: Demand, holding: Holding) -> bool:
        if isinstance(holding, Promise):
            return False
        min_run_time = donor.user.account.rules.min_run_time
        if min_run_time and (until := holding.grant.time + min_run_time) > self._now:
            self.protected_until = min(self.protected_until, until)
            return True
        return holding.grant.whole_node  # From before its class had another policy.


def _may_clear(queue: Queue, node: NodeRoom, until: float) -> bool:
    return queue.scope.admits(node) and queue.could_use(node) and not node.is_booked_before(until)
