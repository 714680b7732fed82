"""`rmbus config`."""

import getpass
import sys
from pathlib import Path

import click

from rmbus.cli.calling import ask, with_client
from rmbus.cli.output import json_option, print_json, printable, say
from rmbus.client.client import Client
from rmbus.config import ducc
from rmbus.config.errors import ConfigError
from rmbus.config.in_force import with_defaults
from rmbus.config.model import Config
from rmbus.config.parse import parse_config, read_config_text
from rmbus.config.rules import parse_rules, read_rules_text
from rmbus.messages.apps import QueryRules, RulesReply
from rmbus.messages.replies import ConfigReply, Refused
from rmbus.messages.requests import QueryConfig

existing_file = click.Path(exists=True, dir_okay=False, path_type=Path)


def load_config(path: Path) -> Config:
    try:
        return parse_config(read_config_text(path))
    except ConfigError as error:
        raise click.ClickException(printable(f"{path}: {error}")) from None


def _own_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise click.UsageError("This account has no name; give --user.") from None


@click.group()
def config() -> None:
    """Show the configuration in force, and work with its files."""


@config.command()
@click.argument("file", type=existing_file)
@json_option
def check(file: Path, as_json: bool) -> None:
    """Check a configuration file, and name the key and the cause of any error."""
    try:
        checked = load_config(file)
    except click.ClickException as error:
        if as_json:
            print_json({"ok": False, "message": error.message})
        raise
    if as_json:
        print_json({"ok": True, "pools": list(checked.pools), "classes": list(checked.classes)})
    else:
        say(f"{file} is valid. Pools: {', '.join(checked.pools)}. Classes: {', '.join(checked.classes)}.")


@config.command()
@with_client
async def show(client: Client, as_json: bool) -> None:
    """Print the configuration that the cluster runs with. What it leaves to defaults follows in comments."""
    reply = await client.request(QueryConfig(), ConfigReply)
    if as_json:
        print_json(reply)
        return
    try:
        text = with_defaults(parse_config(reply.config))
    except ConfigError:  # A newer master has keys that this version doesn't know.
        text = reply.config
    click.echo(text.encode(), nl=False)


@config.command()
@click.argument("directory", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@json_option
def import_ducc(directory: Path, as_json: bool) -> None:
    """Print DUCC's configuration as rmbus.toml.

    DIR is DUCC's resources directory, which holds ducc.classes. Each setting that is dropped or changed is named in
    a comment, and on standard error too when the output is redirected.
    """
    try:
        imported = ducc.import_ducc(directory)
    except ConfigError as error:
        raise click.ClickException(printable(error)) from None
    if as_json:
        print_json(imported)
        return
    # TOML is UTF-8, whatever the terminal's encoding is.
    click.echo(imported.toml.encode(), nl=False)
    if not sys.stdout.isatty():
        for note in imported.notes:
            say(note, err=True)


@config.command()
@click.argument("file", type=existing_file, required=False)
@click.option("--config", "config_file", type=existing_file, help="Use the rules file that this configuration names.")
@click.option("--host", required=True, help="The host that would submit.")
@click.option("--user", default=_own_name, help="The broker user who would submit. Default: your name.")
@json_option
def rules(file: Path | None, config_file: Path | None, host: str, user: str, as_json: bool) -> None:
    """Show which submission rule would apply: from FILE or, with no file, from the running cluster's rules."""
    if file and config_file:
        raise click.UsageError("Give FILE or --config, not both.")
    if config_file:
        if not (named := load_config(config_file).submission.rules_file):
            raise click.ClickException(printable(f"{config_file} has no submission.rules_file"))
        file = Path(named)
    try:
        preview = parse_rules(read_rules_text(file)).preview(host, user) if file else _ask_master(host, user)
    except (ConfigError, Refused) as error:
        raise click.ClickException(printable(f"{file}: {error}")) from None
    if as_json:
        print_json(preview)
        return
    for line in (preview.message, *(f"Warning: {each}" for each in preview.warnings)):
        say(line)


def _ask_master(host: str, user: str) -> RulesReply:
    return ask(QueryRules(host, user), RulesReply)
