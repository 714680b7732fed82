"""Which of the processes on one node make way for a new one."""

from dataclasses import dataclass

from rmbus.cluster.model import Allocation
from rmbus.cluster.resources import NOTHING, Resources, total
from rmbus.scheduler.preempt.margin import Claim, Threshold
from rmbus.scheduler.state import Account, Demand, Holding, NodeRoom


@dataclass(slots=True, eq=False)
class Offer:
    """Holdings that go together: one process, or all of a gang."""

    donor: Demand
    holdings: list[Holding]
    frees: Resources  # On the node in question.
    loss: Resources  # On all nodes.
    opponent: Account
    threshold: Threshold | None
    goes_home: bool


class Clearing:
    __slots__ = ("evictions", "node", "offers")

    def __init__(self, node: NodeRoom, offers: list[Offer]) -> None:
        self.node = node
        self.offers = offers
        self.evictions = sum([isinstance(holding, Allocation) for offer in offers for holding in offer.holdings])


def choose_offers(claim: Claim, node: NodeRoom, offers: list[Offer]) -> list[Offer]:
    """The first offers that make room, less any that turn out not to be needed. Empty if there is no way."""
    if not (node.free + total(offer.frees for offer in offers)).holds(claim.queue.size_on(node)):
        return []
    # A donor that can spare only so much may have to spare it in one piece.
    for order in (offers, sorted(offers, key=lambda offer: offer.frees, reverse=True)):
        if taken := _take_enough(claim, node, order):
            for offer in taken[-2::-1]:
                rest = [other for other in taken if other is not offer]
                if suffices(claim, node, rest):
                    taken = rest
            return taken
    return []


def suffices(claim: Claim, node: NodeRoom, taken: list[Offer]) -> bool:
    """Whether the offers make room for a process, both on the node and under the taker's limits."""
    need = claim.queue.size_on(node)
    room = node.free
    for offer in taken:
        room += offer.frees
    if not room.holds(need):
        return False
    if not (claim.full or claim.queue.whole_nodes):
        return True
    in_class = [offer for offer in taken if offer.donor.user.account is claim.account]
    class_loss = total(offer.loss for offer in in_class)
    user_loss = total(offer.loss for offer in in_class if offer.donor.user is claim.taker.user)
    within_cap = claim.admission.within_class_cap(claim.account, need, class_loss)
    return within_cap and not claim.admission.user_limit(claim.taker.user, need, user_loss)


def _take_enough(claim: Claim, node: NodeRoom, offers: list[Offer]) -> list[Offer]:
    taken: list[Offer] = []
    losses: dict[Account, tuple[Resources, int]] = {}
    lacking = (claim.queue.size_on(node) - node.free).floored()
    for offer in offers:
        still_lacking = (lacking - offer.frees).floored()
        if still_lacking == lacking and not claim.full:
            continue
        loss, processes = losses.get(offer.opponent, (NOTHING, 0))
        loss, processes = loss + offer.loss, processes + len(offer.holdings)
        if offer.threshold is None or offer.threshold.cleared_by(offer.opponent, loss, processes):
            losses[offer.opponent], lacking = (loss, processes), still_lacking
            taken.append(offer)
            if suffices(claim, node, taken):
                return taken
    return []
