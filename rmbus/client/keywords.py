"""The keyword arguments that describe work, and how they become the fields of a message."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, TypedDict, TypeVar

import msgspec

from rmbus.config.times import parse_time
from rmbus.config.units import parse_duration, parse_size
from rmbus.messages import apps
from rmbus.messages.dependencies import After, Dependencies
from rmbus.messages.fields import Message, WorkKind, moment
from rmbus.messages.indexes import Indexes
from rmbus.messages.ranks import StepOptions
from rmbus.messages.sessions import TerminalSize
from rmbus.messages.signals import WarningSignal

Duration = str | float | timedelta  # A number is seconds.
Time = str | datetime  # As in "+2h" or "08:00". With no zone, it is in the local one.
File = str | os.PathLike[str]
Fields = Mapping[str, Any]  # A part of a message may be given as its fields.
_Request = TypeVar("_Request", bound=Message)
# The flags of `rmbus submit` whose keywords have other names.
_KEYWORD_OF_FLAG = {
    "array": "indexes",
    "each": "items",
    "on": "nodes",
    "exclude": "blacklist",
    "env": "environment",
    "chdir": "folder",
    "signal": "warning",
}


class Size(TypedDict, total=False):
    """For each task. `memory` has a unit, as in "8GB"."""

    memory: str | None
    cpu: float | None
    gpu: int | None
    resources: Mapping[str, float]
    time_limit: Duration | None


class Waiting(TypedDict, total=False):
    """What work waits for. In `after`, an id alone waits for that job's success."""

    after: str | After | Sequence[str | After]
    any_one: bool
    one_at_a_time: bool
    keep_waiting: bool
    begin: Time | None


class Update(Size, Waiting, total=False):
    name: str
    parallel: int
    priority: int
    blacklist: Sequence[str]
    expires: Time
    notes: Mapping[str, str]
    requeue: bool


class Submission(Size, Waiting, total=False):
    """The rest are the fields of the `submit` message."""

    kind: WorkKind
    name: str | None
    class_name: str | None
    priority: int
    tags: Sequence[str]
    notes: Mapping[str, str]
    id: str | None
    app_type: str
    host: str | None
    dry_run: bool
    # How many
    tasks: int
    indexes: str | Iterable[int] | None
    items: Iterable[File]
    numbered: bool
    parallel: int | None
    gang: bool
    node_count: int | None
    ranks: int | None
    resources_per_node: bool
    master: apps.MasterOptions | Fields | None
    # Where
    labels: Mapping[str, str]
    racks: Sequence[str]
    nodes: Sequence[str]
    blacklist: Sequence[str]
    whole_nodes: bool
    reservation: str | None
    step: StepOptions | Fields | None
    # When
    hold: bool
    dependencies: Dependencies | Fields | None
    start: Time | None
    lifetime: Duration | None
    grace: Duration
    warning: WarningSignal | Fields | None
    retries: int
    requeue: bool
    preemptable: bool
    # Its process
    script: str | None
    folder: File | None
    environment: Mapping[str, str]
    variables: Mapping[str, str]
    umask: int | None
    limits: Mapping[apps.LimitName, int]
    ports: int
    input: File | None
    output: File | None
    error: File | None
    output_mode: apps.OutputMode | None
    stop_notices: Mapping[str, str]
    attended: bool
    stdin: bool
    pty: TerminalSize | Fields | None


def request_from(keywords: Mapping[str, Any], kind: type[_Request]) -> _Request:
    """Raises ValueError for keywords that no master would accept."""
    fields = {"class" if name == "class_name" else name: _plain(name, value) for name, value in keywords.items()}
    _gather_resources(fields)
    _gather_dependencies(fields)
    if unknown := fields.keys() - set(kind.__struct_encode_fields__):
        raise ValueError(_no_such_keyword(min(unknown), kind))
    return checked(fields, kind)


def checked(fields: Mapping[str, Any], kind: type[_Request]) -> _Request:
    """Raises ValueError for fields that no master would accept."""
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def moment_of(value: Time, *, looking_back: bool = False) -> datetime:
    """Raises ValueError."""
    if isinstance(value, datetime):
        return value.astimezone()
    return moment(parse_time(str(value), time.time(), looking_back=looking_back))


def _no_such_keyword(name: str, kind: type[Message]) -> str:
    from difflib import get_close_matches  # Only a mistake should pay for loading it.

    known = {each: each for each in (*Size.__annotations__, *kind.__struct_fields__)}
    known |= {flag: keyword for flag, keyword in _KEYWORD_OF_FLAG.items() if keyword in known}
    hint = "".join(f"; did you mean `{known[each]}`?" for each in get_close_matches(name, known, n=1))
    return f"there is no keyword `{name}`{hint}"


def _plain(name: str, value: Any) -> Any:
    """The value as its message has it. What is wrong with it is left for the message's own checks to say."""
    if name == "nodes" and isinstance(value, int):
        raise ValueError("`nodes` is a list of names; their number is `node_count`")
    is_many = isinstance(value, Iterable) and not isinstance(value, str)
    try:
        if name == "memory" and value is not None:
            return parse_size(value)
        if name in ("begin", "start", "expires") and value is not None:
            return moment_of(value)
        if name in ("command", "items") and is_many:
            return list(map(_as_text, value))
        if name == "indexes" and is_many:
            return str(Indexes.of(map(int, value)))
        if name == "folder" and isinstance(value, str | os.PathLike):
            return str(Path(value).absolute())
        if name in ("time_limit", "lifetime", "grace") and isinstance(value, str | timedelta):
            return parse_duration(value) if isinstance(value, str) else value.total_seconds()
    except ValueError as error:
        raise ValueError(f"`{name}`: {error}") from None
    return _as_text(value)


def _as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _gather_resources(fields: dict[str, Any]) -> None:
    for keyword, resource in (("memory", "memory_mb"), ("cpu", "cpu"), ("gpu", "gpu")):
        if (amount := fields.pop(keyword, None)) is not None:
            if resource in (resources := fields.get("resources") or {}):
                raise ValueError(f"`{keyword}` is given, and so is {resource} in `resources`")
            fields["resources"] = {**resources, resource: amount}


def _gather_dependencies(fields: dict[str, Any]) -> None:
    """A message has the keywords of `Waiting`, but for `begin`, in one field."""
    if own := {
        name: fields.pop(name) for name in ("after", "any_one", "one_at_a_time", "keep_waiting") if name in fields
    }:
        after = own.get("after", ())
        listed = list(after) if isinstance(after, Iterable) and not isinstance(after, str) else [after]
        if wrong := [each for each in listed if not isinstance(each, str | After | Mapping)]:
            raise ValueError(f"`after` takes ids as text, such as a reply's `id`, not {type(wrong[0]).__name__}")
        targets = [{"id": each} if isinstance(each, str) else msgspec.to_builtins(each) for each in listed]
        fields["dependencies"] = own | {"after": targets}
