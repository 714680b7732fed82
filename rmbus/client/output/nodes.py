"""Reading from one node: through the relay, or through the master if the node or the account is too old for that."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from rmbus.client.channel import Channels
from rmbus.client.client import Client, RequestFailed
from rmbus.client.output.sources import Progress, Source
from rmbus.failover import Unavailable
from rmbus.messages.apps import LogsReply, ReadLogs
from rmbus.messages.channels import MAX_CURSORS, MAX_READ_BYTES, Piece, Pieces, Read

NODE_PATIENCE = 60  # How long a follower waits for the node of a task that has ended. Its agent may be restarting.
_FIRST_PAUSE, _LONGEST_PAUSE = 1, 8
_FIRST_POLL, _LONGEST_POLL = 0.01, 0.5
_REQUESTS_AT_ONCE = 64
_BYTES_IN_FLIGHT = 32 * 2**20
_LEAST_READ_BYTES = 16 * 1024
_decode_pieces = msgspec.msgpack.Decoder(Pieces).decode


@dataclass
class Reading:
    """What the readers of one app's nodes share."""

    client: Client
    app_id: str
    channels: Channels
    follow: bool
    attending: bool = False
    files: dict[str, Progress] = field(default_factory=dict)
    requests: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_REQUESTS_AT_ONCE))


def share_of(nodes: int) -> int:
    """The most to ask of each, so that their answers together stay bounded."""
    return min(max(_BYTES_IN_FLIGHT // nodes, _LEAST_READ_BYTES), MAX_READ_BYTES)


class NodeReader:
    def __init__(self, reading: Reading, node: str) -> None:
        self._reading = reading
        self._node = node
        self._has_relay = True
        self._seq = 0
        self._resend_at = 0.0  # When the read that awaits an answer is sent again. 0 if there is none.
        self._pause: float = _FIRST_PAUSE
        self._poll = _FIRST_POLL
        self._quiet = 0  # How many streams in a row the master has had no news of.
        self._silence = 0.0  # For how long an answer has been due, while a master was there.
        self._trouble = ""  # What the relay or the master last said of the node.
        self._is_stirred = False

    def stir(self) -> None:
        """The sources have changed, so the read that waits is out of date."""
        self._is_stirred, self._poll = True, _FIRST_POLL
        self._reading.channels.interrupt(self._node)

    async def read(self, sources: list[Source], most: int) -> list[Source]:
        """One exchange. Returns the sources that had their turn, which may be none."""
        if not self._has_relay:
            return await self._read_through_master(sources)
        reading, sources = self._reading, sources[:MAX_CURSORS]
        if self._is_stirred or not self._resend_at:
            self._is_stirred, self._seq = False, self._seq + 1
            await self._send(
                Read(self._seq, [each.cursor() for each in sources], most, reading.follow, reading.attending)
            )
            self._resend_at = time.monotonic() + self._pause
        frame = await reading.channels.receive(
            self._node, 0 if self._is_stirred else self._resend_at - time.monotonic()
        )
        if frame is None:
            if time.monotonic() < self._resend_at:
                return []
            waited, self._pause, self._resend_at = self._pause, min(2 * self._pause, _LONGEST_PAUSE), 0
            return await self._bear_silence(sources, waited)
        match frame.trouble:
            case None:
                return self._take(sources, _decode_pieces(frame.payload))
            case "no_channels":
                self._has_relay = False
            case "bad_permit":
                with suppress(Unavailable):
                    await reading.channels.renew(older_than=_FIRST_PAUSE)
            case "node_removed":
                return _give_up(sources, f"{self._node} has been removed from the cluster")
            case "node_lost":
                self._trouble = f"{self._node} is lost"
                return _give_up([each for each in sources if self._is_hopeless(each)], self._trouble)
        return []

    async def keep_attending(self, source: Source) -> None:
        """Say that the reader is slow, and has not gone."""
        if self._has_relay:
            await self._send(Read(self._seq, [], 0, attending=True))
        else:
            with suppress(Unavailable, RequestFailed):
                await self._ask_master(source)

    async def _send(self, read: Read) -> None:
        await self._reading.channels.send(self._node, msgspec.msgpack.encode(read))

    def _take(self, sources: list[Source], answer: Pieces) -> list[Source]:
        """The answer to an earlier read is as true as any, but the last one's is still to come."""
        self._silence, self._trouble, self._pause = 0, "", _FIRST_PAUSE
        if answer.seq == self._seq:
            self._resend_at = 0
        by_key, served = {each.key: each for each in sources}, []
        for piece in answer.pieces:
            if source := by_key.get((piece.task, piece.attempt, piece.stream)):
                source.take(piece, self._reading.files, follow=self._reading.follow)
                served.append(source)
        return served

    def _is_hopeless(self, source: Source) -> bool:
        """Whether a lost node is not worth waiting for. The master has waited for it before it ends an attempt."""
        return not self._reading.follow or source.attempt.cause == "node_lost"

    async def _bear_silence(self, sources: list[Source], seconds: float) -> list[Source]:
        """A running task may be silent for ever. For the others an answer is due."""
        reading = self._reading
        due = [each for each in sources if each.has_ended or not reading.follow]
        self._silence = self._silence + seconds if due else 0
        try:
            if due:
                await reading.channels.renew(older_than=_FIRST_PAUSE)
        except Unavailable:
            if not reading.follow:
                raise
            self._silence = 0  # With no master there is no relay, and the node is not to blame.
        if self._silence < (NODE_PATIENCE if reading.follow else reading.client.timeout):
            return []
        return _give_up(due, self._trouble or f"{self._node} did not answer")

    async def _read_through_master(self, all_sources: list[Source]) -> list[Source]:
        """A request for each stream. It pauses once all have had a turn with no news."""
        sources, started, self._is_stirred = all_sources[:_REQUESTS_AT_ONCE], time.monotonic(), False
        outcomes = await asyncio.gather(*map(self._read_one, sources))
        self._quiet += len(sources)
        if any(outcomes):
            self._poll, self._quiet = _FIRST_POLL, 0
        elif self._quiet >= len(all_sources) and not self._is_stirred:
            self._quiet = 0
            await self._reading.channels.receive(self._node, self._poll)  # A pause that `stir` ends.
            self._poll = min(2 * self._poll, _LONGEST_POLL)
        if unanswered := [each for each, outcome in zip(sources, outcomes, strict=True) if outcome is None]:
            await self._bear_silence(unanswered, time.monotonic() - started)
        else:
            self._silence = 0
        return sources

    async def _read_one(self, source: Source) -> bool | None:
        """Whether there was news. None if there was no answer."""
        follow = self._reading.follow
        try:
            reply = await self._ask_master(source)
        except Unavailable:
            if not follow:
                raise
            return None
        except RequestFailed as error:
            self._trouble = str(error)
            if error.error == "unavailable" and not self._is_hopeless(source):
                return None
            source.give_up(self._trouble)
            return True
        complete = reply.complete or not (reply.data or reply.cause or follow)
        piece = Piece(*source.key, reply.offset, reply.data, complete, reply.cause, file=reply.file)
        source.take(piece, self._reading.files, follow=follow)
        return bool(reply.data) or complete

    async def _ask_master(self, source: Source) -> LogsReply:
        reading = self._reading
        request = ReadLogs(reading.app_id, *source.key, source.progress.offset, attending=reading.attending)
        async with reading.requests:
            return await reading.client.request(request, LogsReply)


def _give_up(sources: list[Source], cause: str) -> list[Source]:
    for source in sources:
        if not source.is_done:
            source.give_up(cause)
    return sources
