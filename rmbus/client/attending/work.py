"""Staying with work until it ends: its output goes to a printer, and it gets this process's input or terminal."""

from collections.abc import Callable
from contextlib import aclosing

from rmbus.client.apps import Apps
from rmbus.client.attending.printer import Printer
from rmbus.client.attending.terminal import OwnConsole, read_stdin
from rmbus.client.client import RequestFailed
from rmbus.client.output.following import OnChange
from rmbus.client.sessions.helpers import Helpers
from rmbus.messages.apps import AppInfo, Attempt


async def follow(
    apps: Apps,
    app_id: str,
    printer: Printer,
    on_change: OnChange,
    *,
    task: int | None = None,
    attempt: int | None = None,
    attend: bool = False,
) -> AppInfo:
    latest: AppInfo | None = None

    def note(app: AppInfo, fresh: list[Attempt]) -> None:
        nonlocal latest
        latest = app
        printer.by_line |= task is None and (app.counts.total > 1 or any(each.task for each in fresh))
        on_change(app, fresh)

    output = apps.output(app_id, task, attempt=attempt, follow=True, attend=attend, on_change=note)
    async with aclosing(output) as batches:
        await printer.print_all(batches)
    assert latest
    return latest


async def attend(apps: Apps, app_id: str, printer: Printer, on_change: OnChange, *, stdin: bool) -> AppInfo:
    async with Helpers() as helpers:
        if stdin:
            helpers.start(apps.feed(app_id, read_stdin()))
        return await helpers.beside(follow(apps, app_id, printer, on_change, attend=True))


async def attach(
    apps: Apps, app_id: str, printer: Printer, on_change: OnChange, *, on_escape: Callable[[], None]
) -> AppInfo:
    """The terminal bypasses the node's logs, so following them only serves `on_change`, and a gang's other tasks."""
    with OwnConsole(printer, on_escape, pty=True, stdin=True) as console:
        async with Helpers() as helpers:
            following = helpers.start(follow(apps, app_id, printer, on_change))
            await helpers.beside(apps.attach(app_id, console))
            app = await following
        console.ended_well = (app.exit_code or 0) < 128
        return app


async def cancel(apps: Apps, app_id: str) -> None:
    """The work may have ended while its output was still on its way."""
    try:
        await apps.cancel(app_id)
    except RequestFailed as error:
        if error.error != "conflict":
            raise
