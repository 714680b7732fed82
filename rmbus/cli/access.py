"""`rmbus access`."""

import json
import shlex
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import click

from rmbus.access import credentials
from rmbus.access.accounts import (
    Account,
    definitions_of,
    lacking_history,
    lacking_rights,
    lacking_streams,
    node_account,
    user_account,
)
from rmbus.access.control import Control, ControlError
from rmbus.access.rights import ROLES
from rmbus.bus.addresses import Address
from rmbus.cli.options import folder, option_group
from rmbus.cli.output import printable, say
from rmbus.config.ranges import expand, some_of
from rmbus.messages.accounts import HEAD_ACCOUNT


def _read_control(_context: click.Context, _option: click.Parameter, text: str | None) -> Control | None:
    if text is None:
        return None
    try:
        command = shlex.split(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if not command:
        raise click.BadParameter("the command is empty")
    return Control(command)


control_option = click.option(
    "--rabbitmqctl",
    "control",
    metavar="COMMAND",
    callback=_read_control,
    help="How to run rabbitmqctl, such as 'rabbitmqctl' or 'ssh mq sudo rabbitmqctl'.",
)


def _read_addresses(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> list[Address]:
    try:
        addresses = [Address.parse(text) for text in texts]
    except ValueError:
        raise click.BadParameter("it is amqps://HOST:PORT/VHOST?cafile=FILE, or amqp://") from None
    if any(each.url.user or each.url.password for each in addresses):
        raise click.BadParameter("leave out the user and the password; each account gets its own")
    if len({each.vhost for each in addresses}) > 1:
        raise click.BadParameter("all addresses must have the same virtual host")
    return addresses


_common_options = option_group(
    click.option(
        "--url",
        "addresses",
        metavar="URL",
        multiple=True,
        required=True,
        callback=_read_addresses,
        help="How the account reaches the broker, with no user. Repeat it for each node of a broker cluster.",
    ),
    click.option("--out", type=folder, default="accounts", show_default=True, help="Where ACCOUNT.env is written."),
    control_option,
    click.option("--print", "printing", is_flag=True, help="Print RabbitMQ definitions, and leave the broker be."),
    click.option("--replace", is_flag=True, help="Give accounts that exist a new password, and just these rights."),
)


@click.group()
def access() -> None:
    """Make broker accounts with the least that their roles need."""


@access.command()
@click.argument("users", metavar="NAME...", nargs=-1, required=True)
@click.option(
    "--role",
    "roles",
    multiple=True,
    type=click.Choice(list(ROLES), case_sensitive=False),
    help="What they may do beyond submitting, asking and following. Repeat it for more.",
)
@_common_options
def add_user(users: tuple[str, ...], roles: tuple[str, ...], **options: Any) -> None:
    """Make accounts for people, orchestrators or heads. Tasks run as the Unix account of the same name."""
    names = list(dict.fromkeys(user.strip() for user in users))
    try:
        accounts = [user_account(name, roles) for name in names]
    except ValueError as error:
        raise click.UsageError(printable(error)) from None
    _make(accounts, **options)
    for role in dict.fromkeys(roles):
        if role == "agent":
            say(f"Start their agents with --head-user {HEAD_ACCOUNT}. Each can read every node's orders.", err=True)
        if role == "history":
            say("They can read every user's commands in the stream rmbus.history.", err=True)
        elif role != "head":
            say(f"List {some_of(names)} under `access.{ROLES[role]}` in the cluster's configuration.", err=True)
        elif names != [HEAD_ACCOUNT]:
            say(f"List {some_of(names)} under `access.heads` in each head's file and in agents' --head-user.", err=True)


@access.command()
@click.argument("nodes", metavar="NODE...", nargs=-1, required=True)
@_common_options
def add_node(nodes: tuple[str, ...], **options: Any) -> None:
    """Make an account for each node's agent, as in n[01-16]. The cluster's configuration needs no change."""
    try:
        accounts = [node_account(node) for node in expand(nodes)]
    except ValueError as error:
        raise click.UsageError(printable(error)) from None
    if not accounts:
        raise click.UsageError("Name at least one node.")
    _make(accounts, **options)


@access.command()
@control_option
@click.option("--dry-run", is_flag=True, help="Only name the accounts that lack something.")
def upgrade(control: Control | None, dry_run: bool) -> None:
    """Give accounts of an earlier release the rights that this one added. Passwords and roles stay as they are."""
    control = control or Control(["rabbitmqctl"])
    try:
        lacking = _lacking(control)
        if any(lacking.values()) and not dry_run:
            permissions = [*lacking["the history"], *lacking["the streams"]]
            control.load({"users": [], "topic_permissions": lacking["the relay"], "permissions": permissions})
            for left in chain(*_lacking(control).values()):
                raise ControlError(f"rabbitmqctl ended without changing {left['user']}; see the broker's log")
    except ControlError as error:
        raise click.ClickException(printable(error)) from None
    for what, entries in lacking.items():
        if users := some_of(sorted({each["user"] for each in entries})):
            say(f"These lack the right to use {what}: {users}." if dry_run else f"These may now use {what}: {users}.")
    if not any(lacking.values()):
        say("No account lacks anything.")


def _lacking(control: Control) -> dict[str, list[dict[str, Any]]]:
    definitions = control.definitions()
    return {
        "the relay": lacking_rights(definitions),
        "the history": lacking_history(definitions),
        "the streams": lacking_streams(definitions),
    }


def _make(
    accounts: list[Account], addresses: list[Address], out: Path, control: Control | None, printing: bool, replace: bool
) -> None:
    if printing and control:
        raise click.UsageError("Give --print or --rabbitmqctl, not both.")
    definitions = definitions_of(accounts, addresses[0].vhost)
    try:
        if not replace:
            _refuse_existing([str(file) for each in accounts if (file := credentials.file_of(each, out)).exists()])
        with credentials.written(accounts, addresses, out):
            if printing:
                click.echo(json.dumps(definitions, indent=2))
            else:
                _load(control or Control(["rabbitmqctl"]), definitions, replace)
    except (ControlError, OSError) as error:
        raise click.ClickException(printable(error)) from None
    files = [str(credentials.file_of(each, out)) for each in accounts]
    say(f"Wrote {some_of(files)}. Each file holds a password; give it only to its owner.", err=True)


def _load(control: Control, definitions: dict[str, Any], replace: bool) -> None:
    present = control.definitions()
    users, vhosts = ({each["name"] for each in present.get(kind, ())} for kind in ("users", "vhosts"))
    if not replace:
        _refuse_existing([each["name"] for each in definitions["users"] if each["name"] in users])
    # Importing a virtual host again would reset its description and its default queue type.
    control.load(definitions | {"vhosts": [each for each in definitions["vhosts"] if each["name"] not in vhosts]})


def _refuse_existing(found: Sequence[str]) -> None:
    if found:
        message = f"Already there: {some_of(found)}. Nothing was changed. --replace sets a new password and new rights."
        raise click.ClickException(printable(message))
