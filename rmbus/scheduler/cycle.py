"""One cycle's decisions."""

import math
from collections.abc import Iterable
from operator import attrgetter

from rmbus.scheduler.admission import Admission
from rmbus.scheduler.filling import Filling
from rmbus.scheduler.order import Turns
from rmbus.scheduler.preempt.margin import has_richer_sibling
from rmbus.scheduler.preempt.preemption import Preemption
from rmbus.scheduler.preempt.revision import hasten_promises
from rmbus.scheduler.state import ClassAccount, Demand, Queue, State, UserAccount, WaitingList
from rmbus.scheduler.state.donors import rank_work
from rmbus.scheduler.timeline.recall import recall_loans, revoke_overtaken_promises

_PREEMPTION_COST = 4
_MAX_STUCK_USERS = 16

Tier = list[ClassAccount]


class Cycle:
    def __init__(self, state: State, admission: Admission, filling: Filling, preemption: Preemption) -> None:
        self.wake_at = math.inf
        self._state, self._admission, self._filling, self._preemption = state, admission, filling, preemption
        self._holds, self._plans, self._budget = filling.holds, filling.plans, filling.budget
        self._stuck: dict[UserAccount, None] = {}

    def run(self) -> bool:
        """Returns whether all that could be decided has been."""
        state, filling = self._state, self._filling
        # 1. Lift the holds and reopen the plans, so that work ahead of their owners can use that room.
        self._holds.lift_all()
        self._plans.open_cycle()
        # 2. Look again at the promises that wait for victims, as other room may have come free meanwhile.
        revoke_overtaken_promises(state)
        if state.stale.nodes:
            hasten_promises(state, self._holds.lifted_nodes())
        while self._budget:
            filling.start_round()
            # 3 to 5. Settle each priority, best first.
            has_taken = [self._settle(tier) for tier in state.tiers]
            # 6. Spare the victims that turn out not to be needed.
            # Go round again if that frees anything, or if a later tier's victims may leave room for an earlier one.
            if not self._preemption.spare_needless_victims() and not any(has_taken[1:]):
                break
        # 7. Evict the work that has borrowed room whose time is near.
        self.wake_at = min(recall_loans(state), self._plans.review_at, filling.hold_due_at, self._preemption.retry_at)
        # No node lets these users even out their own work now. Try them again in the next cycle.
        state.stale.uneven.update(dict.fromkeys(list(self._stuck)[:_MAX_STUCK_USERS]))
        state.stale.nodes.update(filling.gained_late if self._budget else filling.gained)
        return bool(self._budget)

    def _settle(self, tier: Tier) -> bool:
        """Returns whether any room was taken from anyone."""
        has_taken = False
        while self._budget:
            self._filling.fill(tier, self._take_in_turn)  # 3. Free room goes to whoever is next, or can pass them.
            # 4. Those who are still short take from those who hold too much, and 5. each user's own work evens out.
            if not (self._preempt(tier) or self._even_out_users(tier)):
                break
            has_taken = True
        return has_taken

    def _preempt(self, tier: Tier) -> bool:
        """Returns whether any room was taken."""

        def takers(waiting: WaitingList) -> Iterable[Queue] | None:
            account = waiting.account
            has_donors = any(each.preemptable_count for each in (account, *account.rivals, *account.borrowers))
            return None if has_donors else waiting.of_whole_nodes

        turns, takings = Turns(self._state, tier, takers), self._preemption.takings
        while self._budget and (turn := turns.take()):
            queue, demand = turn
            if demand.by_usage:  # Usage gives no right to evict anyone. That goes by what each holds now.
                demand = queue.waiting[min(queue.users.members, key=attrgetter("share"))].members[0]
            if not (self._admission.park_if_at_limit(queue, demand.user) or self._take_in_turn(queue, demand)):
                turns.drop()
        return self._preemption.takings > takings

    def _take_in_turn(self, queue: Queue, demand: Demand) -> bool:
        if self._take(queue, demand, own_work_only=False):
            return True
        return self._admission.park_if_nodes_too_large(queue, demand.user)

    def _take(self, queue: Queue, demand: Demand, *, own_work_only: bool) -> bool:
        preemption = self._preemption
        if self._admission.obstacle(queue) or not preemption.may_try(queue, demand, own_work_only=own_work_only):
            return False
        had_hold, effort = self._holds.lift(demand), preemption.effort
        with self._plans.lifted_for(demand):
            taken = preemption.take(queue, demand, own_work_only=own_work_only)
        self._budget.spend(taken * _PREEMPTION_COST * queue.batch, preemption.effort - effort)
        if taken:
            self._plans.note_start(demand)
        elif had_hold:
            self._holds.consider(queue, demand, self._state.now)
        return taken

    def _even_out_users(self, tier: Tier) -> bool:
        """Only a queue's first demand is offered other users' room, but any may take from its own user's work."""
        uneven, takings = self._state.stale.uneven, self._preemption.takings
        for user in [each for each in uneven if each.account in tier]:
            while self._budget and self._even_out(user):
                pass
            if self._budget:
                del uneven[user]
        return self._preemption.takings > takings

    def _even_out(self, user: UserAccount) -> bool:
        """Move room to the user's poorest work that can take some. Returns whether any could."""
        self._stuck.pop(user, None)
        if len(user.demands) < 2 or not user.account.preemptable_count:
            return False
        rank_work(self._state)
        for queue in sorted(user.queues if user.donors.keys else (), key=lambda each: each.waiting[user].keys[0]):
            demand = queue.waiting[user].members[0]
            if has_richer_sibling(demand, queue.gain):
                if self._take(queue, demand, own_work_only=True):
                    return True
                self._stuck[user] = None
        return False
