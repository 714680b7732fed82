"""The first seeds of `make fuzz`."""

import random

import pytest

from tests.fuzz import handlers
from tests.fuzz.targets import PARSERS


@pytest.mark.parametrize("target", PARSERS, ids=lambda target: target.__name__)
def test_a_parser_reads_or_refuses(target, tmp_path):
    for seed in range(80):
        print("seed", seed)
        target(random.Random(seed), tmp_path)


def test_handlers_keep_the_books_and_every_kind_gets_past_the_checks():
    accepted = set()
    for seed in range(200):
        print("seed", seed)
        accepted |= handlers.messages(random.Random(seed), None)
        if seed >= 20 and len(accepted) == len(handlers.KINDS) - 1:  # Some kinds need a rare run of others first.
            break
    assert set(handlers.KINDS) - accepted == {"switch_head"}  # A virtual head has no backup.
