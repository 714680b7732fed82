"""`--script`, and the flags in a script's #RMBUS lines."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import click
from click.core import ParameterSource

from rmbus.cli.output import printable, say
from rmbus.client.inputs import DIRECTIVE, has_directives, read_script

SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish")
_TYPOGRAPHIC = re.compile("(?:^|[ =])[\u2013\u2014\u2018\u201c]")
_NOT_IN_SCRIPTS = ("script", "urls", "timeout", "as_json", "help")
_TASK_COUNTS = {"tasks", "indexes", "items"}  # Any of these on the command line beats all of them in a script.
_LINES = "rmbus.script_lines"


class Script(NamedTuple):
    name: str
    text: str


def _read(_context: click.Context, _option: click.Parameter, name: str | None) -> Script | None:
    if name is None:
        return None
    try:
        with click.open_file(name, "rb") as file:
            return Script("script" if name == "-" else name, read_script(file))  # type: ignore[arg-type]
    except (OSError, ValueError) as error:
        raise click.BadParameter(printable(f"{name}: {getattr(error, 'strerror', error)}")) from None


script_option = click.option(
    "--script",
    metavar="FILE",
    callback=_read,
    help="Run a copy of this script, with the flags in its #RMBUS lines. COMMAND is then its arguments.",
)


class TakesScript(click.Command):
    """A command that runs either COMMAND or a script."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            rest = super().parse_args(ctx, list(args))
        except click.NoSuchOption as error:
            if any(each.partition("=")[0] == "--script" for each in args):
                hint = "Put -- before the script's own arguments."
                raise click.UsageError(f"{error.format_message()} {hint}", ctx) from None
            raise
        if script := ctx.params["script"]:
            _adopt(ctx, self._flags_in(ctx, script))
            ctx.params |= {"script": script.text, "command": (script.name, *ctx.params["command"])}
        elif not (ctx.params["command"] or ctx.resilient_parsing):
            raise click.MissingParameter(ctx=ctx, param=next(each for each in self.params if each.name == "command"))
        else:
            _warn_of_unread_flags(ctx.params["command"], ctx.params["folder"] or "")
        return rest

    def _flags_in(self, context: click.Context, script: Script) -> dict[str, Any]:
        """Values by their options' names. Of a flag that is repeated, the last counts, unless it takes several."""
        values: dict[str, Any] = {}
        for number, flags in _directives(script):
            place = printable(f"{script.name}, line {number}")
            try:
                for name, value in self._parse_line(context, flags):
                    if isinstance(value, dict | tuple | list) and name in values and name not in _TASK_COUNTS:
                        value = values[name] | value if isinstance(value, dict) else values[name] + value
                    values[name] = value
                    context.meta.setdefault(_LINES, {})[name] = place
            except click.UsageError as error:
                raise click.UsageError(f"{place}: {printable(_mistake_in(flags, error))}", context) from None
        return values

    def _parse_line(self, context: click.Context, flags: str) -> Iterator[tuple[str, Any]]:
        found, _, given = self.make_parser(context).parse_args(_words(flags))
        if isinstance(stray := found.get("command"), tuple) and stray:
            raise click.UsageError(f"{stray[0]!r} is not a flag")
        for option in dict.fromkeys(given):
            if option.name in _NOT_IN_SCRIPTS or option.is_eager:
                raise click.UsageError(f"{option.opts[-1]} can only be given on the command line")
            if option.name and option.name != "command":
                try:
                    yield option.name, option.process_value(context, found[option.name])
                except click.BadParameter as error:
                    raise click.BadParameter(error.message, context, option) from None


def line_of(context: click.Context, name: str) -> str | None:
    """The script's line that gave this option its value, if one did."""
    return None if _is_typed(context, name) else context.meta.get(_LINES, {}).get(name)


def _warn_of_unread_flags(command: tuple[str, ...], folder: str) -> None:
    """A script that is given as the command runs well enough, but without the GPUs or the time that it asks for."""
    for name in command[: 2 if command and Path(command[0]).name in SHELLS else 1]:
        with suppress(OSError, ValueError):
            if (path := Path(folder, name)).is_file():
                with path.open("rb") as file:
                    if has_directives(read_script(file)):
                        say(f"Warning: the #RMBUS lines of {name} are read only with --script {name}", err=True)


def _mistake_in(flags: str, error: click.UsageError) -> str:
    if _TYPOGRAPHIC.search(flags):
        return f"{error.format_message()}; the line has a word processor's dash or quotes, where it needs -- or \""
    return "to go on in the next line, start that with #RMBUS too" if flags.endswith("\\") else error.format_message()


def _directives(script: Script) -> Iterator[tuple[int, str]]:
    """Only those above the first command count, as later ones may be text that the script writes out."""
    is_header, has_warned = True, False
    for number, line in enumerate(script.text.split("\n"), 1):
        found = DIRECTIVE.match(line)
        is_header &= line.lstrip()[:1] in ("", "#")
        if found and is_header:
            yield number, found["flags"]
        elif is_header and line.startswith("#SBATCH") and not has_warned:
            say(f"Warning: {script.name}, line {number}: only sbatch reads #SBATCH lines; use #RMBUS", err=True)
            has_warned = True
        elif found:
            say(f"Warning: {script.name}, line {number}: #RMBUS is ignored below the first command", err=True)
            return


def _words(flags: str) -> list[str]:
    """As a shell splits them, where a # starts a comment only at the start of a word."""
    reader = shlex.shlex(flags, posix=True)
    reader.whitespace_split, reader.commenters, words = True, "", []
    try:
        while not flags[reader.instream.tell() :].lstrip().startswith("#"):  # type: ignore[attr-defined]
            if (word := reader.get_token()) is None:
                break
            words.append(word)
    except ValueError as error:
        raise click.UsageError(str(error).lower()) from None
    return words


def _adopt(context: click.Context, values: dict[str, Any]) -> None:
    """The command line beats the script. For variables, labels and the like, it does so name by name."""
    has_count = any(_is_typed(context, name) for name in _TASK_COUNTS)
    for name, value in values.items():
        if isinstance(value, dict) and _is_typed(context, name):
            context.params[name] = value | context.params[name]
        elif not (_is_typed(context, name) or (has_count and name in _TASK_COUNTS)):
            context.params[name] = value


def _is_typed(context: click.Context, name: str) -> bool:
    return context.get_parameter_source(name) is ParameterSource.COMMANDLINE
