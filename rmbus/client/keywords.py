"""The keyword arguments that describe work, and how they become the fields of a message."""

import os
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, TypedDict, TypeVar

import msgspec

from rmbus.config.units import parse_duration, parse_size
from rmbus.messages import apps
from rmbus.messages.dependencies import After, Dependencies
from rmbus.messages.fields import Message, WorkKind
from rmbus.messages.ranks import StepOptions
from rmbus.messages.sessions import TerminalSize
from rmbus.messages.signals import WarningSignal

Duration = str | float | timedelta  # A number is seconds.
File = str | os.PathLike[str]
Fields = Mapping[str, Any]  # A part of a message may be given as its fields.
_Request = TypeVar("_Request", bound=Message)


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
    begin: datetime | None


class Update(Size, Waiting, total=False):
    name: str
    parallel: int
    priority: int
    blacklist: Sequence[str]
    expires: datetime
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
    indexes: str | None
    items: Sequence[str]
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
    start: datetime | None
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
    return checked(fields, kind)


def checked(fields: Mapping[str, Any], kind: type[_Request]) -> _Request:
    """Raises ValueError for fields that no master would accept."""
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def _plain(name: str, value: Any) -> Any:
    try:
        if name == "memory" and value is not None:
            return parse_size(value)
        if name in ("time_limit", "lifetime", "grace") and isinstance(value, str | timedelta):
            return parse_duration(value) if isinstance(value, str) else value.total_seconds()
    except ValueError as error:
        raise ValueError(f"`{name}`: {error}") from None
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
        listed = [after] if isinstance(after, str | After) else after
        targets = [{"id": each} if isinstance(each, str) else msgspec.to_builtins(each) for each in listed]
        fields["dependencies"] = own | {"after": targets}
