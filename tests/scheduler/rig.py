"""A simulated cluster that audits every cycle, with short words for what tests do to it."""

from collections import Counter

from msgspec.structs import replace

from rmbus.cluster.cluster import Cluster
from rmbus.cluster.facts import Evicted, Granted
from rmbus.manager.manager import Manager
from rmbus.messages.reports import AllocationReport, NodeMetrics, WorkReport
from rmbus.messages.requests import Explain, QueryLoad, Reconfigure
from rmbus.sim.driver import OWNER, USER, NoHost, Simulation
from tests.scheduler import audit

GB = 1024


def job(name, processes=1, gb=1, *, user=None, cls=None, needs=None, **fields):
    """Its user has the job's name unless one is given."""
    return WorkReport(name, user or name, {"memory_mb": gb * GB, **(needs or {})}, processes, cls, **fields)


class Rig(Simulation):
    """`nodes` gives each node's gigabytes."""

    def __init__(self, config="", **nodes):
        super().__init__(config)
        self.jobs = {}
        self.evicted = []  # The work and cause of each of the scheduler's evictions.
        self._decided = []
        self._terms = 1
        self._watch()
        for name, gb in nodes.items():
            self.node(name, gb)

    def node(self, name, gb, has=None, **fields):
        assert self.send(NodeMetrics(name, {"memory_mb": gb * GB, **(has or {})}, **fields)).ok

    def submit(self, *jobs):
        self.jobs.update((each.id, each) for each in jobs)
        return self.report(jobs)

    def run(self, *jobs):
        self.submit(*jobs)
        assert self.settle()
        return self.held

    def finish(self, *names):
        self.report(finished=names)

    def tell(self, allocations, state, investment=None):
        """Report a state of these allocations."""
        for each in list(allocations):
            report = AllocationReport(each.grant.id, state, investment)
            self.report([replace(self.jobs[each.work.key[1]], allocations=[report])])

    def wait(self, seconds):
        self.now += seconds
        return self.run()

    def reconfigure(self, text, dry_run=False):
        reply = self.send(Reconfigure(text, dry_run))
        assert reply.ok, reply.message
        return reply

    def fail_over(self):
        """Go on with a new manager that knows only a snapshot."""
        snapshot, self.cluster = list(self.cluster.as_facts()), Cluster()
        for fact in snapshot:
            self.cluster.apply(fact)
        self._terms += 1
        self.manager = Manager(self.cluster, self._terms, USER, NoHost())
        self._watch()

    def cycle(self):
        self._decided = []
        entries = super().cycle()
        audit.check_cycle(self.cluster, self._decided)
        audit.check_reasons(self.cluster, self.manager.scheduler.reasons)
        return entries

    @property
    def holds(self):
        return self.manager.scheduler._state.holds

    @property
    def held(self):
        return {name: work.held for (_, name), work in self.cluster.work.items()}

    def allocations(self, name):
        return list(self.cluster.work[OWNER, name].allocations.values())

    def where(self, name):
        return Counter(each.node.name for each in self.allocations(name) if not each.eviction)

    def reason(self, name):
        return self.manager.scheduler.reasons.get(self.cluster.work[OWNER, name])

    def explain(self, work):
        return self.send(Explain(id=work) if isinstance(work, str) else Explain(work=work))

    def load(self):
        return self.send(QueryLoad())

    def _watch(self):
        record = self.manager.recorder.record

        def audited(fact):
            if isinstance(fact, Granted) or (isinstance(fact, Evicted) and fact.cause not in ("vary_off", "drain")):
                audit.check_fact(self.cluster, fact)
                self._decided.append(fact)
                if isinstance(fact, Evicted):
                    self.evicted.append((self.cluster.allocations[fact.id].work.key[1], fact.cause))
            record(fact)

        self.manager.recorder.record = audited
        self.manager.restart_scheduler()
