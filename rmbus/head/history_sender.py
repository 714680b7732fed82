"""A master's part in keeping the history: it puts committed records into its own index, and into the stream."""

import asyncio

from rmbus.cluster.ledger import START, HistorySent, Mark
from rmbus.head.historian import Historian
from rmbus.history.index import next_message
from rmbus.manager.recorder import Recorder
from rmbus.messages.history import Records

_GATHER_SECONDS = 0.5


class HistorySender:
    """Lives for one term. It starts with all that earlier masters had not marked as sent."""

    def __init__(self, recorder: Recorder, historian: Historian) -> None:
        recorder.keeps_history = True
        self.committed = START  # The cluster is ahead of the journal, and its later records may never count.
        self._recorder = recorder
        self._historian = historian
        self._filed = self._sent = self._marked = START
        self._filing = asyncio.Lock()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_GATHER_SECONDS)
            # A broker may lose what it has confirmed, so a record is in one index before it counts as sent.
            await self.file()
            while (message := self._next(self._sent, self._filed)) and await self._historian.send(message):
                self._sent = message.term, message.last

    async def file(self) -> None:
        """Bring the master's own index up to this moment."""
        through = self.committed
        async with self._filing:
            while message := self._next(self._filed, through):
                await self._historian.store.add(message)
                self._filed = message.term, message.last

    def mark_sent(self) -> None:
        """Only the task that owns the state may call this."""
        if self._marked != self._sent:
            self._marked = self._sent
            self._recorder.record(HistorySent(*self._sent))

    def _next(self, after: Mark, through: Mark) -> Records | None:
        return next_message(self._recorder.cluster.ledger, after, through)
