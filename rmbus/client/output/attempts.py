"""Asking the master which attempts there are."""

from rmbus.client.client import Client
from rmbus.messages.apps import AppReply, Attempt, AttemptsReply, QueryApp, QueryAttempts


async def list_attempts(client: Client, app_id: str, task: int | None = None) -> tuple[list[Attempt], int]:
    """All that the master remembers, and the number of the next attempt to start."""
    page = await client.request(QueryAttempts(app_id, 0, task), AttemptsReply)
    attempts = await _old_but_running(client, app_id, task) if page.first else []
    while True:
        attempts += page.attempts
        if page.next >= page.total:
            return list({(each.task, each.attempt): each for each in attempts}.values()), page.next
        page = await client.request(QueryAttempts(app_id, page.next, task), AttemptsReply)


async def _old_but_running(client: Client, app_id: str, task: int | None) -> list[Attempt]:
    """A service's steady instance may have started before the oldest attempt that is listed."""
    running = (each for each in (await client.request(QueryApp(app_id), AppReply)).app.tasks if not each.ended)
    return [Attempt(each.task, each.attempt, each.node) for each in running if task in (None, each.task)]
