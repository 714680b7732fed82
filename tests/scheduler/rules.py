"""The scheduling rules, worked out by brute force from the cluster alone. No code is shared with the scheduler."""

import math
from collections import Counter, defaultdict
from fractions import Fraction
from functools import cached_property
from itertools import combinations

from rmbus.cluster.resources import NOTHING, total
from rmbus.config.ranges import expand


class Rules:
    """A view of the cluster as it is now. Make a new one after any change."""

    def __init__(self, cluster):
        self.cluster, self.config = cluster, cluster.config
        self.online = [node for node in cluster.nodes.values() if node.status == "online"]
        self.work = [work for work in cluster.work.values() if work.spec.class_name in self.config.classes]

    def class_of(self, work):
        return self.config.classes[work.spec.class_name]

    def top_of(self, work):
        return self.config.pools[self.class_of(work).pool].top

    def size(self, work, node=None):
        if node and self.class_of(work).policy == "reserve":
            return node.spec.capacity
        return work.spec.ask.size.rounded_up(self.config.pools[self.top_of(work)].quantum_mb)

    def preemptable(self, work):
        rules = self.config.classes.get(work.spec.class_name)
        return bool(rules) and rules.policy == "fair_share" and rules.preemptable and work.spec.kind != "reservation"

    def may_use(self, work, node):
        rules, pool, size = self.class_of(work), node.pool, self.size(work)
        while rules.policy == "fair_share" and pool not in (None, rules.pool):
            pool = self.config.pools[pool].parent
        spare = node.spec.capacity.memory_mb - size.memory_mb
        if pool != rules.pool or not node.spec.capacity.holds(size) or spare > (rules.reserve_overage or math.inf):
            return False
        wish = work.spec.ask.constraints
        return not wish or (
            set(wish.labels) <= node.spec.labels.items()
            and (not wish.racks or node.spec.rack in wish.racks)
            and (not wish.nodes or node.name in expand(wish.nodes))
            and node.name not in expand(wish.blacklist)
        )

    def short(self, work):
        """How many more processes it may have."""
        rules, ask, progress = self.class_of(work), work.spec.ask, work.spec.progress
        caps = [ask.processes if rules.permits(work.spec.user) else 0]
        if not ask.gang:
            caps += [math.ceil(progress.items_left / progress.threads)] if progress else []
            caps += [rules.initialization_cap] if rules.initialization_cap and not work.running else []
            caps += [max(2 * work.running, rules.initialization_cap, 1)] if rules.expand_by_doubling else []
        return max(min(caps) - work.held, 0)

    def quotas(self, work):
        """Each limit on the work, with all the work that counts toward it."""
        rules, user = self.class_of(work), work.spec.user
        in_class = [each for each in self.work if each.spec.class_name == rules.name]
        of_user = [each for each in self.work if each.spec.user == user]
        yield rules.cap, in_class
        yield rules.user_cap, [each for each in in_class if each in of_user]
        yield self.config.user_cap(user), of_user
        if rules.policy != "fair_share":
            yield self.config.allotment(user), [each for each in of_user if self.class_of(each).policy != "fair_share"]

    def within_quotas(self, work, more=NOTHING):
        """A limit bears only on the resources that it names and the work uses."""
        used = (work.usage + more).amounts()
        for most, group in self.quotas(work):
            held = (total(each.usage for each in group) + more).amounts()
            if any(used.get(name) and held[name] > amount for name, amount in (most or {}).items()):
                return False
        return True

    def fits(self, work, nodes):
        """Whether the free room of these nodes holds its next process, or the rest of its gang."""
        needed = self.short(work) if work.spec.ask.gang else 1
        sizes = [
            self.size(work, node)
            for node in nodes
            if self.may_use(work, node) and (self.class_of(work).policy != "reserve" or not node.allocations)
            for _ in range(node.free.times_over(self.size(work, node)))
        ]
        sizes = sorted(size for size in sizes if self.within_quotas(work, size))[:needed]
        return bool(self.short(work)) and len(sizes) == needed and self.within_quotas(work, total(sizes))

    def path(self, work):
        names = work.spec.class_name, work.spec.user, work.key
        return [names[:1], names[:2], names]

    def members(self, level):
        return self._members[level]

    @cached_property
    def _members(self):
        members = defaultdict(list)
        for work in self.work:
            for level in self.path(work):
                members[level].append(work)
        return members

    @cached_property
    def _totals(self):
        return {
            pool.name: total(node.spec.capacity for node in self.online if node.pool in pool.subtree).counts()
            for pool in self.config.pools.values()
        }

    def share(self, level, change=NOTHING):
        rules = self.config.classes[level[0]]
        whole = self._totals[self.config.pools[rules.pool].top]
        usage = (total(work.usage for work in self.members(level)) + change).counts()
        largest = max((Fraction(usage.get(name, 0), count) for name, count in whole.items()), default=0)
        return largest / (rules.weight if len(level) == 1 else 1)

    def may_take(self, taker, victims):
        """Rule 4, for one more process."""
        losses, counts, levels = {}, Counter(), {}
        for victim in victims:
            gap = self.class_of(victim.work).priority - self.class_of(taker).priority
            if gap < 0 or victim.work is taker or (gap == 0 and self.class_of(taker).policy != "fair_share"):
                return False
            if gap == 0:
                rich, poor = next(p for p in zip(self.path(victim.work), self.path(taker), strict=True) if p[0] != p[1])
                losses[rich], levels[rich] = losses.get(rich, NOTHING) - victim.grant.size, poor
                counts[rich] += 1
        for rich, poor in levels.items():
            keeps_some = sum(work.held for work in self.members(rich)) > counts[rich]
            has_nothing = not any(work.held for work in self.members(poor))
            stays_richer = self.share(rich, losses[rich]) >= self.share(poor, self.size(taker))
            if self.share(rich) <= self.share(poor) or not (stays_richer or (has_nothing and keeps_some)):
                return False
        return True

    def owed_room(self, taker, node, now):
        """Victims on the node that rule 4 lets the taker have, if any set of one or two makes room."""
        need = self.size(taker, node)
        if taker.spec.ask.gang or not (self.short(taker) and self.may_use(taker, node)):
            return None
        if node.reserved or not self.within_quotas(taker, need):
            return None
        takeable = [
            each
            for each in node.allocations.values()
            if self.preemptable(each.work)
            and not each.work.spec.ask.gang
            and self.may_use(each.work, node)
            and each.grant.size == self.size(each.work)
            and each.grant.time + self.class_of(each.work).min_run_time <= now
        ]
        choices = (*combinations(takeable, 1), *combinations(takeable, 2))
        for victims in {frozenset(Counter(each.work for each in one).items()): one for one in choices}.values():
            room = node.spec.capacity - node.booked + total(each.grant.size for each in victims)
            enough = room == need if self.class_of(taker).policy == "reserve" else room.holds(need)
            if enough and self.may_take(taker, victims):
                return victims
        return None
