"""The promises, checked on what masters publish and on the order of the stream, without the journal's own rules."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from rmbus.cluster.facts import NodeVaried
from tests.faults.head import USER
from tests.faults.users import NODE_MB


class Violation(AssertionError):
    pass


def require(condition, complaint):
    if not condition:
        raise Violation(complaint)


@dataclass(eq=False)
class Reign:
    """One head's time as master. `start` and `end` are the serials of its claim and of its latest commit."""

    head: str
    term: int
    start: int
    end: int
    inherited: set = field(default_factory=set)
    room: dict = field(default_factory=dict)  # The node and size of each allocation, as the states gave them.
    effects: set = field(default_factory=set)

    def __str__(self):
        return f"{self.head} in term {self.term}"


def requests_in(history):
    return set(history.build().answers.get(USER, ()))


class MasterJudge:
    """Checks only that one master commits at a time."""

    def __init__(self):
        self.reigns = []

    def see_takeover(self, head, serial, term, cluster):
        reign = Reign(head, term, serial, serial)
        self.reigns.append(reign)
        self._check_sole_master(reign)
        return reign

    def see_commit(self, reign, serial, committed):
        reign.end = serial
        self._check_sole_master(reign)

    def see_history_replaced(self, head, old, new):
        pass

    def _check_sole_master(self, reign):
        for other in self.reigns:
            if other is not reign and other.start <= reign.end and reign.start <= other.end:
                raise Violation(f"two masters committed: {reign} and {other}")


class Judge(MasterJudge):
    def __init__(self, stream):
        super().__init__()
        self.acknowledged = set()
        self._stream = stream
        self._recorded_at = defaultdict(list)  # The serials that vouch for each request or allocation.
        self._granted = set()
        self._work_of = {}
        self._work_ended_at = {}

    def see_work_end(self, work):
        self._work_ended_at[work] = self._stream.serial

    def see_takeover(self, head, serial, term, cluster):
        room = {name: (each.node.name, each.grant.size.amounts()) for name, each in cluster.allocations.items()}
        reign = super().see_takeover(head, serial, term, cluster)
        reign.inherited, reign.room = {*cluster.answers.get(USER, ()), *room}, room
        self._work_of.update((name, each.work.key[1]) for name, each in cluster.allocations.items())
        for name in reign.inherited:
            self._recorded_at[name].append(serial)
        return reign

    def see_commit(self, reign, serial, committed):
        super().see_commit(reign, serial, committed)
        for fact in committed.batch.facts:
            if isinstance(fact, NodeVaried):
                request = fact.withdrawal.reason
                require(request not in reign.inherited and request not in reign.effects, f"{request} took effect twice")
                reign.effects.add(request)
                self._recorded_at[request].append(serial)
        for request in committed.held:
            require(request in reign.effects or request in reign.inherited, f"{request} was answered uncommitted")
            self.acknowledged.add(request)
        for state in committed.batch.states:
            self._see_state(reign, serial, state)

    def see_history_replaced(self, head, old, new):
        """With all heads agreeing in the end, this means that whatever any of them kept has survived."""
        dropped = requests_in(old) - requests_in(new)
        require(not dropped, f"{head} threw away its copy of {sorted(dropped)}")

    def check_inheritance(self):
        """Each master began with all that the journal held. So no effect or room comes twice across terms either."""
        for name, serials in self._recorded_at.items():
            ended_at = self._work_ended_at.get(self._work_of.get(name), math.inf)
            for reign in self.reigns:
                if name not in reign.inherited and reign.start < ended_at:
                    held = any(self._stream.held(serial, reign.start) for serial in serials)
                    require(not held, f"{reign} began without {name}, which the journal held")

    def _see_state(self, reign, serial, state):
        granted = {grant.id: (grant.node, grant.resources) for work in state.work for grant in work.granted}
        if state.full:
            require(granted == reign.room, f"a full state of {reign} differs from what led up to it")
            return
        for work in state.work:
            for grant in work.granted:
                require(grant.id not in self._granted, f"allocation {grant.id} was granted twice")
                self._granted.add(grant.id)
                self._work_of[grant.id] = work.id
                self._recorded_at[grant.id].append(serial)
        reign.room |= granted
        for ending in (ending for work in state.work for ending in work.ended):
            del reign.room[ending.id]
        booked = Counter()
        for node, size in reign.room.values():
            booked[node] += size["memory_mb"]
        require(max(booked.values(), default=0) <= NODE_MB, f"{reign} granted room twice: {booked}")
