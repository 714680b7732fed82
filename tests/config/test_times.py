import time
from datetime import UTC, datetime

import pytest

from rmbus.config.times import parse_time, show_time


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


NOW = utc("2027-01-04 11:00")


@pytest.fixture(autouse=True)
def central_europe():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2027-01-05 08:00", "2027-01-05 07:00"),
        ("  2027-1-5   8:00\r\n", "2027-01-05 07:00"),
        ("2027-07-05T08:00:30.5", "2027-07-05 06:00:30.5"),
        ("2027-01-05T08:00:00Z", "2027-01-05 08:00"),
        ("2027-01-05 08:00 UTC", "2027-01-05 08:00"),
        ("2027-01-05 08:00-0530", "2027-01-05 13:30"),
        ("2027-10-31 02:30 +02:00", "2027-10-31 00:30"),
        ("2027-01-05", "2027-01-04 23:00"),
        ("08:00", "2027-01-05 07:00"),
        ("13:00", "2027-01-04 12:00"),
        ("11:30Z", "2027-01-04 11:30"),
        ("Tomorrow 08:00", "2027-01-05 07:00"),
        ("yesterday", "2027-01-02 23:00"),
        ("NOW", "2027-01-04 11:00"),
        ("+2h", "2027-01-04 13:00"),
        ("now+1h30m", "2027-01-04 12:30"),
        ("in 2 hours", "2027-01-04 13:00"),
        ("-7d", "2026-12-28 11:00"),
        ("7 days ago", "2026-12-28 11:00"),
        ("1 week ago", "2026-12-28 11:00"),
        ("2027/01/05 8am", "2027-01-05 07:00"),
        ("8:30 PM", "2027-01-04 19:30"),
        ("tomorrow 12am", "2027-01-04 23:00"),
        ("tomorrow 12:15pm UTC", "2027-01-05 12:15"),
        ("tomorrow noon", "2027-01-05 11:00"),
        ("Friday 9am", "2027-01-08 08:00"),
        ("mon 13:00", "2027-01-04 12:00"),
        ("monday 08:00", "2027-01-11 07:00"),
        ("Saturday", "2027-01-08 23:00"),
        ("2027-03", "2027-02-28 23:00"),
        ("last month", "2026-11-30 23:00"),
        ("this month", "2026-12-31 23:00"),
    ],
)
def test_times_are_read_in_the_local_zone(text, expected):
    assert parse_time(text, NOW) == utc(expected)


def test_a_time_of_day_is_the_last_one_when_looking_back():
    assert parse_time("08:00", NOW, looking_back=True) == utc("2027-01-04 07:00")
    assert parse_time("13:00", NOW, looking_back=True) == utc("2027-01-03 12:00")
    assert parse_time("monday", NOW, looking_back=True) == utc("2027-01-03 23:00")
    assert parse_time("wednesday", NOW, looking_back=True) == utc("2026-12-29 23:00")


def test_a_duration_alone_is_that_long_ago_when_looking_back():
    assert parse_time("7d", NOW, looking_back=True) == utc("2026-12-28 11:00")
    with pytest.raises(ValueError, match="not a time"):
        parse_time("2027", NOW, looking_back=True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2027-10-31 02:30", r'comes twice.*"Sun 2027-10-31 02:30:00 \+02:00" or "Sun 2027-10-31 02:30:00 \+01:00"'),
        ("2027-03-28 02:30", "clocks go forward"),
        ("2027-02-30", "day"),
        ("25:00", "hour"),
        ("2027-13", "month"),
        ("2027-01 08:00", "such as"),
        ("0001-01-01", "year"),
        ("Mon 2027-01-05 08:00", "is a Tuesday"),
        ("01/05/2027", "such as"),
        ("2h", "such as"),
        ("13:05pm", "such as"),
        ("", "such as"),
        ("+2", "with a unit"),
        ("1" * 101, "at most"),
    ],
)
def test_what_is_no_single_time_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_time(text, NOW)


def test_a_time_is_shown_in_full_and_can_be_read_again():
    assert show_time(NOW) == "Mon 2027-01-04 12:00:00 +01:00"
    assert show_time(NOW, UTC) == "Mon 2027-01-04 11:00:00 +00:00"
    assert parse_time(show_time(NOW), 0) == NOW
