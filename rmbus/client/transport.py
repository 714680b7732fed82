"""What a client needs of its way to the cluster: the broker, or inside a task the node's socket."""

from collections.abc import AsyncGenerator, Callable
from typing import Protocol

from rmbus.bus.streams import Start
from rmbus.messages.channels import Frame, ReturnFrame

Deliver = Callable[[ReturnFrame], None]


class Frames(Protocol):
    """A connection for frames. Each has a route of its own back from the nodes."""

    async def connect(self) -> object:
        """It saves the first frame the wait."""

    async def send(self, frame: Frame) -> None:
        """A frame may be lost without a word. Raises Unavailable or BrokerRefusal if it can't connect."""

    def close(self) -> None: ...


class Transport(Protocol):
    async def user(self, timeout: float) -> str:
        """Whose requests it sends."""

    async def call(self, queue: str, body: bytes, timeout: float, request_id: str | None, wait: float) -> bytes:
        """The reply. Raises Unreachable, Unanswered or BrokerRefusal."""

    def frames(self, deliver: Deliver) -> Frames: ...

    def read_stream(
        self, stream: str, start: Start, timeout: float, silence: float = 30
    ) -> AsyncGenerator[tuple[int, bytes], None]:
        """Offsets and bodies. It raises only if it can't start within `timeout`."""

    async def close(self) -> None: ...
