"""Field types that several messages share, with their limits."""

import math
from datetime import UTC, datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

# `$` alone would let a final newline through.
Name = Annotated[str, Meta(min_length=1, max_length=255, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$(?!\n)")]
NodeName = Annotated[str, Meta(min_length=1, max_length=253, pattern=r"^[^\s\x00-\x1f\x7f-\x9f\[\],]*$(?!\n)")]
NodeRanges = Annotated[
    list[Annotated[str, Meta(min_length=1, max_length=4096)]],
    Meta(max_length=100_000, description="Node names, or ranges such as n[01-16]."),
]
Text = Annotated[str, Meta(max_length=1000)]
Labels = Annotated[dict[Name, Annotated[str, Meta(max_length=255)]], Meta(max_length=64)]
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Seconds = Annotated[float, Meta(ge=0, le=1e10)]
Amounts = Annotated[
    dict[Annotated[str, Meta(pattern=r"^[a-z][a-z0-9_./-]{0,62}$(?!\n)")], int | float],
    Meta(max_length=16, description="memory_mb, cpu (cores, to a thousandth), gpu, and any other counted name."),
]

Policy = Literal["fair_share", "fixed_share", "reserve"]
WorkKind = Literal["job", "service", "reservation"]
WorkStatus = Literal["waiting", "running", "refused", "succeeded", "failed", "cancelled", "finished"]
NodeStatus = Literal["online", "offline", "draining", "unhealthy", "lost"]
AllocationState = Literal["starting", "initializing", "running", "ended"]

_MOST = {"memory_mb": 2**30, "cpu": 100_000, "gpu": 1024}
_MOST_COUNTED = 10**9
# Any name can be counted, so these slips would otherwise ask for a resource that no node has.
_MISSPELLED = {
    **dict.fromkeys(("memory", "mem", "ram", "memory_gb", "memory_mib", "mem_mb"), "memory_mb"),
    **dict.fromkeys(("cpus", "cores", "vcores"), "cpu"),
    "gpus": "gpu",
}


class Body(Struct, omit_defaults=True, kw_only=True):
    """Part of a message. Fields that are at their default are left out on the wire."""


class Message(Body, tag_field="type"):
    """A whole message."""


def check_amounts(amounts: Amounts, field: str) -> None:
    """Raise ValueError unless one node could have these amounts."""
    for name, amount in amounts.items():
        if name in _MISSPELLED:
            raise ValueError(f"`{field}.{name}` is not a resource; write `{_MISSPELLED[name]}`")
        most = _MOST.get(name, _MOST_COUNTED)
        if not 0 <= amount <= most:
            raise ValueError(f"`{field}.{name}` is {amount}, but must be from 0 to {most}")
        if name != "cpu" and amount != int(amount):
            raise ValueError(f"`{field}.{name}` is {amount}, but must be a whole number")


def moment(unix_time: float) -> datetime:
    return datetime.fromtimestamp(round(unix_time, 3), UTC)


def moment_by(unix_time: float) -> datetime:
    """Rounded up to the second, so that what is promised for that time is not late."""
    return moment(math.ceil(min(unix_time, 2**37)))  # Time limits can add up to more than a date can say.
