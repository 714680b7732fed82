"""Sizes, durations and amounts, as people write them."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from itertools import dropwhile

from rmbus.messages.fields import Amounts

_QUANTITY = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})\s*([a-z]*)", re.IGNORECASE)
_MB_IN = {
    f"{prefix}{suffix}": Fraction(1024) ** power
    for power, prefix in enumerate("kmgtp", start=-1)
    for suffix in ("", "b", "i", "ib")
}
_SECONDS_IN = {
    unit: Fraction(milliseconds, 1000)
    for milliseconds, units in {
        1: "ms",
        1000: "s sec secs second seconds",
        60_000: "m min mins minute minutes",
        3_600_000: "h hr hrs hour hours",
        86_400_000: "d day days",
        604_800_000: "w week weeks",
    }.items()
    for unit in units.split()
}
_CLOCK = re.compile(
    r"(?:(?P<days>[0-9]+)-)?(?P<hours>[0-9]+):(?P<minutes>[0-9]{1,2})(?::(?P<seconds>[0-9]{1,2}(?:\.[0-9]{1,9})?))?"
)
_LONGEST_TEXT = 100
_MOST_MB = 2**42
_LONGEST_SECONDS = 10 * 365 * 86_400
_RESOURCE_NAME = re.compile(r"[a-z][a-z0-9_./-]{0,62}")


class AmbiguousDuration(ValueError):
    """The message gives both readings, and how to write each."""


def parse_size(text: object) -> int:
    """Megabytes, rounded up. GB and GiB both mean 1,024 MB."""
    megabytes = math.ceil(_quantity(str(text), _MB_IN, 'a size with a unit, such as "256MB" or "16GB"'))
    if megabytes > _MOST_MB:
        raise ValueError(f"{text!r} is more than {_MOST_MB // 2**30} PB")
    return megabytes


def parse_duration(text: object) -> float:
    """Seconds, from units as in "1h30m", or from a clock's form as in "01:30:00" and "2-12:00:00"."""
    if len(str(text)) > _LONGEST_TEXT:
        raise ValueError(f"a duration has at most {_LONGEST_TEXT} characters")
    clock = _CLOCK.fullmatch(str(text).strip())
    seconds = _seconds_on_clock(clock) if clock else _seconds_in_units(str(text))
    if seconds > _LONGEST_SECONDS:
        raise ValueError(f"{text!r} is more than ten years")
    return float(seconds)


def parse_amounts(written: Mapping[str, object]) -> Amounts:
    """Read `{memory = "8GB", cpu = 4}` into the wire's form."""
    amounts: Amounts = {}
    for key, value in written.items():
        name = key.strip().lower()
        if not _RESOURCE_NAME.fullmatch(name):
            raise ValueError(f"{key[:80]!r} is not a resource name")
        if name == "memory":
            name, amount = "memory_mb", Fraction(parse_size(value))
        else:
            amount = _quantity(str(value), {"": Fraction(1)}, f"an amount of {name}, which is a number from 0 up")
        if name in amounts:
            raise ValueError(f"{key.strip()} is given twice")
        if amount.denominator != 1 and name != "cpu":
            raise ValueError(f"{name} must be a whole number, not {value}")
        amounts[name] = int(amount) if amount.denominator == 1 else float(amount)
    return amounts


def show_size(megabytes: float) -> str:
    for unit, size in (("TB", 2**20), ("GB", 2**10)):
        if megabytes >= size:
            return f"{round(megabytes / size, 2):g} {unit}"
    return f"{megabytes:g} MB"


def show_duration(seconds: float, *, roughly: bool = False) -> str:
    """As `parse_duration` reads it, such as "1h30m". `roughly` keeps whole seconds, and only the two largest units."""
    rest = round(seconds) if roughly else round(seconds, 3)
    if 0 < rest < 1:
        return f"{rest * 1000:.0f}ms"
    parts = []
    for unit in "dhm":
        count, rest = divmod(rest, int(_SECONDS_IN[unit]))
        parts.append((int(count), unit))
    shown = list(dropwhile(lambda part: not part[0], [*parts, (round(rest, 3), "s")]))[: 2 if roughly else None]
    return "".join(f"{count:.12g}{unit}" for count, unit in shown if count) or "0s"


def show_amounts(amounts: Amounts) -> str:
    shown = [show_size(n) if name == "memory_mb" else f"{n:.12g} {name}" for name, n in amounts.items() if n]
    return ", ".join(shown) or "nothing"


def _seconds_in_units(text: str) -> Fraction:
    expected = 'a duration with a unit, such as "5s" or "1h30m", or of the form "01:30:00" or "2-12:00:00"'
    try:
        pieces = re.split(r"(?<=[a-zA-Z])\s*(?=[0-9])", text)
        return sum((_quantity(piece, _SECONDS_IN, expected) for piece in pieces), Fraction(0))
    except ValueError:
        raise ValueError(f"{text!r} is not {expected}") from None


def _seconds_on_clock(clock: re.Match[str]) -> Fraction:
    """Slurm reads "30:00" as minutes and seconds, and LSF as hours and minutes. After days, hours always come next."""
    if clock["days"] is None and clock["seconds"] is None:
        first, second = int(clock["hours"]), int(clock["minutes"])
        raise AmbiguousDuration(
            f"{clock[0]!r} could be {_count(first, 'minute')} and {_count(second, 'second')}, "
            f"or {_count(first, 'hour')} and {_count(second, 'minute')}; "
            f'write "{first}m{second}s" or "{first}h{second}m"'
        )
    return sum((Fraction(number) * _SECONDS_IN[unit] for unit, number in clock.groupdict("0").items()), Fraction(0))


def _count(number: int, unit: str) -> str:
    return f"{number} {unit}{'' if number == 1 else 's'}"


def _quantity(text: str, units: Mapping[str, Fraction], expected: str) -> Fraction:
    match = _QUANTITY.fullmatch(text.strip()) if len(text) <= _LONGEST_TEXT else None
    if match and match[2].lower() in units:
        return Fraction(match[1]) * units[match[2].lower()]
    if text.strip() == "0":
        return Fraction(0)
    raise ValueError(f"{text[:80]!r} is not {expected}")
