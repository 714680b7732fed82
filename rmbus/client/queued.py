"""Changing queued work, from Python."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, TypedDict, TypeVar, Unpack

import msgspec

from rmbus.client.client import Client, RequestFailed
from rmbus.messages import apps, queued
from rmbus.messages.dependencies import After
from rmbus.messages.fields import Amounts
from rmbus.messages.replies import Reply

_Request = TypeVar("_Request", bound=apps.AppRequest)


class Waiting(TypedDict, total=False):
    """What work waits for. In `after`, an id alone waits for that job's success."""

    after: str | After | Sequence[str | After]
    any_one: bool
    one_at_a_time: bool
    keep_waiting: bool
    begin: datetime | None


class Update(Waiting, total=False):
    name: str
    resources: Amounts
    time_limit: float
    parallel: int
    priority: int
    blacklist: Sequence[str]
    expires: datetime


class Selection(TypedDict, total=False):
    """Work must match each that is given."""

    ids: Sequence[str]
    users: Sequence[str]
    names: Sequence[str]
    classes: Sequence[str]
    nodes: Sequence[str]


def with_dependencies(fields: dict[str, Any]) -> dict[str, Any]:
    """A message has the keywords of `Waiting`, but for `begin`, in one field."""
    own = {name: fields[name] for name in ("after", "any_one", "one_at_a_time", "keep_waiting") if name in fields}
    rest = {name: value for name, value in fields.items() if name not in own}
    after = own.get("after", ())
    listed = [after] if isinstance(after, str | After) else after
    targets = [{"id": each} if isinstance(each, str) else msgspec.to_builtins(each) for each in listed]
    return rest | {"dependencies": own | {"after": targets}} if own else rest


def checked(fields: dict[str, Any], kind: type[_Request]) -> _Request:
    """Raises ValueError for fields that no master would accept."""
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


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
        return await self._change(checked(with_dependencies({"id": app_id, **fields}), apps.Amend))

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
