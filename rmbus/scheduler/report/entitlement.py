"""What each class, user and piece of work would hold if room could be cut anywhere and moved at no cost."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from itertools import chain
from typing import TypeVar

from rmbus.cluster.resources import NOTHING, Resources, total
from rmbus.messages.fields import Amounts
from rmbus.scheduler.admission import Admission, Limit
from rmbus.scheduler.forecast.room import Steps
from rmbus.scheduler.state import Account, ClassAccount, Demand, State, UserAccount

Party = TypeVar("Party", bound=Account)
Name = TypeVar("Name", bound=Hashable)


class Entitlements:
    """Valid after `work_out`."""

    def __init__(self, state: State, admission: Admission) -> None:
        self._state, self._admission = state, admission
        self._wishes: dict[ClassAccount, dict[UserAccount, dict[Demand, Resources]]] = {}
        self._user_wishes: dict[ClassAccount, dict[UserAccount, Resources]] = {}
        self.classes: dict[ClassAccount, Resources] = {}

    def work_out(self, newcomer: tuple[Demand, Resources] | None = None) -> Steps[None]:
        """A `newcomer`, which comes with what it wishes for, is counted as if it had been submitted."""
        wishes = ((demand, _wish_of(self._admission, demand)) for demand in list(self._state.demands.values()))
        for demand, wish in chain(wishes, filter(None, [newcomer])):
            self._wishes.setdefault(demand.user.account, {}).setdefault(demand.user, {})[demand] = wish
            yield 4
        for account, users in self._wishes.items():
            for user, own in users.items():
                wishes_summed = [wish * count for wish, count in Counter(own.values()).items()]
                wish = _capped(wishes_summed, self._admission.limits_of_user(user))
                self._user_wishes.setdefault(account, {})[user] = wish
                yield 10 + len(own)
        self.classes = self._divide_pools()

    def users(self, account: ClassAccount) -> dict[UserAccount, Resources]:
        return _share_out(self.classes.get(account, NOTHING), self._user_wishes.get(account, {}), {})

    def processes(self, demand: Demand) -> int:
        user = demand.user
        wishes, copies = self._wishes[user.account][user], Counter[Resources]()
        if demand.factor:  # In fair share equal wishes fare alike, so one of a user's many jobs stands for the rest.
            copies.update(wishes.values())
            stand_ins = dict(zip(wishes.values(), wishes, strict=True)) | {wishes[demand]: demand}
            wishes = {each: wish for wish, each in stand_ins.items()}
        room = _share_out(self.users(user.account)[user], wishes, copies)[demand]
        count = min(room.times_over(demand.size), demand.spec.ask.processes)
        return 0 if demand.spec.ask.gang and count < demand.spec.ask.processes else count

    def _divide_pools(self) -> dict[ClassAccount, Resources]:
        """Each pool, with those below it, is a limit of its own, so a class draws on every pool above its own too."""
        state, pools = self._state, self._state.config.pools
        own = {
            name: total(s.spec.capacity for s in room.nodes.values() if s.online) for name, room in state.pools.items()
        }
        room = {
            (pool.name, name): float(count)
            for pool in pools.values()
            for name, count in total(own[below] for below in pool.subtree).counts().items()
        }
        entitled: dict[ClassAccount, Resources] = {}
        for tier in state.tiers:
            wishes, needs = {}, {}
            for account in filter(self._wishes.__contains__, tier):
                reach = total(own[name] for name in state.config.reach(account.rules)).amounts()
                capped = _capped(self._user_wishes[account].values(), self._admission.limits_of_class(account))
                wish = wishes[account] = _cut_to(capped, reach)
                above = [pool.name for pool in pools.values() if account.rules.pool in pool.subtree]
                needs[account] = {(pool, name): count for pool in above for name, count in wish.counts().items()}
            parts = _fill_evenly(room, needs, {account: account.share_of(wish) for account, wish in wishes.items()})
            entitled |= {account: _scaled(wishes[account], part) for account, part in parts.items()}
        return entitled


def _wish_of(admission: Admission, demand: Demand) -> Resources:
    attainable = demand.target > demand.count and not (demand.queue and admission.obstacle(demand.queue))
    return demand.held + demand.size * (demand.target - demand.count) if attainable else demand.held


def _share_out(
    room: Resources, wishes: Mapping[Party, Resources], copies: Mapping[Resources, int]
) -> dict[Party, Resources]:
    parts = _fill_evenly(
        {name: float(count) for name, count in room.counts().items()},
        {party: (wish * copies.get(wish, 1)).counts() for party, wish in wishes.items()},
        {party: party.share_of(wish) for party, wish in wishes.items()},
    )
    return {party: _scaled(wishes[party], part) for party, part in parts.items()}


def _fill_evenly(
    room: dict[Name, float], needs: Mapping[Party, Mapping[Name, int]], full_shares: Mapping[Party, int]
) -> dict[Party, float]:
    """Raise all shares together. Each party stops when it has all it needs, or something that it needs runs out.

    Returns the part of its need that each party gets, and takes that out of `room`.
    """
    parts: dict[Party, float] = {}

    def settle(party: Party, part: float) -> None:
        parts[party] = part
        for name, count in needs[party].items():
            room[name] = max(room.get(name, 0) - count * part, 0)

    for party in sorted((each for each in needs if not full_shares[each]), key=lambda each: each.age):
        settle(party, min([1, *(room.get(name, 0) / count for name, count in needs[party].items())]))
    largest = max(full_shares.values(), default=0)
    levels = {party: share / largest for party, share in full_shares.items() if share}
    rising = sorted(levels, key=levels.__getitem__, reverse=True)
    while rising:
        rates = _rates((needs[party], levels[party]) for party in rising)
        while rising:
            level, scarce = min(((room.get(name, 0) / rate, name) for name, rate in rates.pop().items()), key=_first)
            if levels[rising[-1]] > level:
                for party in [each for each in rising if scarce in needs[each]]:
                    settle(party, level / levels[party])
                rising = [party for party in rising if party not in parts]
                break
            settle(rising.pop(), 1)
    return parts


def _first(pair: tuple[float, object]) -> float:
    return pair[0]


def _rates(parties: Iterable[tuple[Mapping[Name, int], float]]) -> list[dict[Name, float]]:
    """How fast each resource is used up as the level rises: by the first party, the first two, and so on.

    Subtracting each party from one sum would lose the light ones beside one of extreme weight.
    """
    rates: list[dict[Name, float]] = []
    for need, level in parties:
        so_far = rates[-1] if rates else {}
        rates.append(so_far | {name: so_far.get(name, 0) + count / level for name, count in need.items()})
    return rates


def _capped(wishes: Collection[Resources], limits: Iterable[Limit]) -> Resources:
    """The sum of the wishes. Those that use no resource that a limit names are left whole."""
    amounts = [limit.most for limit in limits]
    limited = (
        total(wish for wish in wishes if any(wish.counts().keys() & most.keys() for most in amounts))
        if amounts
        else NOTHING
    )
    return total(wishes) - limited + _cut_to(limited, *amounts)


def _cut_to(wish: Resources, *limits: Amounts | None) -> Resources:
    amounts = wish.amounts()
    named = ((name, most) for limit in limits if limit for name, most in limit.items())
    return _scaled(wish, min([1, *(most / amounts[name] for name, most in named if amounts.get(name))]))


def _scaled(amount: Resources, part: float) -> Resources:
    if part >= 1:
        return amount
    return Resources.from_counts({name: math.floor(count * part + 1e-6) for name, count in amount.counts().items()})
