"""Start estimates, which are worked out only when somebody asks.

The first slice is done at once, and is all that a small cluster needs. Each batch then does another, while the
request waits. Listings share one forecast. `explain` has its own, which may include work that is not submitted.
"""

import math
from collections import deque
from collections.abc import Callable
from itertools import accumulate, islice

from rmbus.cluster.model import Work
from rmbus.manager.recorder import Recorder
from rmbus.manager.waiting import Ticket, Waiting
from rmbus.messages.replies import Refused, Reply
from rmbus.scheduler import Scheduler, Steps, waits_for_room

SLICE = 20_000  # Of effort, which stands in for microseconds.
MAX_UNDERWAY = 16
PATIENCE = 8  # After so many seconds a request is answered with what is known.
_REST = 20e-6  # For each unit of a shared forecast's effort, so that they get a twentieth of the master's time.
_RECENT = 60
_PUBLISHED = 500
_TOPIC = "estimates"


class Estimates:
    def __init__(self, recorder: Recorder, scheduler: Callable[[], Scheduler], waiting: Waiting) -> None:
        self._recorder, self._scheduler, self._waiting = recorder, scheduler, waiting
        self.underway: deque[Steps[None]] = deque()
        self._shared: Steps[None] | None = None
        self._rests_until = -math.inf

    def advance(self) -> None:
        """Do one slice."""
        if self.underway and _do_slice(self.underway[0]):
            self.underway.popleft()
            self._waiting.poke_soon(_TOPIC)

    def refresh(self, work: Work | None, now: float) -> None:
        """Somebody wants to know when this work will start."""
        reason = self._scheduler().reasons.get(work) if work else None
        if reason and waits_for_room(reason) and not (reason.start or self._shared) and now >= self._rests_until:
            self._shared = steps = self._forecast(now)
            if not _do_slice(steps):
                self.underway.append(steps)

    def when_known(self, build: Callable[[], Reply], sender: str | None, ticket: Ticket, now: float) -> Reply | None:
        """Hold a listing back for the shared forecast, unless the last one is recent enough."""
        if self._shared and self._recorder.readings.outlook.time < now - _RECENT:
            return self._reply_after(self._shared, build, sender, ticket, now)
        return build()

    def complete(
        self, reply: Reply, steps: Steps[None], sender: str | None, ticket: Ticket, now: float
    ) -> Reply | None:
        """The steps fill the reply in, and make it `ok` once it is worth sending."""

        def so_far() -> Reply:
            steps.close()
            return reply if reply.ok else Refused("unavailable", "too many are asking; try again shortly").reply()

        is_finished = _do_slice(steps)
        while ticket is None and not reply.ok:  # A simulation can't be answered later.
            _do_slice(steps)
        if is_finished or ticket is None or len(self.underway) >= MAX_UNDERWAY:
            return so_far()
        self.underway.append(steps)
        return self._reply_after(steps, so_far, sender, ticket, now)

    def _reply_after(
        self, steps: Steps[None], build: Callable[[], Reply], sender: str | None, ticket: Ticket, now: float
    ) -> Reply | None:
        if ticket is None:
            return build()

        def answer(is_last_chance: bool) -> Reply | None:
            return build() if is_last_chance or steps not in self.underway else None

        self._waiting.add(_TOPIC, sender, ticket, now + PATIENCE, answer)
        return None

    def _forecast(self, now: float) -> Steps[None]:
        recorder, forecast, effort = self._recorder, self._scheduler().forecast(now), 0
        for step in forecast.work_out():
            effort += step
            yield step
        before, recorder.readings.outlook = recorder.readings.outlook, forecast.outlook
        for key, start in islice(forecast.outlook.starts.items(), _PUBLISHED):
            if start != before.starts.get(key) and (work := recorder.cluster.work.get(key)):
                recorder.feed.note_work(key)
                recorder.feed.note_app(work.spec.app)
        self._shared, self._rests_until = None, max(now, recorder.now) + effort * _REST


def _do_slice(steps: Steps[None]) -> bool:
    """Returns whether it is finished."""
    return all(effort < SLICE for effort in accumulate(steps))
