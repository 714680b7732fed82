"""A whole cluster inside a test."""

from typing import Any

import msgspec

from rmbus.client.client import Client
from rmbus.client.orchestrator import Orchestrator
from rmbus.messages import apps
from rmbus.testing.clients import KitClient, KitFollower
from rmbus.testing.cluster import VirtualCluster
from rmbus.testing.head import HEAD_USER
from rmbus.testing.master import KitMaster


class Kit(VirtualCluster):
    """Time passes only in `advance`, and while a call waits. Nodes report as it does, and tasks run until you end them.

    Set `exit_code_of` to have each task that a master launches end by itself, unless that returns None.
    """

    def submit_master(
        self,
        user: str = "alice",
        *,
        command: list[str] | None = None,
        master: dict[str, Any] | None = None,
        **fields: Any,
    ) -> KitMaster:
        """Unmanaged unless it has a command. `master` and `fields` are those of the `submit` message."""
        document = {"command": command or [], "master": {"unmanaged": not command, **(master or {})}, **fields}
        return KitMaster(self, self.request(msgspec.convert(document, apps.Submit), apps.SubmitReply, user).id, user)

    def client(self, user: str = HEAD_USER) -> Client:
        """For `Apps`, `ApplicationMaster` and admin calls. The default user is an admin."""
        return KitClient(self, self._head, user)

    def orchestrator(self, name: str) -> Orchestrator:
        client = self.client()
        orchestrator = Orchestrator(client, name, run=int(self.now * 1000))
        orchestrator.follower = KitFollower(client, self, self._head)
        return orchestrator
