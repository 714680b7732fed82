"""One request: when to send it again, and when to give up."""

import asyncio
import math
import uuid
from contextlib import suppress
from dataclasses import dataclass

from rmbus.bus.link import Channel, Link, Properties
from rmbus.messages import names
from rmbus.messages.codec import JSON

RESEND_HEADER = "x-rmbus-resend"
ORIGIN_HEADER = "x-rmbus-origin"  # It tells apart senders who give no name, so that each has a turn.
DIRECT_REPLY = "amq.rabbitmq.reply-to"
# Quick through the time that a takeover needs, then slow.
_RESEND_PAUSES = (0.5,) * 4 + (0.25,) * 4 + (0.5,) * 2
_LATER_PAUSE = 2
WATCH_PAUSE = 0.5
_LATENESS = 1  # A master looks for waits that are over twice a second.
_MARGIN = 0.05  # It lets a failure to connect come first, as that knows the causes.


@dataclass
class LastAnswer:
    """The last answer to a caller's requests on one queue. A master answers them in about the order that they came."""

    asked_at: float = -math.inf
    answered_at: float = -math.inf


class Exchange:
    def __init__(
        self,
        queue: str,
        last_answer: LastAnswer,
        body: bytes,
        request_id: str,
        sender: str | None,
        timeout: float,
        wait: float,
    ) -> None:
        self.correlation = uuid.uuid4().hex
        self.replies: asyncio.Queue[bytes | None] = asyncio.Queue()  # None says that a link or a master was lost.
        self.sends = 0
        self.origin: str | None = None
        self.last_loss = ""
        self.wait = wait and wait + _LATENESS
        self._queue, self._body, self._request_id, self._sender = queue, body, request_id, sender
        self._last_answer, self._timeout = last_answer, timeout
        self._now = asyncio.get_running_loop().time
        self._asked_at = self._now()
        self._due = self._now() + self.wait
        self._is_forgotten = False
        self._deadline = self._next_deadline()
        self.limit = asyncio.timeout_at(self._deadline + _MARGIN)

    @property
    def time_left(self) -> float:
        return max(self._deadline - self._now(), 0.001)

    def hear_reply(self, body: bytes) -> None:
        if not self.wait:
            self._last_answer.asked_at, self._last_answer.answered_at = self._asked_at, self._now()
        self.replies.put_nowait(body)

    def hear_of_master(self, *, is_new: bool) -> None:
        if self.wait and not self.limit.expired():
            # The first master that is heard of counts as new. If it has the request, it drops the repeat.
            if is_new:
                self._due, self._is_forgotten = self._now() + self.wait, True
                self.replies.put_nowait(None)
            self._deadline = self._next_deadline()
            self.limit.reschedule(self._deadline + _MARGIN)

    async def run(self, link: Link, channel: Channel) -> bytes:
        self._due = self._now() + self.wait
        while True:
            self._is_forgotten = False
            pause = _RESEND_PAUSES[self.sends] if self.sends < len(_RESEND_PAUSES) else _LATER_PAUSE
            await channel.publish(names.INPUT_EXCHANGE, self._queue, self._body, self._properties())
            self.sends += 1
            until = max(self._due, self._now()) + pause + len(self._body) / 1e6
            while until > self._now() and not self._is_forgotten:
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(until):
                        if (reply := await self.replies.get()) is not None:
                            return reply
                        link.check()
                # While the master answers those ahead of it, a resend would only make the line longer.
                if self._last_answer.asked_at < self._asked_at:
                    until = max(until, self._last_answer.answered_at + pause)

    def _next_deadline(self) -> float:
        return min(self._now() + WATCH_PAUSE, self._due) + self._timeout

    def _properties(self) -> Properties:
        headers = {RESEND_HEADER: self.sends, ORIGIN_HEADER: self.origin}
        return Properties(
            content_type=JSON,
            delivery_mode=2,
            user_id=self._sender,
            message_id=self._request_id,
            correlation_id=self.correlation,
            reply_to=DIRECT_REPLY,
            expiration=str(max(round(self.time_left * 1000), 1)),
            headers={name: value for name, value in headers.items() if value} or None,
        )
