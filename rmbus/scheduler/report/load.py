"""The answer to `query_load`, and the headroom that an application master is told of."""

from collections import Counter
from itertools import chain, islice
from typing import get_args

from rmbus.cluster.facts import WorkSpec
from rmbus.cluster.model import Work
from rmbus.cluster.resources import NOTHING, Resources, total
from rmbus.cluster.usage import Usages
from rmbus.config.model import Config
from rmbus.messages.fields import Amounts, WorkKind
from rmbus.messages.replies import ClassLoad, FreeRoom, PoolLoad, UserLoad
from rmbus.scheduler.admission import Admission
from rmbus.scheduler.report.entitlement import Entitlements
from rmbus.scheduler.state import ClassAccount, State, UserAccount

_SIZES_LISTED = 100
_PAST_USERS_LISTED = 2000


def class_loads(state: State, admission: Admission, usages: Usages) -> list[ClassLoad]:
    entitlements, usage = Entitlements(state, admission), user_usages(state, usages, state.now)
    for _ in entitlements.work_out():
        pass
    return [_class_load(state.config, account, entitlements, usage[name]) for name, account in state.accounts.items()]


def user_usages(state: State, usages: Usages, now: float) -> dict[str, dict[str, float]]:
    """By class, the usage of each user who has live work there, and of the latest who had some."""
    live = ((user, name) for name, account in state.accounts.items() for user in account.users)
    found: dict[str, dict[str, float]] = {name: {} for name in state.accounts}
    for user, name in chain(live, islice(usages.latest_idle(), _PAST_USERS_LISTED)):
        if account := state.accounts.get(name):
            usage = account.measure.fraction(usages.of(user, name, now))
            if usage or user in account.users:
                found[name][user] = usage
    return found


def pool_loads(state: State) -> list[PoolLoad]:
    loads = []
    for pool in state.config.pools.values():
        nodes = [node.source for node in state.pools[pool.name].nodes.values()]
        online = [node for node in nodes if node.status == "online"]
        holes = Counter(node.free for node in online)
        sizes = sorted(holes.keys() - {NOTHING}, reverse=True)
        loads.append(
            PoolLoad(
                name=pool.name,
                parent=pool.parent,
                quantum_mb=pool.quantum_mb,
                nodes=dict(Counter(node.status for node in nodes)),
                capacity=total(node.spec.capacity for node in online).amounts(),
                free=total(size * holes[size] for size in sizes).amounts(),
                free_by_size=[FreeRoom(size.amounts(), holes[size]) for size in sizes[:_SIZES_LISTED]],
            )
        )
    return loads


def headroom(state: State, admission: Admission, spec: WorkSpec) -> Amounts:
    """The room that nobody holds in its top-level pool, cut to what its class's and its user's limits leave."""
    if (account := state.accounts.get(spec.class_name)) is None:
        return NOTHING.amounts()
    held = total(each.held for each in state.accounts.values() if each.top == account.top)
    room, user = (account.measure.total - held).floored().amounts(), state.new_demand(Work(("", ""), spec, 0), 0).user
    for limit in (*admission.limits_of_class(account), *admission.limits_of_user(user)):
        for name in room.keys() & limit.most.keys():
            room[name] = max(min(room[name], limit.most[name] - limit.held.amounts().get(name, 0)), 0)
    return room


def _class_load(
    config: Config, account: ClassAccount, entitlements: Entitlements, usage: dict[str, float]
) -> ClassLoad:
    rules, entitled = account.rules, entitlements.users(account)
    figures = {user: (_wanted(user), _held(user)) for _, user in sorted(account.users.items())}
    users = [
        UserLoad(user.name, wanted.amounts(), held.amounts(), entitled[user].amounts(), usage[user.name])
        for user, (wanted, held) in figures.items()
    ]
    nothing = NOTHING.amounts()
    users += [
        UserLoad(name, nothing, nothing, nothing, usage[name]) for name in sorted(usage.keys() - account.users.keys())
    ]
    return ClassLoad(
        name=rules.name,
        policy=rules.policy,
        priority=rules.priority,
        weight=rules.weight,
        pool=rules.pool,
        wanted=total(wanted for wanted, _ in figures.values()).amounts(),
        held=total(held for _, held in figures.values()).amounts(),
        entitled=entitlements.classes.get(account, NOTHING).amounts(),
        users=users,
        pools=list(config.reach(rules)),
        default_for=[kind for kind in get_args(WorkKind) if config.default_class(kind) == rules],
        # The configuration's own type for a duration can't be encoded.
        default_run_time=float(rules.default_run_time) if rules.default_run_time else None,
        max_run_time=float(rules.max_run_time) if rules.max_run_time else None,
        preempts_submitted=rules.preempts_submitted,
    )


def _wanted(user: UserAccount) -> Resources:
    return total(demand.size * demand.spec.ask.processes for demand in user.demands)


def _held(user: UserAccount) -> Resources:
    return total(demand.work.usage for demand in user.demands)
