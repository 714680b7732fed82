"""Maintenance windows as replies and the state stream show them."""

from collections.abc import Mapping
from operator import attrgetter

from msgspec.structs import replace

from rmbus.cluster.cluster import Cluster
from rmbus.cluster.facts import Booked, Unbooked
from rmbus.config.ranges import abbreviate
from rmbus.messages.events import Window
from rmbus.messages.fields import moment


class WindowViews:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.changed: dict[str, Booked] = {}  # Since the last delta.
        # Anyone may ask for these, and writing many nodes as ranges takes time.
        self._ranges: dict[str, tuple[Mapping[str, object], list[str]]] = {}

    def note(self, fact: Booked | Unbooked) -> None:
        """Call this before the fact is applied."""
        booking = fact if isinstance(fact, Booked) else self._cluster.bookings[fact.id]
        if booking.work is None:
            self.changed[booking.id] = booking

    def all(self) -> list[Window]:
        return [self.of(each) for each in sorted(self._cluster.windows(), key=attrgetter("start"))]

    def take_changes(self) -> list[Window]:
        changes = [replace(self.of(w), removed=w.id not in self._cluster.bookings) for w in self.changed.values()]
        for window in changes:
            if window.removed:
                del self._ranges[window.id]
        self.changed = {}
        return changes

    def of(self, window: Booked) -> Window:
        known = self._ranges.get(window.id)
        if known is None or known[0] is not window.rooms:
            known = self._ranges[window.id] = window.rooms, abbreviate(window.rooms)
        times = moment(window.start), moment(window.end)
        return Window(window.id, known[1], *times, window.by, window.reason, window.has_begun)
