"""What has ended lately, kept within limits that all users share."""

from collections import Counter, OrderedDict
from collections.abc import Sequence
from typing import Generic, TypeVar

_Key = TypeVar("_Key")
_Entry = TypeVar("_Entry")


class Recent(Generic[_Key, _Entry]):
    """Each entry has a size for each limit. Past a limit, the user who takes most of it loses their oldest entry.

    So a user who has no more than an equal part never loses anything to the others.
    """

    def __init__(self, *limits: int) -> None:
        self.entries: OrderedDict[_Key, _Entry] = OrderedDict()  # Oldest first.
        self._limits = limits
        self._totals = [0 for _ in limits]
        self._taken = [Counter[str]() for _ in limits]  # By user.
        self._user_of: dict[_Key, str] = {}
        self._sizes_by_user: dict[str, OrderedDict[_Key, Sequence[int]]] = {}

    def add(self, key: _Key, entry: _Entry, user: str, *sizes: int) -> list[_Key]:
        """Returns the keys of the entries that had to go."""
        self.discard(key)
        self.entries[key], self._user_of[key] = entry, user
        self._sizes_by_user.setdefault(user, OrderedDict())[key] = sizes
        self._count(user, sizes, 1)
        dropped = []
        for index, taken in enumerate(self._taken):
            while self._totals[index] > self._limits[index]:
                # Names break ties, so that heads choose alike whichever snapshot they started from.
                _, heaviest = max(zip(taken.values(), taken, strict=True))
                dropped.append(next(iter(self._sizes_by_user[heaviest])))
                self.discard(dropped[-1])
        return dropped

    def shrink(self, key: _Key, *sizes: int) -> None:
        """The entry keeps its age."""
        user = self._user_of[key]
        self._count(user, self._sizes_by_user[user][key], -1)
        self._sizes_by_user[user][key] = sizes
        self._count(user, sizes, 1)

    def discard(self, key: _Key) -> None:
        if key not in self.entries:
            return
        del self.entries[key]
        user = self._user_of.pop(key)
        self._count(user, self._sizes_by_user[user].pop(key), -1)
        if not self._sizes_by_user[user]:
            del self._sizes_by_user[user]
            for taken in self._taken:
                del taken[user]

    def _count(self, user: str, sizes: Sequence[int], sign: int) -> None:
        for index, size in enumerate(sizes):
            self._totals[index] += sign * size
            self._taken[index][user] += sign * size
