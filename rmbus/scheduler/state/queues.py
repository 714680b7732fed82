"""The queues of one class that share an order, kept in the order of their first demands.

Keys are brought up to date lazily. A user who has come to hold more keeps their old, smaller key until they reach the
front, where `first_key` finds it out. Only a user who holds less has to be moved in each of their queues at once.
"""

import math
from collections.abc import Iterator
from functools import reduce

from rmbus.cluster.resources import NOTHING, Resources
from rmbus.messages.events import Reason
from rmbus.scheduler.state.model import ClassAccount, Demand, Order, Queue, UserAccount
from rmbus.scheduler.state.ranking import Key, Ranking


class WaitingList:
    def __init__(self, account: ClassAccount, order: Order) -> None:
        self.account, self.order = account, order
        self.queues: dict[tuple[object, ...], Queue] = {}
        self.untried: dict[Queue, None] = {}  # The others fit nowhere, but perhaps on nodes that have gained room.
        self.of_whole_nodes: dict[Queue, None] = {}
        self.smallest = NOTHING  # No queue asks for less of anything than this.
        self._ranking: Ranking[Queue] = Ranking()
        self._unranked: dict[Queue, None] = {}
        self._emptied: dict[Queue, None] = {}
        self._removals = 0

    def join(self, demand: Demand, batch: int) -> Queue:
        key, user = (demand.size, demand.scope, batch, demand.whole_nodes, demand.preemptable), demand.user
        if (queue := self.queues.get(key)) is None:
            self.smallest = demand.size.within(self.smallest) if self.queues else demand.size
            queue = self.queues[key] = Queue.like(demand, batch)
            if queue.whole_nodes:
                self.of_whole_nodes[queue] = None
        if not queue.users.keys:
            self.untried[queue] = None
        if user not in queue.waiting:
            queue.waiting[user], user.queues[queue] = Ranking(), None
        if demand.duration < math.inf:
            queue.shortest_first.put(demand, (demand.duration, demand.age))
        self.move(queue, demand)
        self.rerank(queue, user)
        return queue

    def move(self, queue: Queue, demand: Demand) -> None:
        queue.waiting[demand.user].put(demand, self.order.among_own(demand))

    def leave(self, queue: Queue, demand: Demand) -> None:
        user = demand.user
        queue.waiting[user].discard(demand)
        queue.shortest_first.discard(demand)
        if not queue.waiting[user].members:
            del queue.waiting[user], user.queues[queue]
            queue.users.discard(user)
            queue.parked.pop(user, None)
            self._emptied[queue] = None
        self._unranked[queue] = None

    def rerank(self, queue: Queue, user: UserAccount) -> None:
        if user not in queue.parked:
            queue.users.put(user, self.order.among_users(user, queue.waiting[user].keys[0]))
            self._unranked[queue] = None

    def set_limit(self, queue: Queue, user: UserAccount, limit: Reason | None) -> None:
        """With a limit the user is parked, which means passed over in this queue."""
        if limit:
            queue.parked[user], self._unranked[queue] = limit, None
            queue.users.discard(user)
        elif queue.parked.pop(user, None):
            self.untried[queue] = None
            self.rerank(queue, user)

    def note_try(self, queue: Queue, *, fits_nowhere: bool) -> None:
        if fits_nowhere:
            self.untried.pop(queue, None)
        else:
            self.untried[queue] = None

    def first_key(self, queue: Queue) -> Key | None:
        """The key of the queue's first demand, or None if nobody in it may be served."""
        users = queue.users
        while users.keys:
            user = users.members[0]
            key = self.order.among_users(user, queue.waiting[user].keys[0])
            if key == users.keys[0]:
                return key
            users.put(user, key)
            if users.members[0] is user:
                return key
        return None

    def first(self, queue: Queue) -> Demand:
        """Valid after `first_key`."""
        return queue.waiting[queue.users.members[0]].members[0]

    def ranked(self) -> Iterator[tuple[Key, Queue]]:
        """The queues in order. A key may be smaller than `first_key` would now give, but is never larger."""
        for queue in self._unranked:
            self._ranking.discard(queue)
        for queue in self._unranked:
            if key := self.first_key(queue):
                self._ranking.put(queue, (*key, id(queue)))
        self._unranked.clear()
        return ((key[:-1], queue) for key, queue in self._ranking)

    def note_stale(self, queue: Queue) -> None:
        self._unranked[queue] = None

    def prune(self) -> None:
        """Drop empty queues. Within a cycle they are kept, as a demand may leave and come back."""
        for queue in self._emptied:
            if not queue.waiting:
                del self.queues[queue.size, queue.scope, queue.batch, queue.whole_nodes, queue.preemptable]
                self.untried.pop(queue, None)
                self.of_whole_nodes.pop(queue, None)
                self._removals += 1
        self._emptied.clear()
        if self._removals > len(self.queues) > 0:
            self._removals, self.smallest = 0, reduce(Resources.within, (each.size for each in self.queues.values()))
