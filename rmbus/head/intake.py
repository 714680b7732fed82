"""A master's consumers on the input queues."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial

from rmbus.bus.errors import BrokerLost, BrokerRefusal
from rmbus.bus.link import Channel, Delivery, Link
from rmbus.head.backlog import REQUEST_QUEUES, Backlog, Input, OwnerOf
from rmbus.head.publisher import PROBE
from rmbus.messages import names

# Reports may be large, and heartbeats are many. Requests are read far ahead, to find each sender's behind a flood.
_PREFETCH = {names.ADMIN: 60_000, names.APPS: 60_000, names.ORCHESTRATOR: 256, names.AGENTS: 2000}
_HEARTBEATS_IN_A_RUN = 500


class Intake:
    """Heartbeats come by a link of their own, or all else would wait in the socket behind a backlog of them."""

    def __init__(
        self,
        link: Link,
        heartbeats: Link,
        term: int,
        wake: Callable[[], object],
        clock: Callable[[], float],
        owner_of: OwnerOf,
    ) -> None:
        self._clock = clock
        self._wake = wake
        self.backlog = Backlog(link.address.user, owner_of)
        self._channels: list[Channel] = []
        links = dict.fromkeys(_PREFETCH, link) | {names.AGENTS: heartbeats}
        self._opening = asyncio.gather(*(self._consume(links[queue], queue, term) for queue in links))

    @property
    def is_open(self) -> bool:
        return self._opening.done()

    async def close(self) -> None:
        """What has not been acknowledged goes back to its queue."""
        await self._opening
        await asyncio.gather(*(channel.close() for channel in self._channels))

    async def _consume(self, link: Link, queue: str, term: int) -> None:
        try:
            channel = await link.channel()
            self._channels.append(channel)
            # A frozen master keeps its consumers, so the newer term must outrank them.
            await channel.consume(queue, partial(self._deliver, queue, channel), _PREFETCH[queue], x_priority=term)
        except (BrokerLost, BrokerRefusal) as error:
            link.lose(error)
        self._wake()

    def _deliver(self, queue: str, channel: Channel, delivery: Delivery) -> None:
        self.backlog.add(Input(queue, channel, delivery, self._clock()))
        self._wake()


async def acknowledge(inputs: Iterable[Input]) -> None:
    """Requests are handled out of their queue's order. In the other queues the last stands for all before it."""
    lasts = {}
    for each in inputs:
        if each.queue in REQUEST_QUEUES:
            await each.channel.ack(each.delivery, multiple=False)
        elif each.queue != names.AGENTS or _ends_a_run(each.delivery):
            lasts[each.queue] = each
    for last in lasts.values():
        await last.channel.ack(last.delivery, multiple=True)


def _ends_a_run(delivery: Delivery) -> bool:
    """Each acknowledgement is a write to the broker's disk, so heartbeats are acknowledged in runs.

    A run ends at the next probe. So a new master may hear half a second's heartbeats again, which does no harm.
    """
    return delivery.header.properties.message_type == PROBE or delivery.delivery_tag % _HEARTBEATS_IN_A_RUN == 0
