"""A checked configuration, with inheritance and defaults worked out."""

from collections.abc import Mapping

from msgspec import Struct

from rmbus.config.patterns import Pattern, TimeLimit, TooSlow, too_slow
from rmbus.config.schema import Access, HistoryTable, MastersTable, SchedulerTable, SubmissionTable, Timing, UserTable
from rmbus.messages.fields import Amounts, Policy, WorkKind
from rmbus.messages.replies import Refused

DEFAULT_POOL = "default"

_POLICIES_FOR: dict[WorkKind, tuple[Policy, ...]] = {
    "job": ("fair_share", "fixed_share", "reserve"),
    "service": ("fixed_share", "fair_share", "reserve"),
    "reservation": ("reserve", "fixed_share", "fair_share"),
}


class Pool(Struct, frozen=True, kw_only=True):
    name: str
    parent: str | None
    top: str
    quantum_mb: int
    subtree: tuple[str, ...]  # Itself and the pools below it, in search order.
    nodes: tuple[str, ...]
    pattern: Pattern | None
    labels: dict[str, str]


class WorkClass(Struct, frozen=True, kw_only=True):
    name: str
    default: bool = False
    policy: Policy = "fair_share"
    priority: int = 10
    weight: int = 100
    pool: str = DEFAULT_POOL
    users: list[str] = []
    cap: Amounts | None = None
    user_cap: Amounts | None = None
    preemptable: bool = True
    preempts_submitted: bool = False  # Only if `preemptable = true` is written out.
    min_run_time: float = 0
    initialization_cap: int = 0
    expand_by_doubling: bool = False
    prediction: bool = False
    prediction_fudge: float = 120
    reserve_overage: int | None = None
    default_run_time: float | None = None
    max_run_time: float | None = None
    task_calls: bool = True

    def permits(self, user: str) -> bool:
        return not self.users or user in self.users


class Config(Struct, frozen=True, kw_only=True):
    text: str
    access: Access
    timing: Timing
    scheduler: SchedulerTable
    submission: SubmissionTable
    masters: MastersTable
    history: HistoryTable
    pools: dict[str, Pool]
    classes: dict[str, WorkClass]
    users: dict[str, UserTable]
    listed_nodes: dict[str, str]  # By the name in lower case.

    def pool_of(self, node: str, labels: Mapping[str, str], limit: TimeLimit | None = None) -> str:
        """The pool that lists the node, or else the first whose pattern and labels match it.

        Raises Refused at the `limit`. A master sets one before it records a node or a configuration. Facts are applied
        with none, as every head must come to the same pool.
        """
        if listed := self.listed_nodes.get(node.lower()):
            return listed
        for pool in self.pools.values():
            try:
                named = pool.pattern.matches(node, limit) if pool.pattern else pool.labels
            except TooSlow:
                raise Refused("invalid", too_slow(f"pools.{pool.name}.pattern", node)) from None
            if named and pool.labels.items() <= labels.items():
                return pool.name
        return DEFAULT_POOL

    def reach(self, work_class: WorkClass) -> tuple[str, ...]:
        """The pools that a class may use, in the order that it tries them."""
        return self.pools[work_class.pool].subtree if work_class.policy == "fair_share" else (work_class.pool,)

    def default_class(self, kind: WorkKind) -> WorkClass | None:
        defaults = {each.policy: each for each in self.classes.values() if each.default}
        return next((defaults[policy] for policy in _POLICIES_FOR[kind] if policy in defaults), None)

    def allotment(self, user: str) -> Amounts | None:
        own = self.users[user].allotment if user in self.users else None
        return self.scheduler.allotment if own is None else own

    def user_cap(self, user: str) -> Amounts | None:
        return self.users[user].cap if user in self.users else None
