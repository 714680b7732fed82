"""Keeps those who could give up a process in order, so that finding none costs one comparison.

Donors are ranked by the share that they would keep, richest first.
"""

from rmbus.scheduler.state.model import Demand
from rmbus.scheduler.state.state import State


def rank_work(state: State) -> None:
    """Catch up with the demands that have changed. Filling free room needs no donors, so it doesn't pay for this."""
    for demand in state.stale.donors:
        size = (demand.held if demand.spec.ask.gang else demand.size) if demand.preemptable and demand.count else None
        user = demand.user
        if size is not demand.donor_size:
            unlist_donor(demand)
            if size:
                demand.donor_size = size
                user.donor_sizes[size] = user.donor_sizes.get(size, 0) + 1
        if size:
            user.donors.put(demand, (-demand.share_of(demand.held - size), -demand.age))
    state.stale.donors.clear()


def rank_donors(state: State) -> None:
    """The same for users too."""
    rank_work(state)
    for user in state.stale.donor_users:
        if user.donor_sizes:
            kept = max(user.share_of(user.held - size) for size in user.donor_sizes)
            user.account.donors.put(user, (-kept, -user.age))
        else:
            user.account.donors.discard(user)
    state.stale.donor_users.clear()


def unlist_donor(demand: Demand) -> None:
    user, size = demand.user, demand.donor_size
    if size is not None:
        demand.donor_size = None
        user.donors.discard(demand)
        user.donor_sizes[size] -= 1
        if not user.donor_sizes[size]:
            del user.donor_sizes[size]
