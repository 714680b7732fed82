"""Changing queued work, from Python."""

from collections.abc import Sequence
from typing import TypedDict, Unpack

from rmbus.client.client import Client, RequestFailed
from rmbus.client.keywords import Update, checked, request_from
from rmbus.messages import apps, queued
from rmbus.messages.replies import Reply


class Selection(TypedDict, total=False):
    """Work must match each that is given."""

    ids: Sequence[str]
    users: Sequence[str]
    names: Sequence[str]
    classes: Sequence[str]
    nodes: Sequence[str]


class QueuedWork:
    """The part of `Apps` that changes work after it was submitted."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def hold(self, app_id: str) -> str:
        return await self._change(queued.Hold(app_id))

    async def release(self, app_id: str) -> str:
        return await self._change(queued.Release(app_id))

    async def requeue(self, app_id: str, *, hold: bool = False) -> str:
        """Its running tasks, or the one that ID.TASK names."""
        return await self._change(queued.Requeue(app_id, hold))

    async def update(self, app_id: str, **fields: Unpack[Update]) -> str:
        """Any keyword about dependencies replaces all of them, so `after=[]` removes them."""
        return await self._change(request_from({"id": app_id, **fields}, apps.Amend))

    async def cancel_selected(
        self, *, statuses: Sequence[str] = (), dry_run: bool = False, **selection: Unpack[Selection]
    ) -> list[str]:
        """Cancel the live work that matches, and return its ids. With `dry_run`, only return them."""
        request = checked({**selection, "statuses": statuses, "dry_run": dry_run}, queued.CancelSelected)
        ids: list[str] = []
        while True:
            page = await self._client.request(request, queued.SelectedReply)
            ids += page.ids
            if page.next is None:
                return ids
            request.after = page.next

    async def _change(self, request: apps.AppChange) -> str:
        reply = await self._client.request(request, Reply)
        if not reply.ok:
            raise RequestFailed(reply)
        return reply.message
