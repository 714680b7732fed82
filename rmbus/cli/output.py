"""Lines for people and JSON for scripts."""

import re

import click
import msgspec

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_FULL_ID = re.compile(r"(?<![\w/'.=-])(?:rmbus/)?application_[0-9]+_0*([0-9]+)(?![\w/-])")


def print_json(value: object) -> None:
    click.echo(msgspec.json.encode(value))


def printable(text: object) -> str:
    """Users' text must not steer the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


def short_ids(text: str) -> str:
    """People read and type only an id's last number. One that is quoted, or is part of a path, is left as it is."""
    return _FULL_ID.sub(r"\1", text)


def for_people(text: object) -> str:
    return printable(short_ids(str(text)))


def remark(text: str) -> str:
    """A line of rmbus's own, among the output of tasks."""
    return f"rmbus: {for_people(text)}"


def say(text: object, *, err: bool = False, exactly: bool = False) -> None:
    """Say `exactly` what a program will read, and users' own text."""
    click.echo(printable(text) if exactly else for_people(text), err=err)
