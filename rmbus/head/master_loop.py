"""A head's work during one term as master."""

import math
import time
from collections.abc import Callable

import structlog

from rmbus.bus.errors import BrokerLost
from rmbus.bus.replier import Replier
from rmbus.head.backlog import REQUEST_QUEUES, Input
from rmbus.head.envelopes import answer, set_aside
from rmbus.head.handler import Handled, InputHandler
from rmbus.head.history_requests import HistoryRequests
from rmbus.head.history_sender import HistorySender
from rmbus.head.intake import Intake
from rmbus.head.metrics import Metrics
from rmbus.head.publisher import Publisher
from rmbus.journal.master import Master
from rmbus.journal.replica import Replica
from rmbus.manager.readings import probe_interval
from rmbus.messages import names
from rmbus.messages.replies import Refused

log = structlog.get_logger()

_PROBED = (names.AGENTS, names.ORCHESTRATOR, names.ADMIN)
_INPUT_SLICE = 0.05
_DEAF_AFTER = 10
_LONGEST_BACKOFF = 30


class MasterLoop:
    def __init__(
        self,
        replica: Replica[Handled],
        intake: Intake,
        sender: HistorySender,
        history_requests: HistoryRequests,
        metrics: Metrics,
        now: float,
    ) -> None:
        assert replica.master
        self.master: Master[Handled] = replica.master
        self.handler = InputHandler(replica, self.master, history_requests, metrics)
        self.sender, self.history_requests = sender, history_requests
        self.intake = intake
        self.heard_at = dict.fromkeys((*_PROBED, names.STATE), now)
        self._replica = replica
        self._metrics = metrics
        self._probed_at = self._plan_after = -math.inf
        self._backoff = 0.0

    def is_busy(self, now: float) -> bool:
        due = now >= self._plan_after and self.master.manager.is_due(now)
        return not self.master.leaving and (due or bool(self.intake.backlog))

    async def work(self, publisher: Publisher, replier: Replier, clock: Callable[[], float]) -> None:
        """Do one slice of input and one of planning."""
        now = clock()
        if self.master.leaving:
            return
        self.sender.mark_sent()
        self.history_requests.ask_nodes(now)
        backlog = self.intake.backlog
        for refused, refusal in backlog.turned_away:
            self.handler.turn_away(refused, refusal, now)
        backlog.turned_away.clear()
        while message := backlog.take(started := clock()):
            if message.queue in _PROBED:
                self.heard_at[message.queue] = now
            try:
                self.handler.take(message, now)
            except Exception:
                await self._recover_from(message, replier)
                return
            backlog.charge(message.queue, started, clock())
            if self.master.leaving or clock() - now > _INPUT_SLICE:
                break
        for queue, heard_at in self.heard_at.items():
            if now - heard_at > _DEAF_AFTER:
                raise BrokerLost(f"not even this head's own messages have come through {queue} for {_DEAF_AFTER} s")
        if self.intake.is_open and now - self._probed_at >= probe_interval(self.master.manager.cluster.config.timing):
            self._probed_at = now
            for queue in REQUEST_QUEUES:
                self._metrics.backlog.labels(queue.removeprefix("rmbus.")).set(backlog.count(queue))
            for queue in _PROBED:
                publisher.probe(queue, self.master.position.term, now)
        if not self.master.leaving:
            self._plan(clock())
            self.master.manager.answer_waiting(clock())
        errors = self.master.manager.recorder.errors
        while errors:
            app_id, error = errors.pop()
            self._metrics.errors.labels("plan").inc()
            log.error("an app could not be handled, and has been failed", app=app_id, exc_info=error)

    def _plan(self, now: float) -> None:
        manager = self.master.manager
        if now < self._plan_after or not manager.is_due(now):
            return
        started = time.perf_counter()
        try:
            manager.plan(now)
        except Exception:
            self._metrics.errors.labels("plan").inc()
            self._backoff = min(2 * self._backoff or 0.5, _LONGEST_BACKOFF)
            log.exception("planning failed", retry_in=self._backoff)
            manager.restart_scheduler()
            self._plan_after = now + self._backoff
            return
        self._metrics.cycle.observe(time.perf_counter() - started)
        unfinished = manager.scheduler.wake_at <= now or bool(manager.recorder.touched_apps)
        self._backoff, self._plan_after = 0, now if unfinished else now + manager.cluster.config.timing.min_cycle

    async def _recover_from(self, message: Input, replier: Replier) -> None:
        """The cluster may be half changed, so it is built again from the journal. The message must not come back."""
        self._metrics.errors.labels("message").inc()
        log.exception("a message could not be handled", request_id=message.delivery.header.properties.message_id)
        self._replica.step_down()
        reply = Refused("unavailable", "the head failed on this message, and it had no effect; see its log").reply()
        set_aside(replier, message, reply)
        answer(replier, message, reply)
        await message.channel.ack(message.delivery, multiple=False)
