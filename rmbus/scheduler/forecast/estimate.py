"""An estimate as users are given it."""

import math
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import astuple

from rmbus.cluster.facts import WorkKey
from rmbus.messages.events import Basis, Estimate, Reason
from rmbus.messages.fields import moment, moment_by

_ASSUMES: dict[Basis, str] = {
    "plan": "This assumes that running work keeps its limits, and that nothing arrives ahead of it.",
    "order": "This assumes that nothing else is submitted, and that all work runs to its time limit.",
    "sums": "This assumes that nothing else is submitted, all work runs to its limit, and any free room will do.",
    "no_limit": "Work in its way has no time limit or has passed it, so nobody knows when there will be room.",
}
# Work with any other reason waits for something that no time limit tells of, such as a node that could hold it.
_WAITS_FOR_ROOM = {
    *("fair_share", "priority", "no_room", "room_held", "planned", "window", "reserved"),
    *("class_cap", "user_cap", "allotment"),
}


def waits_for_room(reason: Reason | None) -> bool:
    return reason is not None and reason.code in _WAITS_FOR_ROOM


class Start(Struct, frozen=True, gc=False):
    time: float
    basis: Basis


@dataclass(slots=True)
class Outlook:
    """What a forecast found at `time`: when each work's next process starts, in the order of their turns."""

    time: float = -math.inf
    starts: dict[WorkKey, Start] = field(default_factory=dict)

    def estimate(self, work: WorkKey, reason: Reason | None) -> Estimate | None:
        """The reason knows of a planned start, and of its loss, before any forecast does."""
        if reason and reason.code == "planned":
            return Estimate("plan", _ASSUMES["plan"], reason.start)
        if work not in self.starts or (reason and not waits_for_room(reason)):
            return None
        start, basis = astuple(self.starts[work])
        if basis == "plan":
            return None
        return Estimate(basis, _ASSUMES[basis], moment_by(start) if start < math.inf else None, moment(self.time))
