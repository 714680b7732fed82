"""The cluster: all that the journal knows."""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from rmbus.cluster import facts
from rmbus.cluster.app_facts import AppFact
from rmbus.cluster.apps import App, AppTable
from rmbus.cluster.facts import RoomFact, WorkKey
from rmbus.cluster.ledger import HistoryBegun, HistoryKept, HistorySent, Ledger, LedgerFact
from rmbus.cluster.model import Allocation, Node, Work
from rmbus.cluster.recent import Recent
from rmbus.cluster.records import Ending, record_of
from rmbus.cluster.resources import NOTHING, Resources, total
from rmbus.cluster.snapshot import Snapshot
from rmbus.cluster.usage import Usages
from rmbus.config.parse import parse_config
from rmbus.messages.apps import APPS_OWNER

Fact = RoomFact | AppFact | LedgerFact

REMEMBER_SECONDS = 600  # For ended work and request ids.
MAX_LIVE_WORK = 500_000
MAX_ENDED_WORK = 10_000


@dataclass(slots=True)
class Changes:
    """What facts have touched since the scheduler last looked. Dictionaries keep the order repeatable."""

    nodes: dict[Node, None] = field(default_factory=dict)
    work: dict[Work, None] = field(default_factory=dict)
    ends: dict[Allocation, None] = field(default_factory=dict)  # Those with an expected end that came, went or moved.
    bookings: bool = False
    usage: bool = False

    def __bool__(self) -> bool:
        return bool(self.nodes or self.work or self.bookings or self.usage)


class Overcommit(Exception):
    """A grant does not fit its node."""


class Cluster:
    def __init__(self) -> None:
        self.config = parse_config("")
        self.open = False
        self.nodes: dict[str, Node] = {}
        self.work: dict[WorkKey, Work] = {}
        self.work_by_owner: dict[str, dict[str, Work]] = {}
        self.allocations: dict[str, Allocation] = {}
        self.apps = AppTable()
        self.ledger = Ledger()
        self.orchestrators: dict[str, facts.OrchestratorHeard] = {}
        self._ended: Recent[WorkKey, facts.WorkEnded] = Recent(MAX_ENDED_WORK)
        self.ended = self._ended.entries
        self.answers: dict[str, OrderedDict[str, facts.Answered]] = {}
        # What waits for a time, so that finding it needs no search.
        self.evicting: dict[str, Allocation] = {}
        self.draining: dict[str, Node] = {}
        self.quarantined: dict[str, Node] = {}
        self.orphans: dict[WorkKey, Work] = {}
        self.usages = Usages(self.config.scheduler.usage_half_life)
        self.firm: dict[Work, facts.PlanFirmed] = {}
        self.bookings: dict[str, facts.Booked] = {}
        self.changes: Changes | None = None
        self.arrivals = 0

    def check(self, fact: Fact) -> None:
        """A master calls this before it applies a fact, so that a mistake of its own is never journaled.

        What has been journaled is not checked again: a node may have shrunk since, and a snapshot comes in any order.
        """
        if not isinstance(fact, facts.Granted):
            self.apps.check(fact)
        elif not (node := self.nodes[fact.node]).free.holds(fact.size) or (fact.whole_node and node.allocations):
            raise Overcommit(f"{fact.size} was about to be granted on {fact.node}, which has {node.free} free")

    def apply(self, fact: Fact) -> None:
        if self.ledger.term is not None and isinstance(fact, Ending) and (record := record_of(fact, self)):
            self.ledger.add(record)
        match fact:
            case facts.Granted():
                self._grant(fact)
            case facts.Advanced():
                self._advance(fact)
            case facts.Released():
                self._release(fact)
            case facts.Resized():
                self._resize(fact)
            case facts.Evicted():
                self._evict(fact)
            case facts.WorkDescribed():
                self._describe_work(fact)
            case facts.WorkOrphaned():
                self._orphan_work(fact)
            case facts.WorkEnded():
                self._end_work(fact)
            case facts.NodeDescribed():
                self._describe_node(fact)
            case (
                facts.NodeLost()
                | facts.NodeVaried()
                | facts.NodeQuarantined()
                | facts.NodeReadmitted()
                | facts.NodeRemoved()
            ):
                self._change_node(fact)
            case facts.UsageNoted() | facts.PlanFirmed() | facts.Booked() | facts.Unbooked():
                self._change_times(fact)
            case facts.OrchestratorHeard():
                self.orchestrators[fact.name] = fact
            case facts.OrchestratorDropped():
                del self.orchestrators[fact.name]
            case facts.Answered():
                self._remember(fact)
            case facts.AnswersExpired():
                self._forget(fact)
            case facts.Configured():
                self._configure(fact)
            case facts.Opened():
                self.open = True
            case HistoryBegun() | HistorySent() | HistoryKept():
                self.ledger.apply(fact)
            case _:
                self.apps.apply(fact)

    def as_facts(self) -> Iterator[Fact]:
        """The fewest facts that rebuild this cluster, which is all that a snapshot is."""
        return Snapshot(self).facts()

    def app_of(self, work: Work) -> App | None:
        return self.apps.all[work.spec.app] if work.spec.app else None

    def works_of(self, app: App) -> list[Work]:
        """Its own, and one for each kind of ask that its master has."""
        return [self.work[APPS_OWNER, work_id] for work_id in app.work_ids]

    def windows(self) -> list[facts.Booked]:
        return [each for each in self.bookings.values() if each.work is None]

    def _configure(self, fact: facts.Configured) -> None:
        self.config = parse_config(fact.text)
        self.usages.half_life = self.config.scheduler.usage_half_life
        for node in self.nodes.values():
            node.pool = self.config.pool_of(node.name, node.spec.labels)

    def _describe_node(self, fact: facts.NodeDescribed) -> None:
        pool = self.config.pool_of(fact.node, fact.spec.labels)
        node = self.nodes.setdefault(fact.node, Node(fact.node, fact.spec, pool))
        node.spec, node.pool, node.lost = fact.spec, pool, False
        self._touch(node=node)

    def _change_node(self, fact: facts.NodeFact) -> None:
        node = self.nodes[fact.node]
        match fact:
            case facts.NodeLost():
                node.lost = True
            case facts.NodeVaried():
                node.withdrawal = fact.withdrawal
                self.draining.pop(node.name, None)
                if fact.withdrawal and fact.withdrawal.deadline is not None:
                    self.draining[node.name] = node
            case facts.NodeQuarantined():
                node.last_quarantine, node.is_quarantined, self.quarantined[node.name] = fact, True, node
            case facts.NodeReadmitted():
                self.quarantined.pop(node.name).is_quarantined = False
            case facts.NodeRemoved():
                for index in (self.nodes, self.draining, self.quarantined):
                    index.pop(node.name, None)
        self._touch(node=node)

    def _describe_work(self, fact: facts.WorkDescribed) -> None:
        work, spec = self.work.get(fact.work), _with_its_app(fact)
        if work is None:
            self.arrivals += 1
            work = self.work[fact.work] = Work(fact.work, spec, self.arrivals, fact.time)
            if app := self.app_of(work):
                app.work_ids[fact.work[1]] = None
            self.work_by_owner.setdefault(fact.work[0], {})[fact.work[1]] = work
            self._ended.discard(fact.work)
        else:
            self._revise_work(work, spec, fact.time)
        work.spec, work.orphaned_until = spec, None
        self.orphans.pop(work.key, None)
        self._touch(work=work)

    def _revise_work(self, work: Work, spec: facts.WorkSpec, time: float) -> None:
        old = work.spec
        if (spec.user, spec.class_name) != (old.user, old.class_name) and work.allocations:
            held = total(each.grant.size for each in work.allocations.values())
            self.usages.add(old, NOTHING - held, time)
            self.usages.add(spec, held, time)
        if _has_grown(old, spec):  # Otherwise a small job could wait its way to the front, and then be made large.
            work.since = time
            self.firm.pop(work, None)
        if spec.duration != old.duration and self.changes is not None:
            self.changes.ends.update(dict.fromkeys(work.allocations.values()))
            self.changes.nodes.update(dict.fromkeys(each.node for each in work.allocations.values()))

    def _change_times(self, fact: facts.UsageNoted | facts.PlanFirmed | facts.Booked | facts.Unbooked) -> None:
        changes = Changes() if self.changes is None else self.changes
        match fact:
            case facts.UsageNoted():
                self.usages.apply(fact)
                changes.usage = True
            case facts.PlanFirmed() if fact.rooms:
                self.firm[self.work[fact.work]] = fact
            case facts.PlanFirmed():
                del self.firm[self.work[fact.work]]
            case facts.Booked():
                self.bookings[fact.id], changes.bookings = fact, True
            case facts.Unbooked():
                del self.bookings[fact.id]
                changes.bookings = True

    def _orphan_work(self, fact: facts.WorkOrphaned) -> None:
        work = self.orphans[fact.work] = self.work[fact.work]
        work.orphaned_until = fact.until
        self._touch(work=work)

    def _end_work(self, fact: facts.WorkEnded) -> None:
        if work := self.work.pop(fact.work, None):
            owner, work_id = fact.work
            del self.work_by_owner[owner][work_id]
            if app := self.app_of(work):
                del app.work_ids[work_id]
            if not self.work_by_owner[owner]:
                del self.work_by_owner[owner]
            self.orphans.pop(fact.work, None)
            self.firm.pop(work, None)
            self._touch(work=work)
        self._ended.add(fact.work, fact, fact.user, 1)
        while (oldest := next(iter(self.ended.values()))).time < fact.time - REMEMBER_SECONDS:
            self._ended.discard(oldest.work)

    def _grant(self, fact: facts.Granted) -> None:
        work, node = self.work[fact.work], self.nodes[fact.node]
        allocation = Allocation(fact, work, node)
        self.allocations[fact.id] = work.allocations[fact.id] = node.allocations[fact.id] = allocation
        node.booked += fact.size
        node.reserved |= fact.whole_node
        work.held += 1
        work.usage += fact.size
        if app := self.app_of(work):
            app.open_tables()
            app.idle[fact.id] = None
        self.firm.pop(work, None)
        self._use(allocation, fact.size, fact.time)
        self._touch(node, work)

    def _use(self, allocation: Allocation, change: Resources, time: float | None) -> None:
        self.usages.add(allocation.work.spec, change, time)
        if self.changes is not None and (allocation.work.spec.time_limit or allocation.grant.lent_until):
            self.changes.ends[allocation] = None

    def _advance(self, fact: facts.Advanced) -> None:
        allocation = self.allocations[fact.id]
        allocation.state = fact.state
        if fact.state == "running":
            allocation.work.running += 1
            self._touch(work=allocation.work)

    def _evict(self, fact: facts.Evicted) -> None:
        allocation = self.evicting[fact.id] = self.allocations[fact.id]
        self._stop_counting(allocation)
        allocation.eviction = fact
        allocation.node.leaving += allocation.grant.size
        if app := self.app_of(allocation.work):
            app.evicting[fact.id] = None

    def _release(self, fact: facts.Released) -> None:
        allocation = self.allocations.pop(fact.id)
        work, node, size = allocation.work, allocation.node, allocation.grant.size
        del work.allocations[fact.id], node.allocations[fact.id]
        if app := self.app_of(work):
            app.note_release(allocation.grant, fact)
        node.booked -= size
        self._use(allocation, NOTHING - size, fact.time)
        node.reserved &= not allocation.grant.whole_node
        work.running -= allocation.state == "running"
        if self.evicting.pop(fact.id, None):
            node.leaving -= size
            self._touch(node, work)
        else:
            self._stop_counting(allocation)

    def _resize(self, fact: facts.Resized) -> None:
        allocation = self.allocations[fact.id]
        growth, allocation.grant = fact.size - allocation.grant.size, replace(allocation.grant, size=fact.size)
        allocation.node.booked += growth
        self._use(allocation, growth, fact.time)
        if allocation.eviction:
            allocation.node.leaving += growth
        else:
            allocation.work.usage += growth
        for task in self.apps.in_allocation.get(fact.id, {}).values():
            task.start = replace(task.start, size=fact.size)
        if (app := self.app_of(allocation.work)) and app.master:
            app.master.note_resize(fact.id)
        self._touch(allocation.node, allocation.work)

    def _stop_counting(self, allocation: Allocation) -> None:
        allocation.work.held -= 1
        allocation.work.usage -= allocation.grant.size
        self._touch(allocation.node, allocation.work)

    def _remember(self, fact: facts.Answered) -> None:
        answers = self.answers.setdefault(fact.user, OrderedDict())
        answers.pop(fact.request_id, None)
        answers[fact.request_id] = fact
        # Format 1 has no `AnswersExpired`, and relies on this.
        while next(iter(answers.values())).time < fact.time - REMEMBER_SECONDS:
            answers.popitem(last=False)

    def _forget(self, fact: facts.AnswersExpired) -> None:
        answers = self.answers[fact.user]
        for _ in range(fact.count):
            answers.popitem(last=False)
        if not answers:
            del self.answers[fact.user]

    def _touch(self, node: Node | None = None, work: Work | None = None) -> None:
        if self.changes is not None:
            if node is not None:
                self.changes.nodes[node] = None
            if work is not None:
                self.changes.work[work] = None


def _has_grown(old: facts.WorkSpec, new: facts.WorkSpec) -> bool:
    is_wider = new.ask.processes > old.ask.processes and (new.ask.gang or not old.ask.processes)
    return is_wider or not old.ask.size.holds(new.ask.size) or new.duration > old.duration


def _with_its_app(fact: facts.WorkDescribed) -> facts.WorkSpec:
    """Format 1 named the app only in the work's id, as `APP` or `APP/PART`."""
    owner, work_id = fact.work
    if owner != APPS_OWNER or fact.spec.app:
        return fact.spec
    app, _, part = work_id.partition("/")
    return replace(fact.spec, app=app, part=part)
