"""Dates, sizes and accounts, as Slurm's commands write them."""

import grp
import math
import os
import pwd
from datetime import datetime
from functools import cache
from typing import NamedTuple

from rmbus.slurm.errors import Failure
from rmbus.slurm.views.jobs import Job

UNITS = "KMGTP"
_NOBODY = 65534
_STANDARD_DATE = "%Y-%m-%dT%H:%M:%S"


class Account(NamedTuple):
    uid: int
    gid: int
    group: str


@cache
def account_of(user: str) -> Account:
    """This machine's account of that name. A user who has none here counts as nobody."""
    try:
        entry = pwd.getpwnam(user)
    except (KeyError, ValueError):
        return Account(_NOBODY, _NOBODY, "nobody")
    try:
        return Account(entry.pw_uid, entry.pw_gid, grp.getgrgid(entry.pw_gid).gr_name)
    except KeyError:
        return Account(entry.pw_uid, entry.pw_gid, str(entry.pw_gid))


def user_named(text: str) -> str:
    """A number is a uid of this machine."""
    try:
        return pwd.getpwuid(int(text)).pw_name if text.isdecimal() else text
    except (KeyError, OverflowError):
        raise Failure(f"Invalid user name: {text[:40]}") from None


def show_date(time: datetime | None, absent: str = "Unknown") -> str:
    """In the local zone, and in the form that $SLURM_TIME_FORMAT asks for."""
    if time is None:
        return absent
    local, form = time.astimezone(), os.environ.get("SLURM_TIME_FORMAT", "")
    if form == "relative":
        return local.strftime(_relative_form((local.date() - datetime.now().astimezone().date()).days))
    return local.strftime(form if "%" in form else _STANDARD_DATE)


def _relative_form(days_ahead: int) -> str:
    if near := {-1: "Ystday %H:%M", 0: "%H:%M:%S", 1: "Tomorr %H:%M"}.get(days_ahead):
        return near
    return "%-d %b %Y" if abs(days_ahead) > 365 else "%a %H:%M" if 0 < days_ahead < 7 else "%-d %b %H:%M"


def show_size(size: float, unit: str = "M", to: str | None = None) -> str:
    """In the unit `to`, or else in the largest that leaves a whole number or a half: 1500M, 1.50G, 2G."""
    if not size:
        return "0"
    position = UNITS.index(unit)
    if to:
        size, position = size * 1024.0 ** (position - UNITS.index(to)), UNITS.index(to)
    while not to and size >= 1024 and size % 512 == 0 and position < len(UNITS) - 1:
        size, position = size / 1024, position + 1
    return f"{size:.{0 if size == math.floor(size) else 2}f}{UNITS[position]}"


def trackable(job: Job, unit: str | None = None) -> dict[str, int | str]:
    """What Slurm calls its TRES, in the order of squeue and scontrol. sacct sorts them by name."""
    memory = show_size(job.total("memory_mb"), to=unit)
    counted = {f"gres/{name}": job.total(name) for name in job.resource_names if name not in ("cpu", "memory_mb")}
    amounts: dict[str, int | str] = {"cpu": job.cpus, "mem": memory, "node": job.node_count, "billing": job.cpus}
    return amounts | {name: count for name, count in counted.items() if count}


def show_trackable(job: Job, unit: str | None = None) -> str:
    return ",".join(f"{name}={amount}" for name, amount in trackable(job, unit).items())
