"""Merging tasks' lines, and taking pieces that come twice."""

import random

from rmbus.client.attending import lines
from rmbus.client.attending.lines import Labeller, LineMerger
from rmbus.client.output.sources import Missing, Output, Source
from rmbus.messages.apps import Attempt
from rmbus.messages.channels import Piece


def test_lines_stay_whole_and_in_order_however_they_are_cut():
    for seed in range(50):
        rng, merger, merged = random.Random(seed), LineMerger(), b""
        wanted = {task: [b"%d:%d %s\n" % (task, n, b"x" * rng.randrange(40)) for n in range(20)] for task in range(4)}
        left = {task: b"".join(own) for task, own in wanted.items()}
        while left:
            task, size = rng.choice(list(left)), rng.randrange(1, 60)
            data, left[task] = left[task][:size], left[task][size:]
            merged += merger.add(task, data, 0, ended=not left[task]) + merger.still_bars(99)
            left = {task: rest for task, rest in left.items() if rest}
        for task, own in wanted.items():
            assert [line for line in merged.splitlines(keepends=True) if line.startswith(b"%d:" % task)] == own


def test_a_bar_is_shown_at_each_return_and_when_it_stands_still():
    merger = LineMerger()
    assert merger.add("a", b"10%\r", 0, ended=False) == b"10%\r"
    assert merger.add("a", b"20%", 0, ended=False) == merger.still_bars(0.1) == b""
    assert merger.still_bars(1) == b"20%"
    assert merger.add("b", b"line\n", 1, ended=False) == b"\nline\n"


def test_binary_output_gains_no_byte_and_an_endless_line_is_not_hoarded(monkeypatch):
    monkeypatch.setattr(lines, "LONGEST_LINE", 8)
    merger = LineMerger()
    assert merger.add("a", b"\0\rab", 0, ended=False) + merger.still_bars(9) == b"\0\r"
    assert merger.add("a", b"cdefghi", 9, ended=False) == b"abcdefghi"


def test_repeated_pieces_are_passed_on_once_and_a_gap_is_named():
    source = Source(Attempt(0, 1, "n1"), "stdout")
    for offset, data, cause in [(0, b"ab", ""), (0, b"abc", ""), (0, b"a", ""), (7, b"h", "full"), (7, b"h", "full")]:
        source.take(Piece(0, 1, "stdout", offset, data, cause=cause), {}, follow=True)
    assert source.pass_on() == [
        Output(0, 1, "stdout", b"ab"),
        Output(0, 1, "stdout", b"c"),
        Missing(0, 1, "stdout", 3, 4, "full"),
        Output(0, 1, "stdout", b"h"),
    ]


def test_labels_do_not_depend_on_where_the_output_is_cut():
    data = b"a\r\n\n10%\r20%\nlast"
    for cut in range(len(data) + 1):
        labeller = Labeller()
        labelled = labeller.add("key", 7, data[:cut], ended=False) + labeller.add("key", 7, data[cut:], ended=True)
        assert labelled == b"7: a\r\n7: \n7: 10%\r7: 20%\n7: last\n"
