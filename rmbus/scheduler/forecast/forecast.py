"""When each piece of waiting work would start, if nothing else arrived and all work ran to its limit.

In turn, each takes the earliest room that the work before it has left, on particular nodes and under its caps. That is
costly, so far down a long line `sums` takes over. The state may change between two steps.
"""

import math
from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from rmbus.cluster.resources import NOTHING, Resources
from rmbus.messages.events import Basis
from rmbus.scheduler.admission import Admission, Limit
from rmbus.scheduler.forecast.estimate import Outlook, Start
from rmbus.scheduler.forecast.line import Line, Waiter
from rmbus.scheduler.forecast.room import End, Profile, Search, Steps
from rmbus.scheduler.forecast.sums import Sums
from rmbus.scheduler.state import Account, Demand, NodeRoom, Promise, Queue, State, size_of

EFFORT_ON_NODES = 1_000_000


class Forecast:
    def __init__(self, state: State, admission: Admission) -> None:
        self.time = state.now
        self.outlook = Outlook(state.now)
        self._state, self._admission, self._line = state, admission, Line(state)
        self._nodes: dict[NodeRoom, Profile] = {}
        self._ends: defaultdict[Account, list[End]] = defaultdict(list)
        self._caps: dict[str, Profile] = {}
        self._usable: dict[Hashable, list[tuple[Profile, Resources]]] = {}
        self._searches: dict[Hashable, Search] = {}
        self._sums: defaultdict[str, Sums] = defaultdict(Sums)  # By top-level pool.

    def work_out(self, only: Waiter | None = None) -> Steps[None]:
        """With `only`, which need not have been submitted, it stops as soon as that has its start."""
        yield from self._copy_room()
        yield from self._form_line(only)
        effort = 0
        while (waiter := self._line.first()) and not (only and only.demand.work.key in self.outlook.starts):
            for step in self._place(waiter) if effort < EFFORT_ON_NODES else self._add_up(waiter):
                effort += step
                yield step
        yield from self._let_go()

    def _let_go(self) -> Steps[None]:
        """Freeing the copy of a large cluster all at once would be a long step too."""
        for each in (self._searches, self._usable):
            while each:
                each.popitem()
                yield len(self._nodes) // 8
        lists: list[list[Any]] = [*self._ends.values(), *(own.waiters for own in self._line.users.values())]
        for entries in (*lists, *(ends for sums in self._sums.values() for ends in sums.ends())):
            while entries:
                yield len(entries[-1000:])
                del entries[-1000:]
        while self._nodes:
            yield len(self._nodes.popitem()[1].times)

    def _copy_room(self) -> Steps[None]:
        state = self._state
        for node in list(state.nodes.values()):
            ends = []
            for demand, holding in state.holdings(node):
                end = holding.end if isinstance(holding, Promise) else state.calendar.end_of(holding)
                ends.append((end, size_of(holding)))
                for account in (demand.user, demand.user.account) if demand else ():
                    self._ends[account].append(ends[-1])
            profile = self._nodes[node] = Profile(self.time, node.free, ends)
            sums = self._sums[node.pool.top] if node.online else Sums()
            for time, size in ((self.time, node.free), *ends):
                sums.add(size, max(time, self.time))
            for step in node.steps:
                profile.take(step.booking.rooms[node], step.start, step.booking.end)
                if not step.booking.is_window:
                    sums.take(step.booking.rooms[node], step.booking.end)
            yield 15 + 8 * len(ends)

    def _form_line(self, only: Waiter | None) -> Steps[None]:
        state = self._state
        for demand in list(state.demands.values()):
            if (queue := demand.queue) and not (only and only.demand is demand):
                self._join(Waiter(demand, queue, demand.target - demand.count))
            yield 5
        if only:
            self._join(only)
        for user in self._line.users:
            self._line.admit(user)
            yield 5

    def _join(self, waiter: Waiter) -> None:
        """The room of a planned start is taken already."""
        if plan := self._state.plans.get(waiter.demand):
            self.outlook.starts[waiter.demand.work.key] = Start(plan.start, "plan")
            waiter.short -= waiter.queue.batch
        if waiter.short > 0:
            self._line.add(waiter)

    def _place(self, waiter: Waiter) -> Steps[None]:
        """Find room for a gang, or for as many single processes as one node holds."""
        demand, queue = waiter.demand, waiter.queue
        caps = yield from self._caps_of(demand, queue)
        kind = _kind_of(queue), queue.batch, demand.duration, *(cap for cap, _ in caps)
        if (search := self._searches.get(kind)) is None:
            nodes = yield from self._nodes_for(queue)
            search = self._searches[kind] = Search(
                nodes, self.time, demand.duration, one_per_node=queue.scope.one_per_node
            )
            yield len(nodes)
        start, most = self.time, 0
        while most < queue.batch:
            found = yield from search.find(queue.batch, start)
            if not found:
                self._note(waiter, waiter.short, NOTHING, math.inf, "no_limit")
                yield 20
                return
            start, most = search.time, waiter.short
            for cap, size in caps:
                fits, effort = cap.fits(size, search.time, search.time + demand.duration)
                most = min(most, fits)
                start = max(start, cap.next_change(search.time)) if fits < queue.batch else start
                yield effort
        count, taken, end = 0, NOTHING, start + demand.duration
        for profile, size, fits in found:
            here = min(fits, most - count)
            count, taken = count + here, taken + size * here
            yield profile.take(size * here, start, end)
        for cap, size in caps:
            yield cap.take(size * count, start, end)
        self._sums[queue.account.top].take(taken, end)
        self._note(waiter, count, taken, start, "order")
        yield 40

    def _add_up(self, waiter: Waiter) -> Steps[None]:
        """An array is taken to run in rounds, each as wide as the pool allows."""
        queue, sums = waiter.queue, self._sums[waiter.queue.account.top]
        width = min(waiter.short, queue.account.measure.total.times_over(queue.size))
        start = (yield from sums.wait_for(queue.gain)) if width else math.inf
        if start < math.inf:
            sums.take(queue.size * width, start + waiter.demand.duration * waiter.short / width)
        self._note(waiter, waiter.short, queue.size * waiter.short if start < math.inf else NOTHING, start, "sums")
        yield 30

    def _note(self, waiter: Waiter, count: int, size: Resources, start: float, basis: Basis) -> None:
        is_known = start < math.inf
        self.outlook.starts.setdefault(waiter.demand.work.key, Start(start, basis if is_known else "no_limit"))
        self._line.serve(waiter, count, size, start if is_known else self.time)

    def _nodes_for(self, queue: Queue) -> Steps[list[tuple[Profile, Resources]]]:
        if (kind := _kind_of(queue)) not in self._usable:
            usable = self._usable[kind] = []
            for node, profile in self._nodes.items():
                if queue.scope.admits(node) and queue.could_use(node):
                    usable.append((profile, queue.size_on(node)))
                yield 3
            usable.sort(key=lambda each: bool(each[0].rooms[-1].gpu))  # As in placement, nodes with GPUs come last.
        return self._usable[kind]

    def _caps_of(self, demand: Demand, queue: Queue) -> Steps[list[tuple[Profile, Resources]]]:
        """The room under each limit that bears on it, and how much of that a process takes."""
        caps, admission = [], self._admission
        for limit in (*admission.limits_of_user(demand.user), *admission.limits_of_class(queue.account)):
            size = Resources.from_counts({name: n for name, n in queue.size.counts().items() if name in limit.most})
            if size != NOTHING:
                caps.append((self._caps.get(limit.name) or (yield from self._open_cap(limit)), size))
        return caps

    def _open_cap(self, limit: Limit) -> Steps[Profile]:
        ends = [end for account in limit.counted for end in self._ends[account]]
        self._caps[limit.name] = Profile(self.time, Resources.of(limit.most) - limit.held, ends)
        yield 10 + 2 * len(ends)
        return self._caps[limit.name]


def _kind_of(queue: Queue) -> Hashable:
    return queue.scope, queue.size, queue.whole_nodes
