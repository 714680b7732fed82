"""Ended work and usage, from Python."""

from collections.abc import AsyncGenerator
from typing import Any

from rmbus.client.client import Client
from rmbus.client.keywords import checked, moment_of
from rmbus.messages.history import (
    Gap,
    HistoryReply,
    QueryHistory,
    QueryUsage,
    Record,
    UsageReply,
    UsageRow,
)


class History:
    """`gaps` are what the master's index lacked at the last call. Fields that no master would take raise ValueError."""

    def __init__(self, client: Client) -> None:
        self.gaps: list[Gap] = []
        self._client = client

    async def find(self, **fields: Any) -> AsyncGenerator[Record, None]:
        """The last to end comes first. `fields` are those of `query_history`, where `limit` is the size of a page."""
        times = {name: moment_of(fields[name], looking_back=True) for name in ("since", "until") if fields.get(name)}
        query = checked(fields | times, QueryHistory)
        while True:
            page = await self._client.request(query, HistoryReply)
            self.gaps = page.gaps
            for record in page.records:
                yield record
            if page.next is None:
                return
            query.after = page.next

    async def usage(self, **fields: Any) -> list[UsageRow]:
        """`fields` are those of `query_usage`."""
        reply = await self._client.request(checked(fields, QueryUsage), UsageReply)
        self.gaps = reply.gaps
        return reply.rows
