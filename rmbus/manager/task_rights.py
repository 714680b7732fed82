"""What a task may ask of the master. Any message that is not listed here is refused."""

from collections.abc import Iterator

from rmbus.cluster.cluster import Cluster
from rmbus.manager.apps.lookup import find_task, full_id, is_remembered, not_yours
from rmbus.manager.roles import Roles
from rmbus.messages import apps, history, queued, requests
from rmbus.messages.codec import Decoded, type_name
from rmbus.messages.fields import Message
from rmbus.messages.replies import Refused

# These name no work, or show of other work only what every user may see.
_OPEN = (
    requests.Query,
    history.HistoryQuery,
    apps.QueryApp,
    apps.QueryApps,
    apps.QueryAttempts,
    apps.QueryRoom,
    apps.QueryRules,
    apps.NewApp,
    apps.Submit,
    queued.CancelSelected,  # It passes over all work but the task's own.
)
# The `id` of each must be the task's own job, or work that this job submitted.
_FOR_OWN_WORK = (
    apps.Amend,
    apps.Cancel,
    apps.Move,
    apps.OpenChannel,
    apps.ReadLogs,
    apps.ReadScript,
    apps.Rerun,
    apps.Scale,
    apps.Signal,
    queued.Hold,
    queued.Release,
    queued.Requeue,
)


def sender_of(cluster: Cluster, roles: Roles, decoded: Decoded, account: str | None) -> str | None:
    """Who asks: the broker's account or, for a `task_call`, the task. Raises Refused if the task may not ask this."""
    if decoded.task is None:
        return account
    sender, request = roles.task_sender(account, decoded.task), decoded.message
    if not isinstance(request, _OPEN + _FOR_OWN_WORK):
        raise Refused("not_authorized", f"a task may not send `{type_name(type(request))}`; that takes an account")
    for name in _work_entered(cluster, request, sender.job):
        # Work that has left the cluster is refused by its handler, or judged by the history.
        app = find_task(cluster, name)[0] if is_remembered(cluster.apps, name) else None
        if app and not roles.is_insider_of(sender, app):
            raise not_yours(app.id, app.spec.work.user, sender)
    return sender


def _work_entered(cluster: Cluster, request: Message, job: str) -> Iterator[str]:
    if isinstance(request, _FOR_OWN_WORK):
        yield request.id
    elif isinstance(request, apps.Submit):
        if request.step:
            yield request.step.job
        # A job inside a reservation may put more work beside itself.
        if request.reservation and full_id(cluster.apps, request.reservation) != cluster.apps.all[job].spec.reservation:
            yield request.reservation
