"""The most that submitted work may make a head keep. Each check raises Refused."""

from rmbus.cluster.app_specs import AppSpec
from rmbus.cluster.apps import App
from rmbus.cluster.cluster import MAX_LIVE_WORK, Cluster
from rmbus.cluster.footprints import Footprint, bytes_of
from rmbus.messages.replies import Refused

MAX_LIVE_APPS_OF_USER = 20_000
MAX_BYTES_OF_USER = 256 * 2**20
MAX_NAMES_OF_USER = 1_000_000
RERUN_SECONDS = 4 * 86_400  # A long weekend.
MAX_KEPT_ENVIRONMENT_BYTES = 32 * 2**20


def check_app(cluster: Cluster, spec: AppSpec) -> None:
    user = spec.work.user
    if len(cluster.apps.live_by_user.get(user, ())) >= MAX_LIVE_APPS_OF_USER:
        raise Refused("too_large", f"{user} has {MAX_LIVE_APPS_OF_USER} live apps, which is the most; use an array")
    check_work(cluster, 1)
    check_size(cluster, spec, bytes_of(spec))


def check_size(cluster: Cluster, spec: AppSpec, more_bytes: int) -> None:
    user = spec.work.user
    check_bytes(cluster, user, more_bytes)
    footprint = cluster.apps.footprints.get(user) or Footprint()
    if footprint.names + footprint.new_names(spec) > MAX_NAMES_OF_USER:
        cause = f"the node lists of {user}'s live work would have more than {MAX_NAMES_OF_USER} names"
        raise Refused("too_large", f"{cause}; use labels or racks")


def check_work(cluster: Cluster, more: int) -> None:
    if more and len(cluster.work) + more > MAX_LIVE_WORK:
        raise Refused("too_large", f"this would take the cluster past {MAX_LIVE_WORK} pieces of work")


def check_bytes(cluster: Cluster, user: str, more: int) -> None:
    footprint = cluster.apps.footprints.get(user) or Footprint()
    if footprint.size + footprint.environments.size + more > MAX_BYTES_OF_USER:
        cause = f"the commands and environments of {user}'s live work would pass {MAX_BYTES_OF_USER // 2**20} MiB"
        raise Refused("too_large", f"{cause}; use an array, or a smaller environment")


def is_kept_for_rerun(cluster: Cluster, app: App) -> bool:
    """Whether an app that is about to end keeps what it needs to go on later."""
    assert app.verdict
    if app.verdict.status == "succeeded" or (app.started and app.kind not in ("array", "gang")):
        return False
    if app.verdict.reason and app.verdict.reason.code == "cancelled" and not (app.failed or app.cancelled):
        return False  # A user ended it, and nothing in it had failed.
    shared_bytes = cluster.apps.environments_of(app.spec.work.user).size
    return app.spec.program.shared is None or shared_bytes <= MAX_KEPT_ENVIRONMENT_BYTES
