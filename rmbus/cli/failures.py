"""Turns ordinary trouble on the user's side into one plain line, for every command.

A command reports what it understands by itself. What rises to here is the same for all of them: the disk, the standard
streams, text that is not UTF-8, and answers that can't be read. Anything else is a bug, and keeps its traceback.
"""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import click
import msgspec

from rmbus.cli.output import printable

_QUOTED_AROUND = 30


@contextmanager
def failing_plainly() -> Iterator[None]:
    _prepare_streams()
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except Exception as error:
        cause = _first_of(error)
        if (message := _describe(cause)) is None:
            raise
        if not _flush_or_discard(sys.stdout) and isinstance(cause, OSError):
            message = f"Can't write the output: {cause.strerror}"
        if not isinstance(cause, BrokenPipeError):  # The reader has had enough, as `head` does.
            with suppress(OSError):
                click.echo(f"Error: {printable(message)}", err=True)
        sys.exit(1)
    finally:
        _flush_or_discard(sys.stderr)


def _prepare_streams() -> None:
    """A closed stream becomes /dev/null. Otherwise the next socket would get its number, and our output with it."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _flush_or_discard(stream: TextIO) -> bool:
    """Python flushes once more as it exits, and would print a second error for what is left."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return False
    return True


def _first_of(error: BaseException) -> BaseException:
    return _first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _describe(error: BaseException) -> str | None:
    match error:
        case OSError():
            return describe_os_error(error)
        case UnicodeEncodeError(object=text, start=start):
            near = text[max(start - _QUOTED_AROUND, 0) : start + _QUOTED_AROUND].encode(errors="replace").decode()
            return f"An argument or a name is not UTF-8 text, where this has a question mark: {near}"
        case OverflowError():
            return f"A number is too large: {error}"
        case msgspec.DecodeError():
            return f"The head's answer can't be read ({error}). If the head has a newer rmbus, upgrade this one."
    return None


def describe_os_error(error: OSError) -> str:
    if error.errno == errno.ENOENT and not os.path.isabs(error.filename or "") and _working_folder_is_gone():  # noqa: PTH117
        return "The working folder has been deleted; change to another."
    return f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)


def _working_folder_is_gone() -> bool:
    try:
        Path.cwd()
    except FileNotFoundError:
        return True
    return False
