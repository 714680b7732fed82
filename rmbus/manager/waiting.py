"""Requests that wait for news, so that nobody has to poll.

A request sleeps under a topic, such as an app's id. News of the topic wakes it, and it joins its sender's queue.
`serve` then goes round the senders, and each request that it reaches is answered or goes back to sleep.

The core reads no clock, so the time that this takes is estimated from the size of the replies. One call of `serve`
spends a slice at most, and one sender gets a bounded part of each second.
"""

import math
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from rmbus.messages.apps import AppReply, AppsReply, LogsReply
from rmbus.messages.masters import AllocateReply
from rmbus.messages.replies import Refused, Reply

MAX_WAITING_OF_USER = 5000
SHARE_OF_USER = 0.25
SLICE_SECONDS = 0.025
_BURST_SECONDS = 0.25
_TOPICS_WITH_SHARED_REPLIES = 64
# What it costs to look at a request, to send a reply, and to build or send one entry of a reply.
_LOOK_SECONDS = 50e-6
_REPLY_SECONDS = 250e-6
_BUILD_SECONDS = 5e-6
_SEND_SECONDS = 2e-6

Ticket = object  # Whatever the head needs to send the reply.
Answer = Callable[[bool], Reply | None]  # It must give a reply when it is told that this is its last chance.


@dataclass(slots=True, eq=False)
class _Waiter:
    topic: str
    ticket: Ticket
    deadline: float
    answer: Answer


class Waiting:
    def __init__(self) -> None:
        self.replies: list[tuple[Ticket, Reply]] = []
        self.stirred: set[str] = set()  # Topics whose news is not in the state feed.
        self._asleep: dict[str, dict[str | None, list[_Waiter]]] = {}
        self._awake: OrderedDict[str | None, deque[_Waiter]] = OrderedDict()
        self._of_user: Counter[str | None] = Counter()
        self._rests_until: dict[str | None, float] = {}
        self._shared: dict[str, dict[Hashable, Reply]] = {}
        self._spent = 0.0

    def add(self, topic: str, sender: str | None, ticket: Ticket, deadline: float, answer: Answer) -> None:
        if self._of_user[sender] >= MAX_WAITING_OF_USER:
            raise Refused("unavailable", f"{MAX_WAITING_OF_USER} of this user's requests are waiting already")
        self._of_user[sender] += 1
        self._put_to_sleep(sender, _Waiter(topic, ticket, deadline, answer))

    def shared(self, topic: str, view: Hashable, build: Callable[[], Reply]) -> Reply:
        """For an `Answer`: the one reply to all who ask for this view of the topic, until it has news again."""
        if topic not in self._shared and len(self._shared) >= _TOPICS_WITH_SHARED_REPLIES:
            del self._shared[next(iter(self._shared))]
        replies = self._shared.setdefault(topic, {})
        if view not in replies:
            replies[view] = build()
            self._spent += _BUILD_SECONDS * _entries_in(replies[view])
        return replies[view]

    def poke_soon(self, topic: str) -> None:
        self.stirred.add(topic)

    def wake(self, changed: Iterable[str]) -> None:
        """Wake those who wait for these topics, or for the stirred ones."""
        topics, self.stirred = self.stirred.union(changed), set()
        for topic in topics.intersection(self._shared):
            del self._shared[topic]
        for topic in sorted(topics.intersection(self._asleep)):
            for sender, waiters in self._asleep.pop(topic).items():
                self._awake.setdefault(sender, deque()).extend(waiters)

    def topics(self) -> list[str]:
        return [*self._asleep, *self._shared]

    def expire(self, now: float) -> None:
        for topic, by_sender in self._asleep.items():
            if any(waiter.deadline <= now for waiters in by_sender.values() for waiter in waiters):
                self.stirred.add(topic)
        self._rests_until = {user: end for user, end in self._rests_until.items() if end > now - _BURST_SECONDS}

    def serve(self, now: float) -> None:
        """Do one slice. Nothing is served while earlier replies wait for their batch."""
        if self.replies:
            return
        self._spent, resting = 0.0, 0
        while resting < len(self._awake) and self._spent < SLICE_SECONDS:
            sender = next(iter(self._awake))
            self._awake.move_to_end(sender)
            if self._rests_until.get(sender, now) > now:
                resting += 1
            else:
                resting = 0
                self._serve_one(sender, now)
        if not self._awake:
            self._shared.clear()

    def _serve_one(self, sender: str | None, now: float) -> None:
        waiter, spent_before = self._awake[sender].popleft(), self._spent
        if not self._awake[sender]:
            del self._awake[sender]
        self._spent += _LOOK_SECONDS
        if reply := waiter.answer(waiter.deadline <= now):
            self.replies.append((waiter.ticket, reply))
            self._of_user[sender] -= 1
            self._spent += _REPLY_SECONDS + _SEND_SECONDS * _entries_in(reply)
        else:
            self._put_to_sleep(sender, waiter)
        rested = max(self._rests_until.get(sender, -math.inf), now - _BURST_SECONDS)
        self._rests_until[sender] = rested + (self._spent - spent_before) / SHARE_OF_USER

    def _put_to_sleep(self, sender: str | None, waiter: _Waiter) -> None:
        self._asleep.setdefault(waiter.topic, {}).setdefault(sender, []).append(waiter)


def _entries_in(reply: Reply) -> int:
    match reply:
        case AppReply():
            return len(reply.app.tasks or ()) + sum(8 + len(word) for word in reply.app.command or ()) // 200
        case AppsReply():
            return 15 * len(reply.apps)
        case AllocateReply():
            return len(reply.allocated) + len(reply.completed) + len(reply.resized) + len(reply.nodes)
        case LogsReply():
            return len(reply.data) // 200
    return 0
