"""Points in time, as people write them. A time with no zone is in the zone of this process."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from rmbus.config.units import parse_duration

_DAYS_FROM_TODAY = {"yesterday": -1, "today": 0, "tomorrow": 1}
_MONTHS_FROM_THIS = {"last month": -1, "this month": 0, "next month": 1}
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_RELATIVE = re.compile(r"(?:now ?)?(?P<sign>[+-]) ?(?P<signed>.+)|in (?P<ahead>.+)|(?P<past>.+) ago")
_ABSOLUTE = re.compile(
    r"(?:(?P<weekday>mon|tue|wed|thu|fri|sat|sun)(?:(?:s|nes|rs|ur)?day)?(?:$| ))?"
    r"(?:(?P<day>[0-9]{4}[-/][0-9]{1,2}(?:[-/][0-9]{1,2}|$)|yesterday|today|tomorrow|(?:last|this|next) month$)"
    r"(?:$|[t ]))?"
    r"(?:(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2})(?P<fraction>\.[0-9]+)?)?"
    r" ?(?P<zone>z|utc|gmt|[+-][0-9]{2}(?::?[0-9]{2})?)?)?"
)
_TWELVE_HOUR = re.compile(r"(?<![0-9:.])(?P<hour>0?[1-9]|1[0-2])(?P<rest>(?::[0-9]{2}){0,2}) ?(?P<half>[ap])m\b")
_EXAMPLES = '"2027-01-05 08:00", "08:00", "tomorrow 08:00", "+2h" or "7d ago"'
_LONGEST_TEXT = 100
_YEARS = range(1970, 3000)


def parse_time(text: str, now: float, *, looking_back: bool = False) -> float:
    """Unix time. A day or a month alone means its start, and "08:00" or "friday 08:00" the next such time.

    When `looking_back`, they are the last such time, and a duration alone, as in "7d", is that long ago.
    """
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"a time has at most {_LONGEST_TEXT} characters")
    tidy = " ".join(text.lower().split())
    if tidy == "now":
        return now
    if relative := _RELATIVE.fullmatch(tidy):
        seconds = parse_duration(relative["signed"] or relative["ahead"] or relative["past"])
        return now - seconds if relative["sign"] == "-" or relative["past"] else now + seconds
    written = _ABSOLUTE.fullmatch(_TWELVE_HOUR.sub(_in_24_hours, tidy.replace("noon", "12:00")))
    if not written or not (written["weekday"] or written["day"] or written["hour"]):
        if looking_back and tidy[-1:].isalpha():
            with suppress(ValueError):
                return now - parse_duration(tidy)
        raise ValueError(f"{text!r} is not a time, such as {_EXAMPLES}")
    try:
        moment = _on_the_calendar(written, now, looking_back)
    except ValueError as error:
        raise ValueError(f"{text!r} is not a time: {error}") from None
    if moment.tzinfo is None and written["hour"]:
        _refuse_if_clocks_change(moment)
    return moment.timestamp()


def show_time(unix_time: float, zone: tzinfo | None = None) -> str:
    """In full, as in "Tue 2027-01-05 08:00:00 +01:00", which `parse_time` reads. The default zone is the local one."""
    moment = datetime.fromtimestamp(unix_time, UTC).astimezone(zone)
    stamp = moment.isoformat(" ", "seconds")
    return f"{moment:%a} {stamp[:19]} {stamp[19:]}"


def _in_24_hours(written: re.Match[str]) -> str:
    return f"{int(written['hour']) % 12 + 12 * (written['half'] == 'p')}{written['rest'] or ':00'}"


def _on_the_calendar(written: re.Match[str], now: float, looking_back: bool) -> datetime:
    zone = _zone(written["zone"])
    present = datetime.fromtimestamp(now, zone)
    hour, minute, second = (int(written[part] or 0) for part in ("hour", "minute", "second"))
    clock = time(hour, minute, second, int(float(written["fraction"] or 0) * 1_000_000))
    if not written["day"]:
        days = -(clock > present.time()) if looking_back else int(clock < present.time())
        day = present.date() + timedelta(days)
        while written["weekday"] not in (None, _WEEKDAYS[day.weekday()]):
            day += timedelta(-1 if looking_back else 1)
    elif written["day"] in _DAYS_FROM_TODAY:
        day = present.date() + timedelta(_DAYS_FROM_TODAY[written["day"]])
    elif written["day"] in _MONTHS_FROM_THIS:
        year, month = divmod(present.year * 12 + present.month - 1 + _MONTHS_FROM_THIS[written["day"]], 12)
        day = date(year, month + 1, 1)
    else:
        year, month, *rest = map(int, re.split("[-/]", written["day"]))
        day = date(year, month, rest[0] if rest else 1)
    if day.year not in _YEARS:
        raise ValueError(f"the year must be from {_YEARS[0]} to {_YEARS[-1]}")
    if written["weekday"] not in (None, _WEEKDAYS[day.weekday()]):
        raise ValueError(f"{day} is a {day:%A}")
    return datetime.combine(day, clock, zone)


def _zone(written: str | None) -> tzinfo | None:
    if written is None:
        return None
    return UTC if written.isalpha() else time.fromisoformat(f"00:00{written}").tzinfo


def _refuse_if_clocks_change(local: datetime) -> None:
    """`fold` picks the offset from before or after a change, so the two readings differ only within one."""
    before, after = local.timestamp(), local.replace(fold=1).timestamp()
    if before > after:
        raise ValueError(f"there is no {local:%Y-%m-%d %H:%M} here, as the clocks go forward over it")
    if before < after:
        raise ValueError(
            f"{local:%Y-%m-%d %H:%M} comes twice here, as the clocks go back; "
            f'write "{show_time(before)}" or "{show_time(after)}"'
        )
