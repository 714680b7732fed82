"""One cycle's decisions."""

import math
from collections.abc import Iterable

from rmbus.scheduler.admission import Admission
from rmbus.scheduler.holds import Holds
from rmbus.scheduler.order import Turns
from rmbus.scheduler.placement import Placement
from rmbus.scheduler.preempt.margin import has_richer_sibling
from rmbus.scheduler.preempt.preemption import Preemption
from rmbus.scheduler.preempt.revision import hasten_promises
from rmbus.scheduler.state import ClassAccount, Demand, NodeRoom, Queue, State, UserAccount
from rmbus.scheduler.state.donors import rank_work

# A cycle stops after about this many placements, so that the head never goes long without answering.
_SLICE = 2500
_PREEMPTION_COST = 4
_LOOKS_IN_A_PLACEMENT = 8
_MAX_STUCK_USERS = 16
_QUEUES_ALWAYS_VISITED = 32  # The first in each tier. They may be owed a hold, even if no room has come free.
_FEW_NODES = 8  # If more have gained room, searching the index of free room costs less than looking at each.

Tier = list[ClassAccount]


class Cycle:
    def __init__(
        self, state: State, admission: Admission, placement: Placement, holds: Holds, preemption: Preemption, now: float
    ) -> None:
        self.hold_due_at = math.inf
        self._state, self._admission, self._placement = state, admission, placement
        self._holds, self._preemption, self._now = holds, preemption, now
        self._budget = _SLICE
        self._gained: dict[NodeRoom, None] = {}
        self._stuck: dict[UserAccount, None] = {}

    def run(self) -> bool:
        """Returns whether all that could be decided has been."""
        state = self._state
        # 1. Lift the holds, so that work ahead of their owners can use that room. Step 3 sets them again.
        self._holds.lift_all()
        # 2. Move promises that wait for victims into room that has come free meanwhile.
        if state.stale.nodes:
            hasten_promises(state, self._holds.lifted_nodes())
        while self._budget > 0:
            self._gained, state.stale.nodes = self._gained | state.stale.nodes, {}
            # 3 to 5. Settle each priority, best first.
            has_taken = [self._settle(tier) for tier in state.tiers]
            # 6. Spare the victims that turn out not to be needed.
            # Go round again if that frees anything, or if a later tier's victims may leave room for an earlier one.
            if not self._preemption.spare_needless_victims() and not any(has_taken[1:]):
                break
        # No node lets these users even out their own work now. Try them again in the next cycle.
        state.stale.uneven.update(dict.fromkeys(list(self._stuck)[:_MAX_STUCK_USERS]))
        if self._budget <= 0:
            state.stale.nodes.update(self._gained)
        return self._budget > 0

    def _settle(self, tier: Tier) -> bool:
        """Returns whether any room was taken from anyone."""
        has_taken = False
        while self._budget > 0:
            self._fill_free_room(tier)  # 3. Free room goes to whoever is next.
            # 4. Those who are still short take from those who hold too much, and 5. each user's own work evens out.
            if not (self._preempt(tier) or self._even_out_users(tier)):
                break
            has_taken = True
        return has_taken

    def _fill_free_room(self, tier: Tier) -> None:
        """Go through the queues while the nodes that have gained room could hold any, and then only the untried."""
        state = self._state
        state.move_up_poorer_users()
        self._gained |= state.stale.nodes
        self._admission.review_limits(tier if self._gained else [])
        with_room, visited = list(self._gained), set[Queue]()
        smallest = [state.waiting[account].smallest for account in tier if state.waiting[account].queues]
        turns = Turns(state, tier, lambda _: None)
        while len(visited) < _QUEUES_ALWAYS_VISITED or with_room:
            if not (queue := self._fill_until_one_fails(turns)):
                return
            visited.add(queue)
            while with_room and not any(map(with_room[-1].free.holds, smallest)):
                with_room.pop()
        turns = Turns(state, tier, lambda account: state.waiting[account].untried.keys() - visited)
        while self._fill_until_one_fails(turns):
            pass

    def _fill_until_one_fails(self, turns: Turns) -> Queue | None:
        while self._budget > 0 and (turn := turns.take()):
            if not self._fill(*turn):
                turns.drop(turn[0])
                return turn[0]
        return None

    def _fill(self, queue: Queue, demand: Demand) -> bool:
        """Returns whether the queue has a new first demand, or the same one has grown."""
        state, waiting = self._state, self._state.waiting[queue.account]
        if self._admission.park_if_at_limit(queue, demand.user):
            waiting.note_try(queue, fits_nowhere=False)
            return True
        if not self._admission.within_class_cap(queue.account, queue.gain) or demand in state.holds:
            waiting.note_try(queue, fits_nowhere=False)
            return False
        if (
            queue in waiting.untried
            or len(self._gained) > _FEW_NODES
            or any(n.free.holds(queue.size) for n in self._gained)
        ):
            effort = state.effort
            if self._placement.place(queue, demand):
                self._budget -= queue.batch + (state.effort - effort) // _LOOKS_IN_A_PLACEMENT
                return True
            if queue.whole_nodes and queue.count_fits(queue.batch) == queue.batch:
                waiting.note_try(queue, fits_nowhere=False)
                return self._take_in_turn(queue, demand)  # There are empty nodes, but a limit rules them out.
            waiting.note_try(queue, fits_nowhere=True)
        if not self._admission.obstacle(queue):
            self.hold_due_at = min(self.hold_due_at, self._holds.consider(queue, demand, self._now))
        return False

    def _preempt(self, tier: Tier) -> bool:
        """Returns whether any room was taken."""

        def takers(account: ClassAccount) -> Iterable[Queue] | None:
            has_donors = any(each.preemptable_count for each in (account, *account.rivals, *account.borrowers))
            return None if has_donors else self._state.waiting[account].of_whole_nodes

        turns, takings = Turns(self._state, tier, takers), self._preemption.takings
        while self._budget > 0 and (turn := turns.take()):
            if not (self._admission.park_if_at_limit(turn[0], turn[1].user) or self._take_in_turn(*turn)):
                turns.drop(turn[0])
        return self._preemption.takings > takings

    def _take_in_turn(self, queue: Queue, demand: Demand) -> bool:
        return self._take(queue, demand, own_work_only=False) or self._admission.park_if_nodes_too_large(
            queue, demand.user
        )

    def _take(self, queue: Queue, demand: Demand, *, own_work_only: bool) -> bool:
        preemption = self._preemption
        if self._admission.obstacle(queue) or not preemption.may_try(queue, demand, own_work_only=own_work_only):
            return False
        had_hold, effort = self._holds.lift(demand), preemption.effort
        taken = preemption.take(queue, demand, own_work_only=own_work_only)
        self._budget -= (preemption.effort - effort) // _LOOKS_IN_A_PLACEMENT + taken * _PREEMPTION_COST * queue.batch
        if had_hold and not taken:
            self._holds.consider(queue, demand, self._now)
        return taken

    def _even_out_users(self, tier: Tier) -> bool:
        """Only a queue's first demand is offered other users' room, but any may take from its own user's work."""
        uneven, takings = self._state.stale.uneven, self._preemption.takings
        for user in [each for each in uneven if each.account in tier]:
            while self._budget > 0 and self._even_out(user):
                pass
            if self._budget > 0:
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
