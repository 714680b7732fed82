"""Keeps a head's index of the history whole, beside the task that owns the state and on a connection of its own."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import structlog

from rmbus.bus.errors import BrokerLost, BrokerRefusal
from rmbus.bus.link import Channel, Link, finish_closing
from rmbus.bus.topology import declare_history
from rmbus.cluster.cluster import Cluster
from rmbus.cluster.ledger import Series
from rmbus.failover import Unavailable
from rmbus.head.envelopes import is_from
from rmbus.head.metrics import Metrics
from rmbus.head.problems import Problems
from rmbus.head.settings import Settings
from rmbus.history.store import Store
from rmbus.history.supply import BROKER_SECONDS, Supply, publish
from rmbus.messages import names
from rmbus.messages.history import Records

log = structlog.get_logger()

INDEX_FILE = "history.sqlite"
_ROUND_SECONDS = 1


def expected_of(cluster: Cluster, now: float) -> list[Series]:
    """What has been sent, and is not yet too old to keep."""
    return [each for each in cluster.ledger.sent() if each.until >= now - cluster.config.history.keep]


class Historian:
    """Its troubles are its own: the head goes on without it."""

    def __init__(
        self,
        settings: Settings,
        cluster: Callable[[], Cluster | None],
        metrics: Metrics,
        problems: Problems,
        clock: Callable[[], float],
    ) -> None:
        self.store = Store(settings.state_dir / INDEX_FILE)
        self._settings = settings
        self._cluster = cluster
        self._metrics = metrics
        self._problems = problems
        self._clock = clock
        self._open: tuple[Link, Channel] | None = None

    async def send(self, message: Records) -> bool:
        """Returns whether the broker has confirmed it."""
        if not (opened := self._open):
            return False
        try:
            await publish(*opened, message)
        except (BrokerLost, BrokerRefusal) as error:
            opened[0].lose(error)
        return opened[0].loss is None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._run())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])
            await asyncio.gather(self.store.aclose(), finish_closing())

    async def _run(self) -> None:
        while True:
            try:
                if self._cluster():
                    await self._serve(await self._settings.brokers.connect("history", BROKER_SECONDS))
            except* BrokerRefusal as errors:
                mend = "`rmbus doctor` says how to mend that"
                self._problems.note("history", f"it can't use {names.HISTORY} ({errors.exceptions[0]}); {mend}")
                await asyncio.sleep(BROKER_SECONDS)
            except* Unavailable:
                await asyncio.sleep(_ROUND_SECONDS)  # The session says what is wrong with the broker.
            except* Exception:
                self._metrics.errors.labels("history").inc()
                log.exception("keeping the history failed; starting again")
                await asyncio.sleep(_ROUND_SECONDS)
            await asyncio.sleep(_ROUND_SECONDS / 10)

    async def _serve(self, link: Link) -> None:
        heads = {self._settings.brokers.user, *self._settings.config.access.heads}
        lost, supply = asyncio.Event(), Supply(link, self.store, lambda properties: is_from(heads, properties))
        link.on_loss = lost.set
        try:
            async with link.answering(BROKER_SECONDS):
                channel = await link.channel(confirms=True)
                await declare_history(channel)
            await supply.open(as_head=True)
            self._open = link, channel
            async with asyncio.TaskGroup() as group:
                group.create_task(supply.take_in())
                group.create_task(self._keep_whole(supply))
                await lost.wait()
                link.check()
        finally:
            self._open = None
            link.abandon()

    async def _keep_whole(self, supply: Supply) -> None:
        while True:
            cluster = self._cluster()
            expected = expected_of(cluster, self._clock()) if cluster else []
            keep = cluster and cluster.config.history.keep
            del cluster  # A head frees its old cluster as soon as it has built a new one.
            await asyncio.sleep(_ROUND_SECONDS)  # The latest records may still be on their way.
            if keep:
                await self.store.tidy(self._clock() - keep)
                await supply.mend(expected)
                missing = sum(hole.size for hole in self.store.spans.holes_in(expected))
                self._metrics.history_missing.set(missing)
                self._problems.note("history", self.store.trouble)
