"""`rmbus up` and `rmbus demo`."""

import asyncio
import logging
import shlex
import socket
import tempfile
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

import click

from rmbus.agent import machine
from rmbus.cli.calling import Failure, run_until_stopped
from rmbus.cli.config import existing_file, load_config
from rmbus.cli.logs import configure_logs
from rmbus.cli.options import capacity_option, folder
from rmbus.client.discovery import local_broker_file, state_home
from rmbus.config.parse import parse_config
from rmbus.head.settings import DEFAULT_HTTP_PORT
from rmbus.journal.frames import JournalError
from rmbus.local.broker import BrokerError, find_rabbitmq
from rmbus.local.cluster import local_cluster, write_private
from rmbus.local.demo import CONFIG, tell_story
from rmbus.local.pretend import keep_work_coming
from rmbus.messages.fields import Amounts
from rmbus.messages.reports import NodeMetrics

_ONE_MACHINE = "[timing]\ninit_stability = 0\n"  # There are no other nodes to wait for.


@click.command()
@click.option("--state-dir", type=folder, help="Where everything is kept. Default: ~/.local/state/rmbus/up.")
@click.option("--config", "config_file", type=existing_file, help="The configuration that a new cluster starts with.")
@click.option("--demo", "with_demo", is_flag=True, help="Keep simulated nodes and work going.")
@capacity_option
def up(state_dir: Path | None, config_file: Path | None, capacity: Amounts, with_demo: bool) -> None:
    """Run a private broker, a head and this machine's agent until Ctrl-C."""
    configure_logs(logging.WARNING)
    config = load_config(config_file) if config_file else parse_config(_ONE_MACHINE)
    state_dir = state_dir or state_home() / "up"

    async def serve() -> None:
        async with local_cluster(
            state_dir, config, config_file and config_file.absolute(), DEFAULT_HTTP_PORT
        ) as cluster:
            write_private(local_broker_file(), cluster.url.encode())
            broker, http = shlex.quote(cluster.url), cluster.http_url
            click.echo(f"AMQP URL:  {cluster.url}\nUser:      {cluster.user}")
            click.echo(f"Dashboard: {http}/\nMetrics:   {http}/metrics")
            click.echo(f"State:     {state_dir}\n\nrmbus's commands find it by themselves. For other programs:")
            click.echo(f"export RMBUS_BROKER={broker} RMBUS_HTTP={http} RMBUS_METRICS={http}/metrics\n")
            click.echo("rmbus is up. Try `rmbus run hostname` in another terminal. Ctrl-C stops it.")
            node = NodeMetrics(socket.gethostname(), machine.capacity() | capacity)
            tasks = [asyncio.create_task(cluster.agent(node).run())]
            tasks += [asyncio.create_task(keep_work_coming(cluster.client))] if with_demo else []
            try:
                done, _ = await asyncio.wait([cluster.head, *tasks], return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)

    _run_locally(serve)


@click.command()
def demo() -> None:
    """Show fair shares and a vary off, on a cluster that lasts as long as the demo."""
    configure_logs(logging.WARNING)

    async def show() -> None:
        with tempfile.TemporaryDirectory(prefix="rmbus-demo-") as state_dir:
            async with local_cluster(Path(state_dir), parse_config(CONFIG), None, 0) as cluster:
                await tell_story(cluster, click.echo)
        click.echo("\nFor a cluster that stays up, run `rmbus up --demo`.")

    _run_locally(show)


def _run_locally(work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    try:
        find_rabbitmq()
        click.echo("Starting a private RabbitMQ and a head on loopback...", err=True)
        run_until_stopped(work())
    except (BrokerError, JournalError) as error:
        raise Failure(error) from None
