"""Reaching the cluster as `rmbus` does: by $RMBUS_BROKER, a task's own socket, or the address that `rmbus up` left."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec

from rmbus.bus.errors import BrokerRefusal
from rmbus.bus.link import adapt_libraries
from rmbus.client.client import Client, RequestFailed
from rmbus.failover import Unavailable
from rmbus.slurm.errors import Failure

Result = TypeVar("Result")


def call(work: Callable[[Client], Awaitable[Result]], failed: str = "") -> Result:
    """Runs `work` with a client. What it lets rise of the cluster's errors is a Failure, which starts with `failed`."""

    async def connected(client: Client) -> Result:
        async with client:
            return await work(client)

    adapt_libraries()
    try:
        client = Client()
    except ValueError as error:
        raise Failure(f"{failed}The broker's address can't be used: {error}") from None
    try:
        return asyncio.run(connected(client))
    except (Unavailable, BrokerRefusal) as error:
        raise Failure(f"{failed}Unable to contact slurm controller (rmbus: {error})") from None
    except RequestFailed as error:
        raise Failure(f"{failed}{error}") from None
    except msgspec.DecodeError as error:
        raise Failure(f"{failed}The head's answer can't be read ({error}). Is its rmbus newer?") from None
