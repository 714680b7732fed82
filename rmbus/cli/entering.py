"""`rmbus exec` and `rmbus signal`."""

import asyncio
import os
import sys

import click

from rmbus.cli.calling import broker_option, on_stop_signals, plain_errors, timeout_option, with_client
from rmbus.cli.flags import in_terms_of_options
from rmbus.cli.output import print_json, remark, say
from rmbus.cli.run import INTERRUPTED
from rmbus.cli.signal_options import SIGNAL_TARGETS, signal_name
from rmbus.cli.submitting import TAKES_A_COMMAND
from rmbus.client.apps import Apps
from rmbus.client.attending.printer import Printer
from rmbus.client.attending.terminal import OwnConsole
from rmbus.client.client import Client
from rmbus.messages.replies import Reply
from rmbus.messages.signals import SignalName, SignalTarget


@click.command(name="exec", context_settings=TAKES_A_COMMAND)
@click.option("--task", type=click.IntRange(0), help="Enter this task. Default: the first that runs.")
@click.option(
    "--pty/--no-pty", default=None, help="Give it a terminal. Default: if your input and output are terminals."
)
@click.option("--stdin", is_flag=True, help="Pass your input on, as is always done with a terminal or no COMMAND.")
@broker_option
@timeout_option
@click.argument("app_id", metavar="ID")
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
def exec(
    app_id: str,
    command: tuple[str, ...],
    task: int | None,
    pty: bool | None,
    stdin: bool,
    urls: list[str],
    timeout: int,
) -> None:
    """Run COMMAND, or your shell, inside your running task, with its GPUs and limits. Exit with its code."""
    if command[:1] == ("--",):
        command = command[1:]
    elif command and command[0].startswith("-"):
        raise click.UsageError(f"put {command[0]} before the id, as all that follows the id is the command")
    has_pty = os.isatty(0) and os.isatty(1) if pty is None else pty

    async def enter() -> int:
        async with Client(urls, timeout=timeout) as client:

            def leave() -> None:
                if not running.cancelling():
                    running.cancel()

            with OwnConsole(Printer(remark), leave, pty=has_pty, stdin=stdin or not command) as console:
                running = asyncio.create_task(Apps(client).execute(app_id, command, console, task=task))
                on_stop_signals(leave)
                await asyncio.wait([running])
                exit_code = INTERRUPTED if running.cancelled() else running.result()
                console.ended_well = exit_code < 128
                return exit_code

    with plain_errors():
        try:
            sys.exit(asyncio.run(enter()))
        except ValueError as error:
            raise in_terms_of_options(str(error)) from None


@click.command()
@click.argument("app_id", metavar="ID")
@click.argument("name", metavar="SIGNAL", callback=signal_name)
@click.option("--task", type=click.IntRange(0), help="Only this task. Default: all that run.")
@click.option("--to", "target", type=SIGNAL_TARGETS, default="command", show_default=True, help="Which processes.")
@with_client
async def signal(
    client: Client, app_id: str, name: SignalName, task: int | None, target: SignalTarget, as_json: bool
) -> None:
    """Send SIGNAL, such as USR1, to running work: to each task's command, to all its processes, or to its steps."""
    message = await Apps(client).signal(app_id, name, target=target, task=task)
    print_json(Reply(ok=True, message=message)) if as_json else say(message)
