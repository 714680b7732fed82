"""What Slurm calls reservations: rmbus's own, and its maintenance windows."""

from datetime import datetime, timedelta
from typing import NamedTuple

from rmbus.client.client import Client
from rmbus.config.ranges import expand
from rmbus.messages.apps import AppInfo
from rmbus.messages.events import Window
from rmbus.slurm.syntax.spans import show_span
from rmbus.slurm.views.finding import find_apps, whole_job

NONE_MESSAGE = "No reservations in the system"


class Reservation(NamedTuple):
    """A window has no `app`."""

    name: str
    user: str
    nodes: list[str]
    start: datetime | None
    end: datetime | None
    is_active: bool
    app: AppInfo | None = None

    @property
    def state(self) -> str:
        return "ACTIVE" if self.is_active else "INACTIVE"

    @property
    def duration(self) -> str:
        return (
            show_span((self.end - self.start).total_seconds(), padded=True) if self.start and self.end else "UNLIMITED"
        )


async def find_reservations(client: Client) -> list[Reservation]:
    own = await find_apps(client, ended=False, kind="reservation")
    return [*map(_of_window, await client.windows()), *map(_of_app, own)]


def _of_window(window: Window) -> Reservation:
    return Reservation(window.id, window.by, expand(window.nodes), window.start, window.end, window.open)


def _of_app(app: AppInfo) -> Reservation:
    start = whole_job(app).expected_start
    end = app.expires or (start + timedelta(seconds=app.time_limit) if start and app.time_limit else None)
    return Reservation(app.name, app.user, app.nodes, start, end, app.status == "running", app)
