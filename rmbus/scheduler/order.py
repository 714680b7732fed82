"""Who is next for free room. Who may take room from whom is another matter, which `preempt` settles by held share."""

from collections.abc import Callable, Iterable, Iterator
from heapq import heapify, heappop, heappush, heapreplace
from operator import itemgetter

from rmbus.scheduler.state import ClassAccount, Demand, Key, Queue, State, UserAccount, WaitingList
from rmbus.scheduler.state.model import LONGEST_LENGTH

LEAST_USAGE = 0.001  # Added to everyone's, so that length counts among users who have none.


class ByShare:
    """The user who holds least, and then their work of the best priority that holds least, and then the oldest."""

    def among_own(self, demand: Demand) -> Key:
        return demand.standing, demand.share, demand.age

    def among_users(self, user: UserAccount, first: Key) -> Key:
        return user.share, *first


class ByUsage:
    """The least product of the user's usage and the job's length, so light users and short jobs go first."""

    def among_own(self, demand: Demand) -> Key:
        return demand.standing, demand.length, demand.share, demand.age

    def among_users(self, user: UserAccount, first: Key) -> Key:
        standing, length, share, age = first
        # However short it is, a job does not pass its own user's work of a better priority.
        if (best := user.by_priority.keys) and best[0][0] < standing:
            length = max(length, -best[0][1])
        return (user.usage + LEAST_USAGE) * length, user.share, standing, share, age


def backfill_key(demand: Demand) -> Key:
    """Here a very short job gets all of its advantage, and a long wait gives none."""
    user, length = demand.user, min(demand.duration, LONGEST_LENGTH)
    return user.account.share, (user.usage + LEAST_USAGE) * length, user.share, demand.standing, demand.age


def turn_of(state: State, demand: Demand) -> tuple[object, ...]:
    """The demand's place among all waiting work."""
    user, waiting = demand.user, state.list_of(demand)
    key = waiting.order.among_users(user, waiting.order.among_own(demand))
    return user.account.rules.priority, user.account.share, demand.by_usage, key


class Turns:
    """One pass over some queues of one tier. The class that holds least is next, and within it the least key.

    Where a class has preemptable work and other work, the first of each are compared, and the user who holds less goes.

    `take` gives the same queue again for as long as it is next, until `drop` leaves it out of the pass. The queues are
    drawn from their ranking one at a time, so a pass that ends early costs nothing for the rest.
    """

    def __init__(
        self, state: State, tier: list[ClassAccount], only: Callable[[WaitingList], Iterable[Queue] | None]
    ) -> None:
        self._rest: dict[WaitingList, Iterator[tuple[Key, Queue]]] = {}
        self._drawn: dict[WaitingList, list[tuple[Key, int, Queue]]] = {}
        for waiting in state.lists(tier):
            if waiting.queues:
                queues = only(waiting)
                keyed = ((key, queue) for queue in queues or () if (key := waiting.first_key(queue)))
                self._rest[waiting] = waiting.ranked() if queues is None else iter(sorted(keyed, key=itemgetter(0)))
                self._drawn[waiting] = []
                self._draw(waiting)
        accounts = [waiting.account for waiting, drawn in self._drawn.items() if drawn]
        self._mixed = {account for account in accounts if accounts.count(account) > 1}
        self._lists = [self._entry(waiting) for waiting, drawn in self._drawn.items() if drawn]
        heapify(self._lists)

    def take(self) -> tuple[Queue, Demand] | None:
        checked = None
        while self._lists:
            waiting = self._lists[0][-1]
            drawn = self._drawn[waiting]
            listed, _, queue = drawn[0]
            if queue is not checked and (key := waiting.first_key(queue)) != listed:
                waiting.note_stale(checked := queue)
                heapreplace(drawn, (key, id(queue), queue)) if key else heappop(drawn)
                self._advance(waiting)
            elif self._lists[0][0] != waiting.account.share:
                heapreplace(self._lists, self._entry(waiting))
            else:
                return queue, waiting.first(queue)
        return None

    def drop(self) -> None:
        waiting = self._lists[0][-1]
        heappop(self._drawn[waiting])
        self._advance(waiting)

    def _advance(self, waiting: WaitingList) -> None:
        self._draw(waiting)
        heapreplace(self._lists, self._entry(waiting)) if self._drawn[waiting] else heappop(self._lists)

    def _draw(self, waiting: WaitingList) -> None:
        if following := next(self._rest[waiting], None):
            heappush(self._drawn[waiting], (following[0], id(following[1]), following[1]))

    def _entry(self, waiting: WaitingList) -> tuple[int, int, float, WaitingList]:
        key, _, queue = self._drawn[waiting][0]
        users = queue.users.members if waiting.account in self._mixed else ()
        return waiting.account.share, users[0].share if users else 0, key[-1], waiting
