"""An application master that a test drives call by call."""

from typing import Any, Literal

from msgspec.structs import replace

from rmbus.client.client import Expected
from rmbus.messages import masters as protocol
from rmbus.messages.fields import Amounts, WorkStatus
from rmbus.messages.masters import ANYWHERE, Allocated, AllocateReply, AskUpdate, Completed
from rmbus.messages.replies import Reply
from rmbus.testing.cluster import VirtualCluster

_PATIENCE = 60


class KitMaster:
    """`ask`, `release` and `resize` gather changes, and the next `allocate` sends them."""

    def __init__(self, kit: VirtualCluster, app_id: str, user: str) -> None:
        self.id = app_id
        self.response_id = 0
        self.completed: list[Completed] = []
        self._kit = kit
        self._user = user
        self._gathered = protocol.Allocate(0)

    def register(self) -> protocol.RegisterReply:
        reply = self.call(protocol.Register(), protocol.RegisterReply)
        self.response_id = 0
        return reply

    def ask(
        self,
        count: int,
        resources: Amounts,
        *,
        hosts: tuple[str, ...] = (),
        racks: tuple[str, ...] = (),
        relax_locality: bool = True,
        **fields: Any,
    ) -> None:
        """Builds the asks at each host, each rack and `*`. `fields` may be `priority`, `request_id` and `label`."""
        anywhere = AskUpdate(
            count, resources, ANYWHERE, relax_locality=relax_locality or not (hosts or racks), **fields
        )
        places = [*hosts, *("/" + rack.lstrip("/") for rack in racks)]
        self._gathered.asks += [*(replace(anywhere, location=place, relax_locality=True) for place in places), anywhere]

    def release(self, *allocations: Allocated) -> None:
        self._gathered.releases += [each.id for each in allocations]

    def resize(self, allocation: Allocated, resources: Amounts) -> None:
        self._gathered.resizes.append(protocol.Resize(allocation.id, allocation.version, resources))

    def allocate(self, **fields: Any) -> AllocateReply:
        """`fields` are those of the `allocate` message."""
        call, self._gathered = (
            replace(self._gathered, **{"response_id": self.response_id, **fields}),
            protocol.Allocate(0),
        )
        reply = self.call(call, AllocateReply)
        if reply.response_id != self.response_id:
            self.response_id = reply.response_id
            self.completed += reply.completed
        return reply

    def wait_for_allocations(self, count: int, seconds: float = _PATIENCE) -> list[Allocated]:
        """Fails with the scheduler's reason if they don't come."""
        deadline, found = self._kit.now + seconds, list[Allocated]()
        while len(found) < count:
            reply = self.allocate(wait=1)
            found += reply.allocated
            if len(found) < count and self._kit.now >= deadline:
                why = reply.reason.message if reply.reason else "No ask that a node could meet is outstanding."
                raise AssertionError(f"{len(found)} of {count} allocations came in {seconds:g} s. {why}")
        return found

    def wait_for_status(self, status: WorkStatus, attempt: int | None = None, seconds: float = _PATIENCE) -> None:
        """Fails with the scheduler's reason if the app, or that attempt of a managed master, doesn't get there."""
        deadline = self._kit.now + seconds
        while True:
            app = self._kit.app(self.id)
            latest = max((task.attempt for task in app.tasks if task.task == 0), default=1)
            if app.status == status and attempt in (None, latest):
                return
            if self._kit.now >= deadline or app.ended:
                why = app.reason.message if app.reason else ""
                raise AssertionError(f"attempt {latest} of {self.id} is {app.status}, not {status}. {why}")
            self._kit.advance(1)

    def launch(self, allocation: Allocated, *command: str) -> None:
        self.call(protocol.LaunchIn(allocation.id, list(command)), Reply)

    def stop(self, allocation: Allocated) -> None:
        self.call(protocol.Stop(allocation.id), Reply)

    def finish(self, status: Literal["succeeded", "failed", "cancelled"] = "succeeded", diagnostics: str = "") -> None:
        self.call(protocol.Finish(status, diagnostics), Reply)

    def call(self, call: protocol.MasterCall, expected: type[Expected]) -> Expected:
        """Send any call as the app's owner."""
        return self._kit.request(replace(call, app=self.id), expected, self._user)
