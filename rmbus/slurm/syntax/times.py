"""Points in time, as Slurm reads them, in this process's time zone."""

import re
from datetime import date, datetime, time, timedelta

_SECONDS_IN = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 7 * 86_400}
_HOUR_OF = {"midnight": 0, "elevenses": 11, "noon": 12, "fika": 15, "teatime": 16}
_RELATIVE = re.compile(r"now(?:\s*([+-])\s*([0-9]{1,10})\s*(?:(second|minute|hour|day|week)s?)?)?")
_DAY = (
    r"(?P<named_day>today|tomorrow)"
    r"|(?P<iso>[0-9]{4}-[0-9]{1,2}-[0-9]{1,2})"
    r"|(?P<month>[0-9]{2}|[0-9](?=[/.]))[/.]?(?P<day>[0-9]{1,2})(?:[/.]?(?P<year>[0-9]{2}))?"
)
_CLOCK = (
    rf"(?P<named_hour>{'|'.join(_HOUR_OF)})"
    r"|(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}))?\s*(?P<half>am|pm)?"
)
_ABSOLUTE = (
    rf"(?:(?:{_DAY})(?:$|[t\s-]+))?(?:{_CLOCK})?",
    rf"(?:{_CLOCK})\s+(?:{_DAY})",
)


def parse_moment(text: str, now: float, *, looking_back: bool = False) -> float:
    """Unix time. A time of day alone is the next such time, or today's when `looking_back`. Raises ValueError."""
    tidy = text.strip().lower()
    if relative := _RELATIVE.fullmatch(tidy):
        sign, count, unit = relative.groups()
        return now + int(f"{sign or '+'}{count or 0}") * _SECONDS_IN[unit or "second"]
    if re.fullmatch(r"uts[0-9]{1,11}", tidy):
        return int(tidy[3:])
    found = next(filter(None, (re.fullmatch(each, tidy) for each in _ABSOLUTE)), None)
    if not (tidy and found):
        raise ValueError(f"{text[:40]!r} is not a time such as 16:00, 2027-01-31T16:00 or now+1hour")
    present, clock = datetime.fromtimestamp(now), _clock(found)
    if (day := _day(found, present.date(), looking_back)) is None:
        day = present.date() + timedelta(clock <= present.time() and not looking_back)
    return datetime.combine(day, clock).timestamp()


def _clock(found: re.Match[str]) -> time:
    if found["named_hour"]:
        return time(_HOUR_OF[found["named_hour"]])
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
    if found["half"] and hour <= 12:
        hour = hour % 12 + 12 * (found["half"] == "pm")
    return time(hour, minute, second)


def _day(found: re.Match[str], today: date, looking_back: bool) -> date | None:
    if found["named_day"]:
        return today + timedelta(found["named_day"] == "tomorrow")
    if found["iso"]:
        return date(*map(int, found["iso"].split("-")))
    if not found["month"]:
        return None
    month, day = int(found["month"]), int(found["day"])
    if found["year"]:
        return date(2000 + int(found["year"]), month, day)
    here = today.month, today.day
    return date(today.year + (-((month, day) > here) if looking_back else (month, day) < here), month, day)
