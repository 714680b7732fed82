import pytest

from rmbus.config.parse import parse_config
from rmbus.config.units import AmbiguousDuration, parse_amounts, parse_duration, parse_size, show_amounts, show_duration


@pytest.mark.parametrize(
    ("text", "megabytes"),
    [("256MB", 256), ("16GB", 16384), (" 16 gib ", 16384), ("2g", 2048), (".5TB", 2**19), ("1KB", 1), ("0", 0), (0, 0)],
)
def test_sizes(text, megabytes):
    assert parse_size(text) == megabytes


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("5s", 5), ("250ms", 0.25), (".5s", 0.5), ("1h30m", 5400), (" 1 Hour 30 MIN ", 5400), ("2d", 172800), (0, 0)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("seconds", "exactly", "roughly"),
    [
        (0, "0s", "0s"),
        (0.2, "200ms", "0s"),
        (59.75, "59.75s", "1m"),
        (5400, "1h30m", "1h30m"),
        (3605, "1h5s", "1h"),
        (93_784, "1d2h3m4s", "1d2h"),
    ],
)
def test_a_duration_is_shown_as_it_can_be_typed(seconds, exactly, roughly):
    assert (show_duration(seconds), show_duration(seconds, roughly=True)) == (exactly, roughly)
    assert parse_duration(exactly) == seconds


@pytest.mark.parametrize("parse", [parse_size, parse_duration])
@pytest.mark.parametrize("text", ["", 16, "16", "-1m", "1,5m", "1e3m", "nanm", float("nan"), float("inf"), True, "5x"])
def test_a_quantity_needs_a_plain_number_and_a_unit(parse, text):
    with pytest.raises(ValueError, match="with a unit"):
        parse(text)


@pytest.mark.parametrize(
    ("parse", "text", "cause"),
    [
        (parse_size, "999999999999PB", "more than 4096 PB"),
        (parse_duration, "99999d", "more than ten years"),
        (parse_duration, "1s" * 400_000, "at most 100 characters"),
    ],
    ids=["size", "duration", "length"],
)
def test_absurd_quantities_are_refused(parse, text, cause):
    with pytest.raises(ValueError, match=cause):
        parse(text)


def test_amounts_take_the_form_of_the_wire():
    amounts = parse_amounts({"Memory": "8GB", " cpu ": 0.5, "gpu": 2.0, "licence/eda": "3"})
    assert amounts == {"memory_mb": 8192, "cpu": 0.5, "gpu": 2, "licence/eda": 3}
    assert show_amounts(amounts) == "8 GB, 0.5 cpu, 2 gpu, 3 licence/eda"


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ({"gpu": 1.5}, "whole number"),
        ({"cpu": float("nan")}, "a number from 0 up"),
        ({"cpu": -1}, "a number from 0 up"),
        ({"cpu": 1e300}, "a number from 0 up"),
        ({"memory": "1GB", "memory_mb": 5}, "given twice"),
        ({"two words": 1}, "not a resource name"),
    ],
)
def test_bad_amounts(written, cause):
    with pytest.raises(ValueError, match=cause):
        parse_amounts(written)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("01:30:00", 5400),
        (" 1:30:00 ", 5400),
        ("36:00:00", 129_600),
        ("00:90:00", 5400),
        ("0:0:1.5", 1.5),
        ("2-12:00:00", 216_000),
        ("2-12:30", 217_800),
    ],
)
def test_durations_in_a_clocks_form(text, seconds):
    assert parse_duration(text) == seconds


def test_two_numbers_are_refused_with_both_readings():
    with pytest.raises(AmbiguousDuration, match=r"30 minutes and 5 seconds, or 30 hours and 5 minutes.*30m5s.*30h5m"):
        parse_duration("30:05")
    with pytest.raises(AmbiguousDuration, match="1 minute and 30 seconds, or 1 hour and 30 minutes"):
        parse_duration("01:30")


@pytest.mark.parametrize("text", ["2-12", "2027-01-05", "1:2:3:4", "-1:00:00", "1::00", "1h:30:00", "1h30", "1:300:00"])
def test_other_forms_are_refused_whole(text):
    with pytest.raises(ValueError, match=f"'{text}' is not a duration"):
        parse_duration(text)


@pytest.mark.parametrize("written", ['"00:01:30"', "00:01:30"])
def test_a_configuration_takes_a_clocks_form_with_or_without_quotes(written):
    assert parse_config(f"[timing]\norchestrator_silence = {written}").timing.orchestrator_silence == 90
