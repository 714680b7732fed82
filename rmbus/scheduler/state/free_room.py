"""Nodes indexed by their free room."""

from bisect import bisect_left, insort
from collections import OrderedDict
from collections.abc import Iterator
from itertools import islice
from typing import Generic, TypeVar

from rmbus.cluster.resources import Resources

Place = TypeVar("Place")


class FreeRoomIndex(Generic[Place]):
    """Places grouped by their free room, so that a search costs by the sizes there are and not by the nodes."""

    __slots__ = ("_places", "sizes")

    def __init__(self) -> None:
        self.sizes: list[Resources] = []
        # A plain dictionary gets slow at finding its first entry after many removals.
        self._places: dict[Resources, OrderedDict[Place, None]] = {}

    def __iter__(self) -> Iterator[tuple[Place, Resources]]:
        return ((place, size) for size in reversed(self.sizes) for place in self._places[size])

    def add(self, place: Place, room: Resources) -> None:
        places = self._places.get(room)
        if places is None:
            places = self._places[room] = OrderedDict()
            insort(self.sizes, room)
        places[place] = None

    def remove(self, place: Place, room: Resources) -> None:
        places = self._places[room]
        del places[place]
        if not places:
            del self._places[room], self.sizes[bisect_left(self.sizes, room)]

    def best_fit(self, size: Resources) -> Place | None:
        """The first of `fitting`. Nearly always that is in the smallest room that sorts after `size`."""
        sizes, first = self.sizes, bisect_left(self.sizes, size)
        if first < len(sizes) and not size.other and (room := sizes[first]).gpu == size.gpu and room.holds(size):
            return next(iter(self._places[room]))
        return next(self.fitting(size), None)

    def fitting(self, size: Resources) -> Iterator[Place]:
        """Places whose room holds `size`: smallest first, but those where it would strand GPUs last."""
        wasteful = []
        # Counted resources sort by name, so room that holds them may sort anywhere.
        for room in islice(self.sizes, 0 if size.other else bisect_left(self.sizes, size), None):
            if not room.holds(size):
                continue
            if room.gpu > size.gpu and (stranded := _gpus_stranded(room, size)) > 0:
                wasteful.append((stranded, room))
            else:
                yield from self._places[room]
        for _, room in sorted(wasteful):
            yield from self._places[room]


def _gpus_stranded(room: Resources, size: Resources) -> float:
    """How many GPUs' part of the room's memory or CPU the process would use, beyond the GPUs that it takes."""
    used = max(size.memory_mb / (room.memory_mb or 1), size.millicpu / (room.millicpu or 1))
    return used * room.gpu - size.gpu
