"""The options that select work, and cancelling by them."""

from collections.abc import Iterable, Sequence
from typing import Any, get_args

import click

from rmbus.cli.flags import in_terms_of_options
from rmbus.cli.options import option_group
from rmbus.cli.output import print_json, say
from rmbus.client.apps import Apps
from rmbus.messages.apps import MAX_SELECTED
from rmbus.messages.fields import WorkStatus
from rmbus.messages.queued import SelectedReply

_STATUSES = [each for each in get_args(WorkStatus) if each not in ("refused", "finished")]


def _values(_context: click.Context, _option: click.Parameter, texts: Iterable[str]) -> list[str]:
    """An unset shell variable must not widen the selection."""
    if not all(map(str.strip, texts)):
        raise click.BadParameter("it is empty")
    return list(texts)


def _listed(context: click.Context, option: click.Parameter, texts: Iterable[str]) -> list[str]:
    return _values(context, option, [word.strip() for text in texts for word in text.split(",")])


def _statuses(context: click.Context, option: click.Parameter, texts: Iterable[str]) -> list[str]:
    choice = click.Choice(_STATUSES, case_sensitive=False)
    return list({choice.convert(each, option, context): None for each in _listed(context, option, texts)})


selection_options = option_group(
    click.option("--user", "users", metavar="USERS", multiple=True, callback=_listed, help="Only these users' work."),
    click.option("--name", "names", metavar="NAME", multiple=True, callback=_values, help="Only work of this name."),
    click.option(
        "--class", "classes", metavar="CLASSES", multiple=True, callback=_listed, help="Only work in these classes."
    ),
    click.option(
        "--node", "nodes", metavar="NODES", multiple=True, callback=_values, help="Only work on these, such as n[1-4]."
    ),
    click.option(
        "--status",
        "statuses",
        metavar="STATUSES",
        multiple=True,
        callback=_statuses,
        help=f"Of {', '.join(_STATUSES)}.",
    ),
)


async def cancel_selection(apps: Apps, selection: dict[str, Any], *, asks_first: bool, as_json: bool) -> None:
    try:
        ids = await (_cancel_if_confirmed(apps, selection) if asks_first else apps.cancel_selected(**selection))
    except ValueError as error:
        raise in_terms_of_options(str(error)) from None
    message = f"cancelled {_counted(ids)}" if ids else "no live work that you may cancel matches"
    print_json(SelectedReply(ok=True, message=message, ids=ids)) if as_json else say(message)


async def _cancel_if_confirmed(apps: Apps, selection: dict[str, Any]) -> list[str]:
    """Only what was counted is cancelled, and only if it still matches."""
    found, cancelled = await apps.cancel_selected(dry_run=True, **selection), []
    if found:
        whose = "" if selection["users"] else " (an admin's selection takes in all users' work)"
        click.confirm(f"Cancel {_counted(found)}{whose}?", abort=True, err=True)
    for start in range(0, len(found), MAX_SELECTED):
        selection["ids"] = found[start : start + MAX_SELECTED]
        cancelled += await apps.cancel_selected(**selection)
    return cancelled


def _counted(ids: Sequence[str]) -> str:
    return "1 job" if len(ids) == 1 else f"{len(ids)} jobs"
