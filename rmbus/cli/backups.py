"""`rmbus backup` and `rmbus restore`."""

import asyncio
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar

import click

from rmbus.bus.link import Brokers
from rmbus.cli.calling import Failure, account_option, plain_errors, timeout_option
from rmbus.cli.config import existing_file
from rmbus.cli.output import json_option, print_json, say
from rmbus.head import backups
from rmbus.head.history_backups import Copied, back_up_history, history_file, restore_history
from rmbus.journal.frames import JournalError

Result = TypeVar("Result")

_heads_option = click.option(
    "--head-user", "heads", multiple=True, help="A broker user that heads connect as, if it isn't yours."
)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@_heads_option
@account_option
@timeout_option
@json_option
def backup(file: Path, heads: tuple[str, ...], urls: list[str], timeout: int, as_json: bool) -> None:
    """Write all that the journal knows to FILE, and the history to FILE.history.

    It replaces an earlier backup, and no other file.
    """
    brokers, beside = Brokers(urls), history_file(file)
    cluster = _run(backups.back_up(brokers, heads, file, timeout)).build()
    copied = _run(back_up_history(brokers, heads, cluster, beside, timeout))
    counts = {"nodes": len(cluster.nodes), "work": len(cluster.work), "allocations": len(cluster.allocations)}
    if as_json:
        print_json({"ok": True, **counts, "history": copied._asdict()})
    else:
        say(f"Wrote {file} ({', '.join(f'{name}: {count}' for name, count in counts.items())}).")
        if copied.records:
            say(f"Wrote {beside} (records: {copied.records}). Keep the two together.")
    _warn(copied)


@click.command()
@click.argument("file", type=existing_file)
@_heads_option
@account_option
@timeout_option
@json_option
def restore(file: Path, heads: tuple[str, ...], urls: list[str], timeout: int, as_json: bool) -> None:
    """Put a backup or a checkpoint into the journal. Every head must be stopped."""
    kept = _run(backups.restore(Brokers(urls), heads, file, timeout))
    beside = history_file(file)
    copied = _run(restore_history(Brokers(urls), beside, timeout)) if beside.exists() else Copied(0)
    if as_json:
        print_json({"ok": True, "replaced": kept and str(kept), "history": copied._asdict()})
    else:
        say(f"Restored {file}. Start the heads now." + (f" What the journal held is in {kept}." if kept else ""))
        if copied.records:
            say(f"Restored {beside} (records: {copied.records}).")
        elif not beside.exists():
            say(f"There is no {beside}, so the heads have only the history that they had.")
    _warn(copied)


def _warn(copied: Copied) -> None:
    if copied.trouble:
        say(f"Warning: {copied.trouble}.", err=True)


def _run(work: Coroutine[Any, Any, Result]) -> Result:
    try:
        with plain_errors():
            return asyncio.run(work)
    except JournalError as error:
        raise Failure(error) from None
