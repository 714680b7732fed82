"""A collection that stays sorted as its members' keys change."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Generic, TypeVar

Member = TypeVar("Member")
Key = tuple[float, ...]


class Ranking(Generic[Member]):
    """Members in order of their keys, lowest first. No two may have the same key."""

    __slots__ = ("_key_of", "keys", "members")

    def __init__(self) -> None:
        self.keys: list[Key] = []
        self.members: list[Member] = []
        self._key_of: dict[Member, Key] = {}

    def __iter__(self) -> Iterator[tuple[Key, Member]]:
        return zip(self.keys, self.members, strict=True)

    def key_of(self, member: Member) -> Key | None:
        return self._key_of.get(member)

    def put(self, member: Member, key: Key) -> None:
        keys = self.keys
        old = self._key_of.get(member)
        self._key_of[member] = key
        if old is not None:
            place = 0 if old is keys[0] else bisect_left(keys, old)
            if len(keys) == 1 or old == key:
                keys[place] = key
                return
            del keys[place], self.members[place]
        place = bisect_left(keys, key)
        keys.insert(place, key)
        self.members.insert(place, member)

    def discard(self, member: Member) -> None:
        old = self._key_of.pop(member, None)
        if old is not None:
            place = bisect_left(self.keys, old)
            del self.keys[place], self.members[place]
