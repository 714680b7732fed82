"""Brings the ledger up to date with what has happened to the cluster."""

from rmbus.cluster.cluster import Changes, Cluster
from rmbus.cluster.facts import WorkSpec
from rmbus.cluster.model import Node, Work
from rmbus.cluster.resources import NOTHING, total
from rmbus.config.model import Config
from rmbus.messages.events import Reason
from rmbus.scheduler.contenders import Demand, UserAccount
from rmbus.scheduler.donors import unlist_donor
from rmbus.scheduler.job_caps import growth_target
from rmbus.scheduler.ledger import Ledger
from rmbus.scheduler.sites import Site


def bar_to_entry(spec: WorkSpec, config: Config) -> Reason | None:
    """Why this work can't compete at all."""
    if spec.refusal:
        return spec.refusal
    if spec.class_name not in config.classes:
        return Reason("unknown_class", f"There is no class {spec.class_name!r} now. The work keeps what it holds.")
    return None


def is_preemptable(spec: WorkSpec, config: Config) -> bool:
    rules = config.classes.get(spec.class_name)
    if rules is None or not rules.preemptable or spec.kind == "reservation" or spec.ask.whole_nodes:
        return False
    return spec.preemptable is not False or rules.preempts_submitted


def new_demand(ledger: Ledger, work: Work, now: float) -> Demand:
    """A demand that the ledger doesn't list yet."""
    spec, config = work.spec, ledger.config
    account = ledger.accounts[spec.class_name]
    measure, factor = account.measure, min(account.factor, 1)
    user = account.users.get(spec.user) or UserAccount(
        measure=measure, factor=factor, age=work.age, name=spec.user, account=account
    )
    return Demand(
        measure=measure,
        factor=factor,
        age=work.age,
        work=work,
        spec=spec,
        user=user,
        size=spec.ask.size.rounded_up(config.pools[account.rules.pool].quantum_mb),
        reach=ledger.reach_of(account, spec.ask.constraints),
        standing=spec.rank - (spec.priority << 32),
        whole_nodes=spec.ask.whole_nodes or account.rules.policy == "reserve",
        preemptable=is_preemptable(spec, config),
        waiting_since=now,
    )


def target_of(demand: Demand) -> tuple[int, Reason | None]:
    rules, user = demand.user.account.rules, demand.user.name
    if rules.permits(user):
        return growth_target(demand.work, rules)
    return 0, Reason("not_permitted", f"Class {rules.name} does not permit user {user}.")


def set_target(ledger: Ledger, demand: Demand) -> bool:
    """Returns whether it changed."""
    target, limit = target_of(demand)
    if target == demand.target and limit == demand.limit:
        return False
    demand.target, demand.limit = target, limit
    while demand.promises and demand.count > target:
        ledger.revoke(next(reversed(demand.promises)))
    ledger.unchecked[demand.user] = None
    ledger.requeue(demand)
    return True


class Mirror:
    def __init__(self, cluster: Cluster, ledger: Ledger, waiting_since: dict[Work, float]) -> None:
        self._cluster = cluster
        self._waiting_since = waiting_since  # Carried over from the last ledger.
        self._ledger = ledger
        self.outsiders: dict[Work, Reason | None] = {}  # Changed work that has no demand, and why.

    def follow(self, changes: Changes, now: float) -> bool:
        """Returns whether supply or demand changed, which victims leaving and processes starting don't do."""
        self._ledger.version += 1
        version = self._ledger.nodes_version
        for node in changes.nodes:
            self._follow_node(node)
        disturbed = version != self._ledger.nodes_version
        if disturbed:
            self._rescale()
        for work in changes.work:
            disturbed |= self._follow_work(work, now)
        self._waiting_since.clear()
        return disturbed

    def _follow_node(self, node: Node) -> None:
        ledger = self._ledger
        site, online = ledger.sites.get(node.name), node.status == "online"
        if self._cluster.nodes.get(node.name) is not node:
            if site and site.node is node:
                self._remove_site(site)
            return
        if site is None or site.spec != node.spec or site.online != online:
            site = self._replace_site(site, Site(node, node.spec, ledger.pools[node.pool], online))
        room = NOTHING if node.reserved and node.leaving == NOTHING else node.spec.capacity - node.booked + node.leaving
        if site.promises:
            room -= total(promise.size for promise in site.promises)
        if room != site.prospect or node.leaving != site.leaving:
            site.prospect, site.leaving = room, node.leaving
            site.reindex()
            ledger.grown[site] = None

    def _replace_site(self, old: Site | None, new: Site) -> Site:
        ledger, name = self._ledger, new.node.name
        if old:
            self._remove_site(old)
        if new.online:
            ledger.measures[new.pool.top].total += new.spec.capacity
        ledger.sites[name] = new.pool.sites[name] = new
        ledger.nodes_version += 1
        return new

    def _remove_site(self, site: Site) -> None:
        ledger = self._ledger
        for promise in list(site.promises):
            if promise.demand.spec.ask.gang:
                ledger.revoke_all(promise.demand)
            else:
                ledger.revoke(promise)
        if site.online:
            ledger.measures[site.pool.top].total -= site.spec.capacity
        site.online = False
        site.reindex()
        del site.pool.sites[site.node.name], ledger.sites[site.node.name]
        ledger.nodes_version += 1

    def _rescale(self) -> None:
        stale = {measure for measure in self._ledger.measures.values() if measure.rescale()}
        if stale:
            for demand in self._ledger.demands.values():
                if demand.count and demand.measure in stale:
                    self._ledger.refund(demand, NOTHING, 0)

    def _follow_work(self, work: Work, now: float) -> bool:
        ledger = self._ledger
        demand, present = ledger.demands.get(work), self._cluster.work.get(work.key) is work
        if demand and not (present and _same_line(demand.spec, work.spec)):
            self._drop(demand)
            demand = None
        disturbed = demand is None
        if demand is None:
            bar = bar_to_entry(work.spec, ledger.config)
            if bar or not present:
                self.outsiders[work] = bar if present else None
                return True
            demand = ledger.demands[work] = new_demand(ledger, work, now)
            demand.user.account.users[demand.user.name] = demand.user
            demand.user.demands[demand] = None
        demand.spec, ledger.unexplained[demand] = work.spec, None
        if not demand.line:
            demand.waiting_since = self._waiting_since.get(work, now)
        usage = work.usage + total(promise.size for promise in demand.promises) if demand.promises else work.usage
        count = work.held + len(demand.promises)
        if usage != demand.usage or count != demand.count:
            ledger.refund(demand, demand.usage - usage, demand.count - count)
            disturbed = True
            if work.spec.ask.gang:  # What was promised would no longer make it whole.
                ledger.revoke_all(demand)
        return set_target(ledger, demand) or disturbed

    def _drop(self, demand: Demand) -> None:
        ledger, user = self._ledger, demand.user
        demand.target = 0
        ledger.revoke_all(demand)
        ledger.refund(demand, demand.usage, demand.count)
        unlist_donor(demand)
        del ledger.demands[demand.work], user.demands[demand], ledger.unexplained[demand], ledger.unranked[demand]
        if not user.demands:
            del user.account.users[user.name]
            user.account.donors.discard(user)
            ledger.unranked_users.pop(user, None)
            ledger.unchecked.pop(user, None)


def _same_line(old: WorkSpec, new: WorkSpec) -> bool:
    def essentials(spec: WorkSpec) -> tuple[object, ...]:
        ask = spec.ask
        shape = ask.size, ask.constraints, ask.gang, ask.gang and ask.processes
        return spec.user, spec.class_name, spec.kind, spec.priority, spec.rank, shape

    return old is new or essentials(old) == essentials(new)
