"""The input that a master has read and not yet handled: whose each message is, and how much one sender may have."""

import math
from collections.abc import Callable
from typing import NamedTuple

from rmbus.bus.exchange import ORIGIN_HEADER, RESEND_HEADER
from rmbus.bus.link import Channel, Delivery, Properties
from rmbus.config.units import show_duration
from rmbus.head.fair_queue import FairQueue, Lane, Path
from rmbus.head.publisher import PROBE
from rmbus.messages import names
from rmbus.messages.codec import MIB
from rmbus.messages.replies import Refused

# Anyone may write to these. The others are handled in order, which their probes rely on.
REQUEST_QUEUES = (names.APPS, names.ADMIN)
LONGEST_WAIT = 600  # The broker closes the channel of a consumer that keeps a message for 30 minutes.
_RETRY_SECONDS = 1


OwnerOf = Callable[[str, str], str | None]


class Input(NamedTuple):
    queue: str
    channel: Channel
    delivery: Delivery
    arrived: float


class Bound(NamedTuple):
    messages: int
    size: int

    def is_reached_by(self, lane: Lane[Input] | None) -> bool:
        return lane is not None and (lane.count >= self.messages or lane.size >= self.size)


OF_USER = Bound(20_000, 128 * MIB)  # All who give no name count as one user.
OF_ORIGIN = Bound(10_000, 64 * MIB)
# While a queue is crowded, each sender may have much less. So there is always room to read a newcomer's request.
CROWDED = Bound(50_000, 256 * MIB)
WHILE_CROWDED = Bound(100, MIB)


class Backlog:
    """`own_user` is the head's broker user. `owner_of` gives the owner of a task, if an account may speak for it."""

    def __init__(self, own_user: str, owner_of: OwnerOf = lambda _account, _task: None) -> None:
        self._owner_of = owner_of
        self._own_user = own_user
        self._fair: FairQueue[Input] = FairQueue(names.INPUT_QUEUES, rationed=REQUEST_QUEUES)
        self._calls: set[tuple[object, ...]] = set()
        self.turned_away: list[tuple[Input, Refused | None]] = []  # With no refusal, no reply is due.
        self.charge = self._fair.charge

    def __bool__(self) -> bool:
        return bool(self._fair or self.turned_away)

    def count(self, queue: str) -> int:
        return self._fair.queues[queue].count

    def add(self, message: Input) -> None:
        if message.queue not in REQUEST_QUEUES:
            self._fair.add(message.queue, message)
            return
        properties = message.delivery.header.properties
        sender, call = self._sender_of(properties), _call_of(properties)
        if call in self._calls and RESEND_HEADER in (properties.headers or ()):
            self.turned_away.append((message, None))  # The first copy is still waiting, and will be answered.
        elif refusal := self._refusal_of(message.queue, sender):
            self.turned_away.append((message, refusal))
        else:
            if call:
                self._calls.add(call)
            self._fair.add(message.queue, message, sender, _size_of(message.delivery))

    def take(self, now: float) -> Input | None:
        """The message whose turn it is. Its cost must then be given to `charge`."""
        message = self._fair.take(now)
        if message and message.queue in REQUEST_QUEUES and (call := _call_of(message.delivery.header.properties)):
            self._calls.discard(call)
        return message

    def _sender_of(self, properties: Properties) -> Path:
        """The broker vouches for a user. An origin is only a claim, so it divides the one share of the nameless.

        An agent names a task as the origin, whose requests then take their turns with those of its owner.
        """
        origin = (properties.headers or {}).get(ORIGIN_HEADER)
        if properties.user_id is None:
            return None, origin if isinstance(origin, str) else properties.reply_to
        if isinstance(origin, str) and (owner := self._owner_of(properties.user_id, origin)):
            return (owner,)
        is_probe = properties.message_type == PROBE and properties.user_id == self._own_user
        return ((PROBE,),) if is_probe else (properties.user_id,)

    def _refusal_of(self, queue: str, sender: Path) -> Refused | None:
        lane = self._fair.queues[queue]
        is_crowded = CROWDED.is_reached_by(lane)
        for key, bound in zip(sender, (OF_USER, OF_ORIGIN), strict=False):
            if key not in lane.lanes:
                break
            lane = lane.lanes[key]
            if (WHILE_CROWDED if is_crowded else bound).is_reached_by(lane):
                waiting = f"{lane.count} of this sender's requests ({lane.size / MIB:.0f} MiB) are waiting in {queue}"
                return _try_again(waiting)
        return None


def has_expired(message: Input, now: float) -> bool:
    """Whether the broker would have dropped the request by now, had the master not read ahead."""
    life = message.delivery.header.properties.expiration or ""
    seconds = int(life) / 1000 if life.isdecimal() else math.inf
    return message.queue in REQUEST_QUEUES and now - message.arrived > seconds


def refuse_if_overdue(message: Input, now: float) -> None:
    if message.queue in REQUEST_QUEUES and now - message.arrived > LONGEST_WAIT:
        raise _try_again(f"it has waited over {show_duration(LONGEST_WAIT)} behind this sender's other requests")


def _try_again(cause: str) -> Refused:
    return Refused(
        "unavailable", f"{cause}, so this one was not taken; try again in {_RETRY_SECONDS} s", _RETRY_SECONDS
    )


def _call_of(properties: Properties) -> tuple[object, ...] | None:
    if properties.reply_to and properties.correlation_id:
        return properties.user_id, properties.reply_to, properties.correlation_id, properties.message_id
    return None


def _size_of(delivery: Delivery) -> int:
    """Headers count too, as they may be far larger than a body."""
    headers = delivery.header.properties.headers
    return len(delivery.body) + (len(repr(headers)) if headers else 0)
