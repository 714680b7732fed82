"""What every command that needs the broker shares: its options, and its exit codes."""

import asyncio
import functools
import os
import signal
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

import click

from rmbus.bus.caller import Unanswered
from rmbus.bus.errors import BrokerRefusal
from rmbus.bus.link import Brokers, adapt_libraries, finish_closing
from rmbus.cli.flags import with_flags
from rmbus.cli.options import WholeSeconds
from rmbus.cli.output import for_people, json_option, print_json
from rmbus.client.client import Client, Expected, RequestFailed
from rmbus.client.discovery import find_brokers, find_task_socket, local_broker_file, split_urls
from rmbus.failover import Unavailable
from rmbus.messages.fields import Message

REFUSED, UNREACHABLE, UNANSWERED = 1, 3, 4  # click uses 2 for a wrong command line.


class Failure(click.ClickException):
    def __init__(self, message: object, exit_code: int = REFUSED) -> None:
        super().__init__(for_people(message))
        self.exit_code = exit_code  # type: ignore[misc]


def _read_brokers(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    adapt_libraries()  # Every command that connects passes here first.
    urls = [url for value in values for url in split_urls(value)] or find_brokers()
    try:
        Brokers(urls)
    except ValueError as error:
        source = "--broker" if values else "RMBUS_BROKER" if os.environ.get("RMBUS_BROKER") else local_broker_file()
        raise click.BadParameter(str(error), param_hint=f"'{source}'") from None
    return urls


def _read_brokers_outside_task(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    """A client that is given no address finds the task's socket itself."""
    return [] if not values and find_task_socket() else _read_brokers(context, option, values)


_broker_option = functools.partial(
    click.option,
    "--broker",
    "urls",
    metavar="URL",
    multiple=True,
    help="An AMQP URL; repeat it for each node of a broker cluster. Default: $RMBUS_BROKER, or that of `rmbus up`.",
)
broker_option = _broker_option(callback=_read_brokers_outside_task)
account_option = _broker_option(callback=_read_brokers)  # For commands that need the broker itself, even in a task.
timeout_option = click.option(
    "--timeout", type=WholeSeconds(1, 86_400), default=10, show_default=True, help="How long to wait for an answer."
)


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except Unanswered as error:
        hint = "Is `rmbus head` running? If it is, the outcome is unknown."
        raise Failure(f"The broker took the request, but {error}. {hint}", UNANSWERED) from None
    except Unavailable as error:
        hint = "" if find_task_socket() else " Start a cluster with `rmbus up`, or name one with --broker."
        raise Failure(f"Can't reach the cluster ({error}).{hint}", UNREACHABLE) from None
    except BrokerRefusal as error:
        raise Failure(f"Can't use the broker: {error}", UNREACHABLE) from None
    except RequestFailed as error:
        raise Failure(f"{with_flags(error)} ({error.error})") from None


def with_client(command: Callable[..., Awaitable[None]]) -> Callable[..., None]:
    """Gives an async command a client as its first argument, and the options --broker, --timeout and --json."""

    async def call(urls: list[str], timeout: int, arguments: dict[str, Any]) -> None:
        try:
            async with Client(urls, timeout=timeout) as client:
                await command(client, **arguments)
        except RequestFailed as error:
            if arguments["as_json"]:
                print_json(error.reply)
            raise

    @broker_option
    @timeout_option
    @json_option
    @functools.wraps(command)
    def run(urls: list[str], timeout: int, **arguments: Any) -> None:
        with plain_errors():
            asyncio.run(call(urls, timeout, arguments))

    return run


def ask(request: Message, expected: type[Expected]) -> Expected:
    """One request to the cluster that is found without flags."""

    adapt_libraries()

    async def call() -> Expected:
        async with Client() as client:
            return await client.request(request, expected)

    try:
        with plain_errors():
            return asyncio.run(call())
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def run_until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """SIGINT, SIGTERM and SIGHUP cancel the work, once, and that counts as success."""

    async def supervise() -> None:
        task = asyncio.create_task(work)
        on_stop_signals(lambda: task.cancelling() or task.cancel())
        await asyncio.wait([task])
        await finish_closing()
        if not task.cancelled():
            task.result()

    with plain_errors():
        asyncio.run(supervise())


def on_stop_signals(action: Callable[[], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            asyncio.get_running_loop().add_signal_handler(number, action)
