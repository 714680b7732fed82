"""How tables fit their width, and how ids are spelled for people."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rmbus.cli.output import for_people
from rmbus.cli.tables import table_lines
from rmbus.cli.widths import width_of

HEADINGS = ["Id", "Name", "Class", "Status", "Reason"]
MINOR = ["Class", "Reason"]
ROWS = [
    ["application_1798306502697_0007", "train", "normal", "running", ""],
    [12, "sum", "normal", "waiting", "after 7"],
]


def test_a_table_that_fits_has_a_line_for_each_row():
    assert table_lines(HEADINGS, ROWS, MINOR, 80) == [
        "Id  Name   Class   Status   Reason",
        "7   train  normal  running",
        "12  sum    normal  waiting  after 7",
    ]


def test_minor_columns_give_way_and_are_still_said():
    assert table_lines(HEADINGS, ROWS, MINOR, 20) == [
        "Id  Name   Status",
        "7   train  running",
        "12  sum    waiting",
        "  Reason: after 7",
        "All: Class: normal",
    ]


def test_a_long_name_stays_whole():
    name = "resnet50-imagenet-lr0.001-seed7-b"
    assert table_lines(["Id", "Name", "Status"], [[7, name, "running"], [8, "sum", "waiting"]], [], 40) == [
        "Id  Name                         Status",
        f"7   {name}",
        "                                 running",
        "8   sum                          waiting",
    ]


def test_wide_letters_and_accents_keep_the_columns_straight():
    assert table_lines(["Name", "User"], [["日本語", "a"], ["cafe\u0301", "b"]], [], 80) == [
        "Name    User",
        "日本語  a",
        "cafe\u0301    b",
    ]


@settings(max_examples=60, deadline=None)
@given(st.lists(st.lists(st.text("xy 語", max_size=120), min_size=5, max_size=5), max_size=3), st.integers(30, 100))
def test_any_table_fits_and_loses_nothing(rows, width):
    for number, row in enumerate(rows):  # Cells that are the same in all rows may be said only once.
        row[2], row[4] = f"{number}{row[2]}", f"{number}{row[4]}"
    lines = table_lines(HEADINGS, rows, MINOR, width)
    assert max(map(width_of, lines)) <= width
    for letter in "xy語":
        assert "".join(lines).count(letter) == "".join(map("".join, rows)).count(letter)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("cancelled application_17_0007", "cancelled 7"),
        ("behind rmbus/application_17_0010, application_17_12345.", "behind 10, 12345."),
        ("application_17_0007.3: failed", "7.3: failed"),
        ("there is no application 'application_16_0007'", None),
        ("can't write /logs/application_17_0007/out", None),
        ("other/application_17_0007", None),
    ],
)
def test_an_id_is_shortened_unless_it_is_quoted_or_in_a_path(text, shown):
    assert for_people(text) == (shown or text)


def test_a_table_is_printed_without_loading_rich():
    script = "import sys, rmbus.cli.work as work; work.print_apps([]); sys.exit('rich' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).startswith("Id  Name")
