"""A message's own checks, told in terms of the flags that the user gave."""

import re
from typing import Any

import msgspec

from rmbus.messages.apps import Submit
from rmbus.slurm.errors import Failure
from rmbus.slurm.syntax.flags import Options

_BAD_FIELD = re.compile(r"(?P<cause>.+) - at `(?:key` in `)?\$\.(?P<field>\w+).*")
_FIELD_RULE = re.compile(r"`(?P<field>\w+)[\w.]*` (?P<cause>.+)")
_FLAGS_OF_FIELD = {
    "name": ("job-name",),
    "class": ("partition",),
    "time_limit": ("time",),
    "priority": ("nice", "priority"),
    "ranks": ("ntasks", "ntasks-per-node"),
    "node_count": ("nodes",),
    "folder": ("chdir",),
    "dependencies": ("dependency",),
    "notes": ("account", "qos", "comment", "wckey", "constraint"),
}


def checked_submission(fields: dict[str, Any], options: Options) -> Submit:
    """Raises Failure."""
    try:
        return msgspec.convert(fields, Submit)
    except msgspec.ValidationError as error:
        if isinstance(error.__cause__, UnicodeError):
            raise Failure("An argument or a name is not UTF-8 text") from None
        found = _BAD_FIELD.fullmatch(str(error)) or _FIELD_RULE.fullmatch(str(error))
        field = found["field"] if found else ""
        suspects = [flag for flag in _FLAGS_OF_FIELD.get(field, (field,)) if flag in options]
        if not (found and suspects):
            raise Failure(error) from None
        flag = max(suspects, key=lambda each: len(options[each]))
        raise Failure(f"Invalid --{flag} specification: it {_plain(found['cause'])}{options.place_of(flag)}") from None


def _plain(cause: str) -> str:
    if "matching regex" in cause:
        return "has a character that is not allowed"
    bound = re.fullmatch(r"Expected .* [<>]=? (-?[0-9]+)(?:\.0)?", cause)
    return f"is past rmbus's limit of {bound[1]}" if bound else cause
