"""Who may do what. The broker has checked who the sender is."""

from typing import Literal

from rmbus.cluster.apps import App
from rmbus.cluster.cluster import Cluster
from rmbus.messages.accounts import NODE_PREFIX, node_of
from rmbus.messages.replies import Refused

Role = Literal["admins", "orchestrators", "agents"]


class TaskSender(str):
    """A task as the sender of a request. It is its owner's name, with no role, and is an insider of less work.

    A fact can't hold one, only the plain `str` of it.
    """

    task: str
    job: str  # A step's task acts as the step's job.


class Roles:
    """A head's user has every role, and a node's account has none.

    Only the sender counts, never the queue or the routing key: a broker's topic permissions can be got around.
    """

    def __init__(self, cluster: Cluster, own_user: str) -> None:
        self._cluster = cluster
        self._own_user = own_user

    def named(self, sender: str | None) -> str:
        if sender is None:
            raise Refused("not_authorized", "set the AMQP `user_id` property to the user that you connect as")
        if (node := node_of(sender)) is not None:
            raise Refused("not_authorized", f"broker user {sender} may only report the node {node}")
        return sender

    def require(self, sender: str | None, role: Role) -> str:
        if not self._has(user := self.named(sender), role):
            raise Refused("not_authorized", f"broker user {sender} is not listed in `access.{role}`")
        return user

    def require_agent_of(self, sender: str | None, node: str) -> str:
        if sender and node_of(sender) == node:
            return sender
        if not self._has(user := self.named(sender), "agents"):
            raise Refused(
                "not_authorized", f"broker user {user} is not {NODE_PREFIX}{node}, and is not listed in `access.agents`"
            )
        return user

    def is_admin(self, sender: str | None) -> bool:
        return sender is not None and node_of(sender) is None and self._has(sender, "admins")

    def is_insider(self, sender: str | None, owner: str, *kin: str | None) -> bool:
        """Whether the sender may read and control work. `kin` is its id, its parent, and what it runs in."""
        if isinstance(sender, TaskSender):
            return sender == owner and sender.job in kin
        return sender == owner or self.is_admin(sender)

    def is_insider_of(self, sender: str | None, app: App) -> bool:
        return self.is_insider(sender, app.spec.work.user, app.id, app.spec.parent, app.spec.reservation)

    def task_sender(self, account: str | None, task_id: str) -> TaskSender:
        """The task for which this account speaks. Raises Refused unless its node runs that task now."""
        task = self._cluster.apps.tasks.get(task_id)
        if task is None:
            raise Refused("not_authorized", f"task {task_id} does not run, so nothing can be done in its name")
        self.require_agent_of(account, task.start.node)
        spec, work = task.app.spec, task.app.spec.work
        rules = self._cluster.config.classes.get(work.class_name)
        if not (rules and rules.task_calls):
            raise Refused("not_authorized", f"class {work.class_name} does not let its tasks call rmbus")
        sender = TaskSender(work.user)
        sender.task, sender.job = task.id, (spec.step and spec.reservation) or task.app.id
        return sender

    def owner_of_task(self, account: str, task_id: str) -> str | None:
        """Unless the account may not speak for that task."""
        try:
            return str(self.task_sender(account, task_id))
        except Refused:
            return None

    def _has(self, user: str, role: Role) -> bool:
        if isinstance(user, TaskSender):
            return False
        access = self._cluster.config.access
        return user == self._own_user or user in access.heads or user in getattr(access, role)
