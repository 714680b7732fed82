"""Work that borrows a lower pool makes way for that pool's residents if its own pool has room for it."""

from collections.abc import Iterator

from rmbus.scheduler.preempt.margin import Claim
from rmbus.scheduler.state import ClassAccount, Demand, NodeRoom, Scope, State


def borrowers(state: State, resident: ClassAccount) -> Iterator[Demand]:
    """Work from the pools above the resident's that may have room at home."""
    for account in resident.borrowers:
        home = Scope([state.pools[account.rules.pool]], None)
        for user in account.donors.members if any(home.free_sizes()) else ():
            if fitting := [size for size in user.donor_sizes if home.best_fit(size)]:
                yield from (donor for donor in user.donors.members if donor.size in fitting)


def room_at_home(claim: Claim, donor: Demand, node: NodeRoom, processes: int) -> bool:
    """Whether the donor borrows the node from the taker, and this many of its processes could start again at home."""
    account = donor.user.account
    if claim.full or account not in claim.account.borrowers or node.pool.name == account.rules.pool:
        return False
    if donor.spec.ask.gang or donor.count > donor.target or donor.held != donor.size * donor.count:
        return False
    return (
        claim.admission.within_limits(donor, donor.size, donor.size)
        and donor.scope.home().count_fits(donor.size, processes) == processes
    )
