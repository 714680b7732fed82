"""Finding an app, and who may touch it."""

from rmbus.cluster.apps import App, Apps
from rmbus.cluster.cluster import Cluster
from rmbus.messages.replies import Refused


def full_id(apps: Apps, text: str) -> str:
    text = text.strip().lower()
    short = apps.last_id and text.isascii() and text.isdecimal()
    return f"application_{apps.last_id.epoch}_{int(text):04}" if apps.last_id and short else text


def find_app(cluster: Cluster, text: str) -> App:
    app = cluster.apps.all.get(full_id(cluster.apps, text))
    if app is None:
        raise no_such_app(text)
    return app


def no_such_app(text: str) -> Refused:
    return Refused("not_found", f"there is no application {text!r}, or it ended too long ago")


def not_yours(app_id: str, owner: str, sender: str | None) -> Refused:
    return Refused("not_authorized", f"{app_id} belongs to {owner}, and {sender} is not an admin")


def require_live(app: App) -> App:
    if app.ended is not None:
        raise Refused("conflict", f"{app.id} has already ended ({app.status})")
    return app
