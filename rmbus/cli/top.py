"""`rmbus top`."""

import asyncio
import shutil
import sys

import click

from rmbus.cli.calling import broker_option, run_until_stopped, timeout_option
from rmbus.cli.inspect import print_classes, print_pools
from rmbus.cli.options import WholeSeconds
from rmbus.cli.output import say
from rmbus.cli.work import list_apps, print_apps
from rmbus.client.client import Client


@click.command()
@click.option("--interval", type=WholeSeconds(1, 10**9), default=2, show_default=True, help="Time between updates.")
@broker_option
@timeout_option
def top(interval: int, urls: list[str], timeout: int) -> None:
    """Keep the pools, the shares and the newest live work on the screen. Into a pipe, it prints them once."""

    async def refresh() -> None:
        async with Client(urls, timeout=timeout) as client:
            while True:
                load = await client.load()
                used = len(load.pools) + sum(1 + len(each.users) for each in load.classes) + 7
                apps = await list_apps(
                    client, None, None, ended=False, most=max(shutil.get_terminal_size().lines - used, 5)
                )
                click.clear()
                print_pools(load)
                say("")
                print_classes(load)
                say("")
                print_apps(apps)
                if not sys.stdout.isatty():
                    return
                await asyncio.sleep(interval)

    run_until_stopped(refresh())
