"""`rmbus history` and `rmbus usage`."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager
from datetime import date, datetime, timedelta
from typing import Any, get_args

import click

from rmbus.cli.calling import with_client
from rmbus.cli.flags import in_terms_of_options
from rmbus.cli.options import ids_argument, option_group
from rmbus.cli.output import print_json, say
from rmbus.cli.spreadsheets import csv_option, print_csv
from rmbus.cli.tables import print_table
from rmbus.client.client import Client
from rmbus.client.history import History
from rmbus.config.ranges import expand, some_of
from rmbus.config.times import parse_time, show_time
from rmbus.config.units import show_amounts, show_duration, show_size
from rmbus.messages.apps import APPS_OWNER
from rmbus.messages.history import Grouping, Outcome, Record, UsageRow
from rmbus.messages.requests import MAX_PAGE

_HEADINGS = ["Name", "User", "Class", "Status", "Ended", "Time", "Limit", "Asked", "CPU time", "Peak memory", "Nodes"]
_SUMS = ["attempts", "cpu_hours", "cpu_hours_used", "gpu_hours", "memory_gb_hours"]
_MINOR = ["Class", "Cause", "Asked", "Limit", "Nodes", "CPU time", "Peak memory", "Ended"]
_SUM_HEADINGS = ["Attempts", "CPU hours", "CPU hours used", "GPU hours", "Memory GB hours"]
_ONE_TASK = re.compile(r"(?:application_[0-9]+_)?[0-9]+\.[0-9]+")
_RESOURCES = ("cpu", "gpu", "memory_mb")


def _past_time(_context: click.Context, _option: click.Parameter, text: str | None) -> datetime | None:
    try:
        return (
            None
            if text is None
            else datetime.fromtimestamp(parse_time(text, time.time(), looking_back=True)).astimezone()
        )
    except (ValueError, OverflowError) as error:
        raise click.BadParameter(str(error)) from None


def _words(choices: tuple[str, ...] = ()) -> Callable[[click.Context, click.Parameter, tuple[str, ...]], list[str]]:
    """Reads an option that may be repeated, and may have commas."""

    def read(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[str]:
        words = [word.strip() for text in texts for word in text.split(",") if word.strip()]
        if texts and not words:
            raise click.BadParameter("it is empty")
        choice = click.Choice(choices, case_sensitive=False)
        return list(dict.fromkeys(choice.convert(word, option, context) if choices else word for word in words))

    return read


_common_options = option_group(
    click.option("--user", "users", metavar="NAME,...", multiple=True, callback=_words(), help="Only these users'."),
    click.option("--class", "classes", metavar="NAME,...", multiple=True, callback=_words(), help="In these classes."),
    click.option("--since", metavar="TIME", callback=_past_time, help="From then on: 2027-01-05, 08:00 or '7d ago'."),
    click.option("--until", metavar="TIME", callback=_past_time, help="Only what ended before this time."),
    csv_option,
)


@click.command()
@ids_argument()
@click.option("--attempts", is_flag=True, help="List each attempt of each task, instead of whole work.")
@click.option("--name", "names", multiple=True, help="Only work with this name. Repeat it for more.")
@click.option("--tag", "tags", multiple=True, help="Only work with this tag. Repeat it for any of several.")
@click.option("--node", "nodes", metavar="NODES", multiple=True, help="Only what ran there, as in n[01-16].")
@click.option(
    "--status",
    "statuses",
    metavar="STATUS,...",
    multiple=True,
    callback=_words(get_args(Outcome)),
    help=f"Any of {', '.join(get_args(Outcome))}.",
)
@click.option("--limit", type=click.IntRange(0), default=1000, show_default=True, help="Only the latest. 0 is all.")
@_common_options
@with_client
async def history(
    client: Client, attempts: bool, nodes: tuple[str, ...], limit: int, as_json: bool, as_csv: bool, **filters: Any
) -> None:
    """List work that has ended, with what it asked for and what it used."""
    source, found = History(client), list[Record]()
    attempts = attempts or any(map(_ONE_TASK.fullmatch, filters["ids"]))
    with _checking(as_json and as_csv, filters["since"], filters["until"]):
        filters |= {"level": "attempt" if attempts else "work", "nodes": list(expand(nodes))}
        async with aclosing(source.find(limit=min(limit + 1, MAX_PAGE) if limit else MAX_PAGE, **filters)) as records:
            async for record in records:
                if limit and len(found) == limit:
                    say(f"These are the latest {limit}. --limit 0 lists all.", err=True)
                    break
                found.append(record)
    found.reverse()
    if as_json:
        print_json(found)
    elif as_csv:
        print_csv(Record.__struct_encode_fields__, found, {"resources": _RESOURCES})
    else:
        headings = ["Id", *["Task", "Attempt"] * attempts, *_HEADINGS, "Exit", "Cause"]
        print_table(headings, map(_record_row, found), _MINOR)
        if not found:
            say("Nothing that has ended matches. `rmbus ps` lists the work that has not.", err=True)
    _warn_of_gaps(source)


@click.command()
@click.option(
    "--by",
    metavar="KEY,...",
    multiple=True,
    default=["user"],
    callback=_words(get_args(Grouping)),
    help="Any of user, class, tag and day. Default: user.",
)
@click.option("--tag", help="Only work with this tag.")
@_common_options
@with_client
async def usage(
    client: Client, since: datetime | None, until: datetime | None, as_json: bool, as_csv: bool, **fields: Any
) -> None:
    """Sum the CPU, GPU and memory hours of ended attempts, over whole days in UTC."""
    source, keys = History(client), fields["by"]
    with _checking(as_json and as_csv, since, until):
        first_day = since.date() if since else None
        last_day = (until - timedelta(microseconds=1)).date() if until else None
        rows = await source.usage(first_day=first_day, last_day=last_day, **fields)
    has_decayed = any(row.decayed is not None for row in rows)
    if as_json:
        print_json(rows)
    elif as_csv:
        print_csv([*keys, *_SUMS, *["decayed"] * has_decayed], rows, {"decayed": _RESOURCES})
    else:
        headings = [*map(str.title, keys), *_SUM_HEADINGS, *["Decayed usage"] * has_decayed]
        print_table(headings, (_usage_row(row, keys) for row in rows), minor=["Decayed usage"] * has_decayed)
    say(_what_is_counted(first_day, last_day), err=True)
    _warn_of_gaps(source)


def _what_is_counted(first_day: date | None, last_day: date | None) -> str:
    bounds = [f"{word} {day}" for word, day in (("from", first_day), ("through", last_day)) if day]
    days = f" They cover whole days in UTC, {' '.join(bounds)}." if bounds else ""
    return f"The hours are of attempts that have ended: what still runs is not in them yet.{days}"


@contextmanager
def _checking(has_two_formats: bool, since: datetime | None, until: datetime | None) -> Iterator[None]:
    if has_two_formats:
        raise click.UsageError("Give --json or --csv, not both.")
    if since and until and until <= since:
        raise click.UsageError(f"--until is not after --since, which is {show_time(since.timestamp())}.")
    try:
        yield
    except ValueError as error:
        raise in_terms_of_options(str(error)) from None


def _warn_of_gaps(source: History) -> None:
    for gap in source.gaps:
        times = f"{show_time(gap.since.timestamp())} and {show_time(gap.until.timestamp())}"
        say(f"Warning: the history lacks {gap.records} of the records between {times}.", err=True)


def _record_row(record: Record) -> list[object]:
    is_app = record.owner == APPS_OWNER
    which = [record.task, record.allocation or record.attempt] if record.level == "attempt" else []
    asked = show_amounts(record.resources) if any(record.resources.values()) else ""
    cells = [
        record.id if is_app else f"{record.owner}/{record.id}",
        *which,
        record.name,
        record.user,
        record.class_name,
        record.status,
        f"{record.ended.astimezone():%F %T}",
        _length((record.ended - record.started).total_seconds() if record.started else None),
        _length(record.time_limit),
        f"{record.tasks} x {asked}" if (record.tasks or 0) > 1 else asked,
        _length(record.cpu_seconds),
        record.peak_memory_mb and show_size(record.peak_memory_mb),
        some_of(record.nodes, 3),
        record.exit_code,
        None if record.cause == "exited" else record.cause,
    ]
    return ["" if cell is None else cell for cell in cells]


def _length(seconds: float | None) -> str | None:
    return None if seconds is None else show_duration(seconds, roughly=True)


def _usage_row(row: UsageRow, keys: list[str]) -> list[object]:
    named = {"user": row.user, "class": row.class_name, "tag": row.tag or "(none)", "day": row.day}
    cells: list[object] = [
        *(named[key] for key in keys),
        row.attempts,
        *(f"{getattr(row, name):,.2f}" for name in _SUMS[1:]),
    ]
    if row.decayed is not None:
        amounts = {
            "GB" if name == "memory_mb" else name: n / 1024 if name == "memory_mb" else n
            for name, n in row.decayed.items()
        }
        cells.append(", ".join(f"{n:,.2f} {name}" for name, n in amounts.items()))
    return cells
