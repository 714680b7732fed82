"""The rule for taking: the donor must stay at least as rich as the taker becomes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

from rmbus.cluster.resources import NOTHING, Resources
from rmbus.scheduler.admission import Admission
from rmbus.scheduler.state import Account, ClassAccount, Demand, Queue, Ranking

Donor = TypeVar("Donor", bound=Account)


@dataclass(slots=True, init=False)
class Threshold:
    """The share that a donor has to keep, at one level: the taker's own, once it has grown."""

    before: int
    after: int
    has_nothing: bool

    def __init__(self, taker: Account, gain: Resources) -> None:
        self.before, self.after, self.has_nothing = taker.share, taker.share_of(taker.held + gain), not taker.count

    def cleared_by(self, donor: Account, loss: Resources, processes: int) -> bool:
        # With several resources a process may change neither share, and two equals would swap it for ever.
        if donor.share <= self.before:
            return False
        return donor.share_of(donor.held - loss) >= self.after or (self.has_nothing and donor.count > processes)

    def hopefuls(self, donors: Ranking[Donor], taker: Account) -> Iterator[Donor]:
        """The donors that could give at least one process, richest first."""
        least = 1 if self.has_nothing else self.after
        for key, donor in donors:
            if -key[0] < least:
                return
            if donor is not taker:
                yield donor


def has_richer_sibling(taker: Demand, gain: Resources) -> bool:
    """Whether other work of the same user might give it something."""
    return any(_siblings(taker, Threshold(taker, gain)))


def _siblings(taker: Demand, threshold: Threshold) -> Iterator[Demand]:
    return (donor for donor in threshold.hopefuls(taker.user.donors, taker) if not _is_family(donor, taker))


def _is_family(donor: Demand, taker: Demand) -> bool:
    return taker.spec.family is not None and donor.spec.family == taker.spec.family


class Claim:
    """What one demand may take, judged by its standing before it takes anything.

    `full` is its user or its class if that is at a limit. The taker can then gain only what others there lose.
    With `own_work_only` it looks only at nodes where its user's other work could give.
    """

    def __init__(self, admission: Admission, taker: Demand, queue: Queue, *, own_work_only: bool) -> None:
        self.admission, self.taker, self.queue, self.account = admission, taker, queue, queue.account
        self.own_work_only = own_work_only
        self.full: Account | None = None if admission.within_class_cap(queue.account, queue.gain) else queue.account
        if admission.user_limit(taker.user, queue.gain):
            self.full = taker.user
        self._as_work = Threshold(taker, queue.gain)
        self._as_user = Threshold(taker.user, queue.gain)
        self._as_class = Threshold(self.account, queue.gain)

    def opponent(self, donor: Demand) -> tuple[Account, Threshold | None] | None:
        """The donor where its path parts from the taker's, and the threshold to clear, if it could give anything."""
        user, account = donor.user, donor.user.account
        if donor is self.taker or (self.full and self.full not in (user, account)):
            return None
        opponent: Account
        if user is self.taker.user:
            if donor.standing < self.taker.standing or _is_family(donor, self.taker):
                return None
            opponent, threshold = donor, self._as_work
        elif account is self.account:
            opponent, threshold = user, self._as_user
        elif account not in self.account.rivals:
            return None
        elif account.rules.priority > self.account.rules.priority:
            return account, None
        else:
            opponent, threshold = account, self._as_class
        loss = (donor.held, donor.count) if donor.spec.ask.gang else (donor.size, 1)
        return (opponent, threshold) if threshold.cleared_by(opponent, *loss) else None

    def donors(self) -> Iterator[Demand]:
        """Demands that may be able to give, richest first."""
        if not self.full:
            for account in self._donor_classes():
                for user in account.donors.members:
                    yield from user.donors.members
        for user in self._as_user.hopefuls(self.account.donors, self.taker.user):
            yield from user.donors.members
        yield from self.siblings()

    def siblings(self) -> Iterator[Demand]:
        return _siblings(self.taker, self._as_work)

    def _donor_classes(self) -> list[ClassAccount]:
        worse, equal = [], []
        for rival in self.account.rivals:
            if rival.donors.members and rival.rules.priority > self.account.rules.priority:
                worse.append(rival)
            elif rival.donors.members and self._as_class.cleared_by(rival, NOTHING, 1):
                equal.append(rival)
        if equal and not worse and not self._could_spare(equal):
            return []  # Those that can make up a part are still asked on the nodes of other donors.
        return sorted(worse + equal, key=lambda account: (-account.rules.priority, -account.share))

    def _could_spare(self, accounts: list[ClassAccount]) -> bool:
        """Whether the classes between them could give what the roomiest node lacks, judged by memory alone."""
        wanted = self.queue.size.memory_mb
        lacking = wanted - max((hole.memory_mb for hole in self.queue.scope.free_sizes()), default=0)
        each = Resources(memory_mb=max(-(-lacking // len(accounts)), 0))
        return any(self._as_class.cleared_by(account, each, 1) for account in accounts)
