"""`scontrol update JobId=...`. Each key gives fields of an `amend`, which takes effect whole or not at all."""

import math
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from rmbus.client.client import Client
from rmbus.config.ranges import abbreviate
from rmbus.messages.apps import MAX_LIFETIME, Amend, Move
from rmbus.messages.fields import Name
from rmbus.slurm import notes
from rmbus.slurm.errors import Failure, stop
from rmbus.slurm.scontrol.job_changes import (
    DISABLED,
    NOT_PENDING,
    Declined,
    for_each,
    ids_in,
    live_targets,
    require_all_that_wait,
)
from rmbus.slurm.scontrol.words import Command, keyword_in, unsupported
from rmbus.slurm.submission.dependencies import parse_dependencies
from rmbus.slurm.syntax import hostlists
from rmbus.slurm.syntax.flag_values import Unsupported
from rmbus.slurm.syntax.sizes import parse_gres, parse_memory
from rmbus.slurm.syntax.spans import parse_time_limit
from rmbus.slurm.syntax.times import parse_moment
from rmbus.slurm.views.jobs import Job
from rmbus.slurm.views.targets import Target, change

Fields = dict[str, Any]


class Key(NamedTuple):
    """`read` raises ValueError."""

    title: str
    least: int  # The length that it may be cut to.
    read: Callable[[str, Job], Fields]
    needs_waiting: bool = False


async def update_jobs(client: Client, command: Command) -> int:
    named, *words = command.required()
    if not (pairs := list(map(_pair, words))):
        stop("No changes specified")

    async def act(text: str) -> None:
        for target in await live_targets(client, text):
            _check_reach(target, [key for key, _ in pairs])
            fields = _fields(pairs, target.jobs[0])
            moved_to = fields.pop("class", None)
            amend = _checked(fields | {"id": target.app.id})
            # The class goes first, as it sets the most that the time limit may be.
            if moved_to not in (None, target.app.class_name):
                await change(client, Move(target.app.id, moved_to))
            if fields:
                await change(client, amend)

    return await for_each(command, ids_in([named]), act)


def _pair(word: str) -> tuple[Key, str]:
    """`TimeLimit+=5` is `TimeLimit=+5`."""
    found = re.fullmatch(r"([^=]*?)([-+]?)=(.*)", word, re.DOTALL)
    name = found and keyword_in(found[1], {name: key.least for name, key in _KEYS.items()})
    if not (found and name):
        stop(f"Update of this parameter is not supported: {word}", "Request aborted")
    return _KEYS[name], found[2] + found[3]


def _check_reach(target: Target, keys: list[Key]) -> None:
    """An array's tasks share one description, so a change to some would reach the others."""
    if any(key.needs_waiting for key in keys) and not target.waiting:
        raise Declined(NOT_PENDING)
    require_all_that_wait(target, "updates")
    if not (target.has_all_that_run or all(key.needs_waiting for key in keys)):
        raise Declined(
            DISABLED, f"rmbus updates all of an array's tasks together; name job {target.jobs[0].array_number}"
        )


def _fields(pairs: list[tuple[Key, str]], job: Job) -> Fields:
    fields: Fields = {}
    for key, text in pairs:
        try:
            read = key.read(text, job)
        except Unsupported as error:
            raise unsupported(f"{key.title}={text}", error) from None
        except (ValueError, OverflowError):
            raise Failure(f"Invalid {key.title} value") from None
        for name, value in read.items():
            fields[name] = fields.get(name, {}) | value if name in ("notes", "resources") else value
    return fields


def _checked(fields: Fields) -> Amend:
    try:
        return msgspec.convert(fields, Amend)
    except msgspec.ValidationError as error:
        raise Failure(f"Invalid value: {error}") from None


def _time_limit(text: str, job: Job) -> Fields:
    """Work can't lose its limit, so UNLIMITED is the longest that there is."""
    sign, limit = {"+": 1, "-": -1}.get(text[:1]), job.app.time_limit
    if not sign or text == "-1":
        asked = parse_time_limit(text) or (limit and MAX_LIFETIME)
    elif (asked := limit and limit + sign * (parse_time_limit(text[1:]) or 0)) is not None and asked <= 0:
        raise ValueError(text)
    return {"time_limit": asked} if asked else {}


def _moment(text: str) -> datetime:
    return datetime.fromtimestamp(parse_moment(text, time.time()), UTC)


def _end_time(text: str, job: Job) -> Fields:
    if not job.started:
        raise Unsupported("the job has not started; give TimeLimit or Deadline")
    if (seconds := (_moment(text) - job.started).total_seconds()) <= 0:
        raise ValueError(text)
    return {"time_limit": math.ceil(seconds)}


def _priority(text: str, _: Job) -> Fields:
    if not int(text):
        raise Unsupported("use `scontrol hold`")
    return {"priority": int(text)}


def _for_each_node(job: Job) -> None:
    if not job.app.resources_per_node and job.task_count > 1:
        raise Unsupported("the job's size is for each of its tasks; use `rmbus update`")


def _memory_for_node(text: str, job: Job) -> Fields:
    _for_each_node(job)
    return _memory(parse_memory(text), 1, "")


def _memory_for_cpu(text: str, job: Job) -> Fields:
    return _memory(parse_memory(text), max(math.ceil(job.app.resources.get("cpu", 1)), 1), "/cpu")


def _memory(megabytes: int, times: int, unit: str) -> Fields:
    if not megabytes:
        raise Unsupported("a job can't be given whole nodes later; submit it again")
    return {"resources": {"memory_mb": megabytes * times}, "notes": {notes.MEMORY: f"{megabytes}{unit}"}}


def _gres(text: str, job: Job) -> Fields:
    _for_each_node(job)
    if any(each.model for each in parse_gres(text)):
        raise Unsupported("a job keeps the type that it was submitted with")
    asked = {each.name: each.amount for each in parse_gres(text)}
    dropped = dict.fromkeys(job.app.resources.keys() - {"cpu", "memory_mb"}, 0)
    shown = ",".join(f"gres:{name}:{amount}" for name, amount in asked.items() if amount)
    return {"resources": dropped | asked, "notes": {notes.GRES: shown}}


def _note(name: str) -> Callable[[str, Job], Fields]:
    return lambda text, _: {"notes": {name: text}}


def _kept(_text: str, _job: Job) -> Fields:
    raise Unsupported("a job keeps its nodes, tasks, CPUs and files; submit it again")


_KEYS = {
    key.title.lower(): key
    for key in (
        Key("TimeLimit", 5, _time_limit),
        Key("EndTime", 2, _end_time),
        Key("Deadline", 3, lambda text, _: {"expires": _moment(text)}),
        Key("Name", 2, lambda text, _: {"name": text}),
        Key("JobName", 4, lambda text, _: {"name": text}),
        Key("Comment", 3, _note(notes.COMMENT)),
        Key("Account", 1, _note(notes.ACCOUNT)),
        Key("QOS", 2, _note(notes.QOS)),
        Key("WCKey", 1, _note(notes.WCKEY)),
        Key("Partition", 2, lambda text, _: {"class": msgspec.convert(text, Name)}),
        Key("Priority", 2, _priority),
        Key("Nice", 2, lambda text, _: {"priority": -int(text)}),
        Key("Requeue", 4, lambda text, _: {"requeue": bool(int(text))}),
        Key("ArrayTaskThrottle", 10, lambda text, _: {"parallel": int(text)}),
        Key("StartTime", 8, lambda text, _: {"begin": _moment(text)}, True),
        Key("EligibleTime", 2, lambda text, _: {"begin": _moment(text)}, True),
        Key("Dependency", 1, lambda text, _: {"dependencies": msgspec.to_builtins(parse_dependencies(text))}, True),
        Key("ExcNodeList", 3, lambda text, _: {"blacklist": abbreviate(hostlists.expand(text))}, True),
        Key("MinMemoryNode", 10, _memory_for_node, True),
        Key("MinMemoryCPU", 10, _memory_for_cpu, True),
        Key("Gres", 4, _gres, True),
        Key("TresPerNode", 8, _gres, True),
        *(Key(title, 4, _kept) for title in ("NumNodes", "NumCPUs", "NumTasks", "CPUsPerTask", "MinCPUsNode")),
        *(Key(title, 4, _kept) for title in ("ReqNodeList", "NodeList", "Features", "StdOut", "StdErr", "WorkDir")),
    )
}
