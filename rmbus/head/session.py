"""One spell of being connected. Its `run` is the one task that owns the state; callbacks only enqueue and wake it."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from rmbus.bus.errors import BrokerLost, BrokerRefusal
from rmbus.bus.link import Link
from rmbus.bus.replier import Replier
from rmbus.bus.streams import StreamReader, offset_of
from rmbus.bus.topology import declare_topology
from rmbus.head.announcer import Announcer
from rmbus.head.envelopes import answer, send_replies, set_aside
from rmbus.head.handler import Handled
from rmbus.head.historian import Historian
from rmbus.head.history_requests import HistoryRequests
from rmbus.head.history_sender import HistorySender
from rmbus.head.intake import Intake, acknowledge
from rmbus.head.journal_reader import JournalReader
from rmbus.head.master_loop import MasterLoop
from rmbus.head.metrics import Metrics
from rmbus.head.publisher import Publisher, full_state_in
from rmbus.head.relay import Relay
from rmbus.head.settings import Settings
from rmbus.journal.master import Committed
from rmbus.journal.replica import Replica
from rmbus.manager.manager import Manager
from rmbus.manager.recorder import Notice
from rmbus.messages import names

_TICK = 0.05
_SILENT_AFTER = 5  # A head reads its own presence twice a second.
_LONG_STEP = 0.25
_OPEN_SECONDS = 10
_REDECLARE_SECONDS = 5


class Parts(NamedTuple):
    """What outlives a connection."""

    settings: Settings
    replica: Replica[Handled]
    announcer: Announcer
    metrics: Metrics
    clock: Callable[[], float]
    historian: Historian


class Session:
    """Strangers' input has a connection of its own, apart from the journal's. So have replies and heartbeats."""

    _publisher: Publisher
    _states: StreamReader | None = None
    _beside_master: list[asyncio.Task[None]]

    def __init__(self, parts: Parts, trusted: Link, untrusted: Link, heartbeats: Link) -> None:
        self.heard_at, self._busy_since_heard = parts.clock(), 0.0
        self._settings, self._replica, self._announcer, self._metrics, self._clock, self._historian = parts
        self._trusted, self._untrusted, self._heartbeats = trusted, untrusted, heartbeats
        self._sampled_at = self._processor_time = 0.0
        self._woken = asyncio.Event()
        trusted.on_loss = untrusted.on_loss = heartbeats.on_loss = self.wake
        heads = {self._settings.brokers.user, *self._settings.config.access.heads}
        self._journal = JournalReader(trusted, heads, self.wake)
        self._replier = Replier(self._settings.brokers)
        self._master_loop: MasterLoop | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def wake(self) -> None:
        self._woken.set()

    async def run(self, stopping: asyncio.Event) -> None:
        """Returns once it has stopped in good order. Raises when the broker fails it."""
        loop = asyncio.get_running_loop()
        try:
            async with self._trusted.answering(_OPEN_SECONDS) as watchdog:
                await self._open()
                self._put_off(watchdog, loop.time())
                while not stopping.is_set() or self._replica.master:
                    if stopping.is_set():
                        self._replica.resign()
                        self._announcer.is_leaving = True
                    await self._step()
                    self._put_off(watchdog, loop.time())
                    await self._rest(loop)
                await self._say_goodbye()
        finally:
            self._replica.disconnect()
            self._replica.committed.clear()
            self._replier.close()
            if self._master_loop:
                self._master_loop.history_requests.close()
            for task in self._tasks:
                task.cancel()

    def _put_off(self, watchdog: asyncio.Timeout, now: float) -> None:
        """It moves a second at a time, as a new timer for every step would cost more than many steps do."""
        earliest = now + _OPEN_SECONDS + self._replica.lease
        if (watchdog.when() or 0) < earliest:
            watchdog.reschedule(earliest + 1)

    async def _open(self) -> None:
        channel = await self._untrusted.channel()
        await declare_topology(channel)
        self._publisher = await Publisher.open(self._trusted)
        *_, events = self._publisher.outlets
        events.take_over(self._announcer.unconfirmed)
        for outlet in self._publisher.outlets:
            self._start(outlet.pump())
        self._start(self._publisher.pump_states())
        await self._replier.connect()
        await self._journal.read_from("next")
        self._replica.connect()
        self.heard_at = self._clock()

        async def keep_declared() -> None:
            """Nothing else would notice that a queue that no head consumes, or a binding, has been deleted."""
            while True:
                await asyncio.sleep(_REDECLARE_SECONDS)
                if self._master_loop:
                    await declare_topology(channel)

        self._start(keep_declared())

    async def _step(self) -> None:
        replica = self._replica
        if await self._journal.drain(replica.loader, lambda offset, body: replica.read(offset, body, self._clock())):
            self.heard_at, self._busy_since_heard = self._clock(), 0
        if replica.is_loaded and replica.cluster is None:
            self._journal.refuse_strangers_journal()
        await self._follow_role()
        for link in (self._trusted, self._untrusted, self._heartbeats):
            link.check()
        if self._clock() - self.heard_at - self._busy_since_heard > _SILENT_AFTER:
            raise BrokerLost(f"the journal has been silent for {_SILENT_AFTER} s; the broker may have an alarm")
        with self._working():
            if self._master_loop:
                await self._answer_state_queries(self._master_loop)
                await self._master_loop.work(self._publisher, self._replier, self._clock)
            replica.tick(self._clock())
        for body in replica.outbox:
            self._publisher.journal(body)
        replica.outbox.clear()
        self._send_events()

    @contextmanager
    def _working(self) -> Iterator[None]:
        """A head hears nothing while it computes. Processor time tells that apart from being frozen."""
        started = self._clock()
        if started - self._sampled_at > _TICK:  # Reading it is a system call, which is too dear for every step.
            self._sampled_at, self._processor_time = started, time.thread_time()
        yield
        now = self._clock()
        if now - started > _LONG_STEP and time.thread_time() - self._processor_time > _LONG_STEP:
            self._busy_since_heard += now - started
            self._replica.note_long_step(now - started, now)

    async def _rest(self, loop: asyncio.AbstractEventLoop) -> None:
        """Even a busy head lets the loop turn a few times, which is what a scrape or a delivery needs."""
        busy = self._master_loop is not None and self._master_loop.is_busy(self._clock())
        timer = loop.call_later(0.002 if busy else _TICK, self.wake)
        await self._woken.wait()
        self._woken.clear()
        timer.cancel()

    async def _follow_role(self) -> None:
        replica = self._replica
        term = replica.history.position.term if replica.history else 0
        if replica.is_loaded:
            self._announcer.boot(term)
        while replica.committed:
            await self._release(replica.committed.popleft())
        if self._master_loop and self._master_loop.master is not replica.master:
            self._end_term(self._master_loop)
        if replica.master and not self._master_loop:
            await self._begin_term(replica.master.manager, term)
        elif replica.follows_a_master:
            self._announcer.take_role("backup", term)

    async def _begin_term(self, manager: Manager, term: int) -> None:
        metrics, clock = self._metrics, self._clock
        intake = Intake(self._untrusted, self._heartbeats, term, self.wake, clock, manager.roles.owner_of_task)
        sender = HistorySender(manager.recorder, self._historian)
        history_requests = HistoryRequests(manager, self._historian.store, sender, self._replier, metrics, clock)
        self._master_loop = MasterLoop(self._replica, intake, sender, history_requests, metrics, clock())
        relay = Relay(self._settings.brokers, manager.cluster, metrics, clock)
        self._beside_master = [self._start(relay.run()), self._start(sender.run())]
        self._states = await StreamReader.open(self._untrusted, names.STATE, "next", self.wake)
        self._announcer.take_role("master", term)

    def _end_term(self, master_loop: MasterLoop) -> None:
        for task in self._beside_master:
            task.cancel()
        master_loop.history_requests.close()
        self._start(master_loop.intake.close())
        if self._states:
            self._start(self._states.close())
        self._master_loop = self._states = None

    async def _release(self, committed: Committed[Handled]) -> None:
        self._metrics.commit.observe(self._clock() - committed.sealed_at)
        if self._master_loop and committed.term == self._master_loop.master.position.term:
            self._master_loop.sender.committed = committed.batch.last_record
        for order in committed.batch.orders:
            self._publisher.order(order, self._replica.history.log if self._replica.history else "")
        send_replies(self._replier, committed.batch.late_replies)
        for state in committed.batch.states:
            self._publisher.state(state)
        for notice in committed.batch.notices:
            self._announcer.announce(notice, committed.term)
        if self._master_loop:
            self._metrics.count_decisions(committed.batch.facts, self._master_loop.master.manager.cluster)
        for message, reply, understood in committed.held:
            if reply:
                answer(self._replier, message, reply)
                if not understood:
                    set_aside(self._replier, message, reply)
        await acknowledge(handled.input for handled in committed.held)

    async def _answer_state_queries(self, master_loop: MasterLoop) -> None:
        """Only by reading the state stream can a master learn where a full state lies in it."""
        assert self._states
        while self._states.arrived:
            delivery = self._states.take()
            master_loop.heard_at[names.STATE] = self._clock()
            if full := full_state_in(delivery.header.properties.message_id):
                for message, reply, _ in master_loop.handler.note_full_state(offset_of(delivery), *full):
                    assert reply
                    answer(self._replier, message, reply)
        await self._states.acknowledge()

    def _send_events(self) -> None:
        while self._announcer.unsent:
            self._publisher.event(self._announcer.unsent.popleft())

    async def _say_goodbye(self) -> None:
        history = self._replica.history
        self._announcer.announce(Notice("shutdown"), history.position.term if history else 0)
        self._send_events()
        await asyncio.gather(self._publisher.flush(), self._replier.flush())

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        async def guarded() -> None:
            try:
                await work
            except (BrokerLost, BrokerRefusal) as error:
                self._trusted.lose(error)

        task = asyncio.create_task(guarded())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
