"""Who is next for free room. Who may take room from whom is another matter, which `preempt` settles by held share."""

from collections.abc import Callable, Iterable, Iterator
from heapq import heapify, heappop, heappush, heapreplace

from rmbus.scheduler.state import ClassAccount, Demand, Key, Queue, State, UserAccount


class ByShare:
    """The user who holds least, and then their work of the best priority that holds least, and then the oldest."""

    def among_own(self, demand: Demand) -> Key:
        return demand.standing, demand.share, demand.age

    def among_users(self, user: UserAccount, first: Key) -> Key:
        return user.share, *first


def turn_of(state: State, demand: Demand) -> tuple[object, ...]:
    """The demand's place among all waiting work."""
    account = demand.user.account
    order = state.waiting[account].order
    return account.rules.priority, account.share, order.among_users(demand.user, order.among_own(demand))


class Turns:
    """One pass over some queues of one tier. The class that holds least is next, and within it the least key.

    `take` gives the same queue again for as long as it is next, until `drop` leaves it out of the pass. The queues are
    drawn from their ranking one at a time, so a pass that ends early costs nothing for the rest.
    """

    def __init__(
        self, state: State, tier: list[ClassAccount], only: Callable[[ClassAccount], Iterable[Queue] | None]
    ) -> None:
        self._state = state
        self._rest: dict[ClassAccount, Iterator[tuple[Key, Queue]]] = {}
        self._drawn: dict[ClassAccount, list[tuple[Key, int, Queue]]] = {}
        for account in tier:
            waiting, queues = state.waiting[account], only(account)
            keyed = ((key, queue) for queue in queues or () if (key := waiting.first_key(queue)))
            self._rest[account] = waiting.ranked() if queues is None else iter(sorted(keyed, key=lambda each: each[0]))
            self._drawn[account] = []
            self._draw(account)
        self._classes = [self._entry(account) for account in tier if self._drawn[account]]
        heapify(self._classes)

    def take(self) -> tuple[Queue, Demand] | None:
        checked = None
        while self._classes:
            account = self._classes[0][-1]
            waiting, drawn = self._state.waiting[account], self._drawn[account]
            listed, _, queue = drawn[0]
            if queue is not checked and (key := waiting.first_key(queue)) != listed:
                waiting.note_stale(checked := queue)
                heapreplace(drawn, (key, id(queue), queue)) if key else heappop(drawn)
                self._advance(account)
            elif self._classes[0][0] != account.share:
                heapreplace(self._classes, self._entry(account))
            else:
                return queue, waiting.first(queue)
        return None

    def drop(self, queue: Queue) -> None:
        heappop(self._drawn[queue.account])
        self._advance(queue.account)

    def _advance(self, account: ClassAccount) -> None:
        self._draw(account)
        heapreplace(self._classes, self._entry(account)) if self._drawn[account] else heappop(self._classes)

    def _draw(self, account: ClassAccount) -> None:
        if following := next(self._rest[account], None):
            heappush(self._drawn[account], (following[0], id(following[1]), following[1]))

    def _entry(self, account: ClassAccount) -> tuple[int, float, int, ClassAccount]:
        return account.share, self._drawn[account][0][0][-1], account.age, account
