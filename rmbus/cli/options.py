"""Options that commands share, and reading their values."""

import math
import time
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import click

from rmbus.config.labels import parse_label
from rmbus.config.times import parse_time
from rmbus.config.units import parse_amounts, parse_duration, parse_size
from rmbus.messages.fields import Amounts, check_amounts, moment

_Command = TypeVar("_Command", bound=Callable[..., Any])

folder = click.Path(file_okay=False, path_type=Path)


def option_group(*decorators: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def ids_argument(*, required: bool = False) -> Callable[[_Command], _Command]:
    """Ids may also be parted by commas, as they are for --after."""

    def split(_context: click.Context, _argument: click.Parameter, texts: Iterable[str]) -> tuple[str, ...]:
        return tuple(each for text in texts for each in text.split(","))

    return click.argument("ids", nargs=-1, required=required, callback=split)


def pairs(_context: click.Context, _option: click.Parameter, values: Iterable[str]) -> dict[str, str]:
    """Each value stays as it was typed, spaces and all."""
    read: dict[str, str] = {}
    for text in values:
        key, equals, value = text.partition("=")
        key = key.strip()
        if not (key and equals):
            raise click.BadParameter(f"{text!r} is not KEY=VALUE")
        if read.setdefault(key, value) != value:
            raise click.BadParameter(f"{key} is given twice")
    return read


def amounts(context: click.Context, option: click.Parameter, text: str | None) -> Amounts:
    try:
        read = parse_amounts(pairs(context, option, filter(str.strip, (text or "").split(","))))
        check_amounts(read, option.name or "")
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    return read


def labels(context: click.Context, option: click.Parameter, values: Iterable[str]) -> dict[str, str]:
    return pairs(context, option, ("=".join(parse_label(text)) for text in values))


def size(_context: click.Context, _option: click.Parameter, text: str | None) -> int | None:
    try:
        return None if text is None else parse_size(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def duration(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def start_time(_context: click.Context, _option: click.Parameter, text: str | None) -> datetime | None:
    try:
        return None if text is None else moment(parse_time(text, time.time()))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


class WholeSeconds(click.IntRange):
    """A number of seconds, or any duration, rounded up."""

    name = "seconds"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            seconds = int(value)
        except ValueError:
            try:
                seconds = math.ceil(parse_duration(value))
            except ValueError as error:
                self.fail(str(error), param, ctx)
        return super().convert(seconds, param, ctx)


capacity_option = click.option(
    "--capacity", metavar="cpu=8,memory=8GB", callback=amounts, help="Offer this instead of what is measured."
)
