"""A private broker and a head, kept in one folder."""

import asyncio
import getpass
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from msgspec.structs import replace

from rmbus.agent import gpus
from rmbus.agent.service import Agent, AgentSettings
from rmbus.agent.supervisor.channel import Terms
from rmbus.bus.link import Brokers
from rmbus.client.client import Client
from rmbus.config.model import Config
from rmbus.head.service import Head
from rmbus.head.settings import Settings
from rmbus.local.broker import BrokerError, Ports, PrivateBroker, find_rabbitmq, free_ports, is_free
from rmbus.locks import take_lock
from rmbus.messages.reports import NodeMetrics

_FORMAT = 1
_FIRST_ANSWER_SECONDS = 60
_Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]


class _Addresses(msgspec.Struct):
    """Chosen at the first start, and the same ever after."""

    format: int
    user: str
    password: str
    amqp_port: _Port
    http_port: _Port


class LocalCluster(NamedTuple):
    url: str
    user: str
    http_url: str
    client: Client
    head: asyncio.Task[None]  # It ends early only if the head fails.
    folder: Path

    def agent(self, node: NodeMetrics) -> Agent:
        """It runs its own user's tasks, which end when it does."""
        try:
            terms = Terms(self.user, min_uid=0, bound=True, gpus=gpus.names(int(node.capacity.get("gpu", 0))))
        except ValueError as error:
            raise BrokerError(str(error)) from None
        node = replace(node, address="127.0.0.1")
        return Agent(AgentSettings(node, Brokers(self.url), self.folder.absolute() / "agent", terms, [self.user]))


@asynccontextmanager
async def local_cluster(
    folder: Path, config: Config, config_file: Path | None, http_port: int
) -> AsyncIterator[LocalCluster]:
    """Yields once the master answers. `http_port` is used if it is free at the first start."""
    find_rabbitmq()
    with take_lock(folder / "lock", BrokerError(f"a cluster is already running from {folder}")):
        addresses = _addresses_in(folder / "cluster.json", http_port)
        _require_free_ports(addresses, folder / "cluster.json")
        broker = PrivateBroker(
            folder / "broker", Ports(addresses.amqp_port, *free_ports(2)), {addresses.user: addresses.password}
        )
        try:
            broker.launch()
            while not broker.is_listening():  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            url = broker.url(addresses.user)
            settings = Settings(
                "local", Brokers(url), "127.0.0.1", addresses.http_port, folder / "head", config, config_file
            )
            async with _running(Head(settings)) as head, Client(url, timeout=_FIRST_ANSWER_SECONDS) as client:
                answered = asyncio.create_task(client.heads())
                await asyncio.wait([head, answered], return_when=asyncio.FIRST_COMPLETED)
                answered.cancel()
                (head if head.done() else answered).result()
                yield LocalCluster(url, addresses.user, f"http://127.0.0.1:{addresses.http_port}", client, head, folder)
        finally:
            broker.stop()


@asynccontextmanager
async def _running(head: Head) -> AsyncIterator[asyncio.Task[None]]:
    stopping = asyncio.Event()
    task = asyncio.create_task(head.run(stopping))
    try:
        yield task
    finally:
        stopping.set()
        await task


def _addresses_in(path: Path, http_port: int) -> _Addresses:
    if not path.exists():
        amqp_port, spare_port = free_ports(2)
        port = http_port if http_port and is_free(http_port) else spare_port
        write_private(
            path, msgspec.json.encode(_Addresses(_FORMAT, getpass.getuser(), secrets.token_hex(12), amqp_port, port))
        )
    try:
        addresses = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=_Addresses)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BrokerError(f"{path} is damaged: {error}") from None
    if addresses.format > _FORMAT:
        raise BrokerError(f"{path} has format {addresses.format}, and this rmbus reads {_FORMAT}; upgrade rmbus")
    return addresses


def _require_free_ports(addresses: _Addresses, path: Path) -> None:
    for key, port in (("amqp_port", addresses.amqp_port), ("http_port", addresses.http_port)):
        if not is_free(port):
            raise BrokerError(f"port {port} is in use; stop the program that has it, or change {key} in {path}")


def write_private(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    path.touch(0o600)
    path.write_bytes(data)
