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
    # A virtual head has no backup, and no index of history.
    unseen = set(handlers.KINDS) - {"switch_head", "query_history", "query_usage"}
    for seed in range(100):
        print("seed", seed)
        unseen -= handlers.messages(random.Random(seed), None)
        if seed >= 20 and not unseen:  # Some kinds need a rare run of others first.
            break
    assert not unseen
