"""Which waiting work is tried in the room that is idle for a booking, or that the first in line can't use."""

import heapq
import math
from collections.abc import Callable, Iterable
from itertools import islice, takewhile

from rmbus.scheduler.order import backfill_key
from rmbus.scheduler.state import Demand, Key, Queue, State

_COMPARED = 64  # Of each queue, the shortest jobs, and the first jobs of as many users.


def backfill(state: State, queues: Iterable[Queue], start: Callable[[Queue, Demand], bool]) -> None:
    """`start` returns whether the queue is worth another look."""
    candidates = [best for queue in queues if (best := _best_of(state, queue))]
    heapq.heapify(candidates)
    while candidates:
        key, queue, demand = heapq.heappop(candidates)
        best = _best_of(state, queue)
        if best and best[0] == key:
            best = _best_of(state, queue) if start(queue, demand) else None
        if best:
            heapq.heappush(candidates, best)


def _best_of(state: State, queue: Queue) -> tuple[Key, Queue, Demand] | None:
    if not (queue.users.keys and queue.scope.might_hold(queue.gain)) or (latest := _latest_end(state, queue)) is None:
        return None
    short_enough = takewhile(lambda each: state.now + each.duration <= latest, queue.shortest_first.members)
    demands = list(islice((each for each in short_enough if each.user not in queue.parked), _COMPARED))
    if latest == math.inf:
        demands += [queue.waiting[user].members[0] for user in queue.users.members[:_COMPARED]]
    best = min(demands, key=backfill_key, default=None)
    return (backfill_key(best), queue, best) if best else None


def _latest_end(state: State, queue: Queue) -> float | None:
    """Until when a batch could keep room that it took now. None if even the queue's shortest work can't start."""
    shortest = state.now + queue.shortest_first.keys[0][0] if queue.shortest_first.keys else math.inf
    starts = {start for pool in queue.scope.pools for start in pool.gaps if start >= shortest}
    latest = None
    for until in (*sorted(starts), math.inf):
        if not queue.fits(until):
            break
        latest = until
    return latest
