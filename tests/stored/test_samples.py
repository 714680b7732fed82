"""What a release has written must open whole in every later one."""

import gzip
import json
import shutil
from pathlib import Path
from typing import get_args

import pytest
from msgspec.structs import astuple, replace

from rmbus.cluster.app_facts import AppProgressed
from rmbus.cluster.attempts import AttemptLog
from rmbus.cluster.cluster import Fact
from rmbus.cluster.facts import UsageNoted
from rmbus.history import tables
from rmbus.journal.archive import from_archive
from rmbus.journal.fold import Fold
from rmbus.journal.frames import FORMAT
from rmbus.journal.loader import SEQUENCED
from rmbus.local.cluster import _addresses_in
from rmbus.testing.head import VirtualHead
from tests.stored.contents import contents, frames_in
from tests.stored.history_index import index_contents

FOLDER = Path(__file__).parent / "samples"
SAMPLES = sorted(FOLDER.glob("format-*"))


def as_far_as(old, new):
    """`new` without the fields that were added after `old` was written."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: as_far_as(old[name], new[name]) for name in old.keys() & new.keys()}
    if isinstance(old, list) and isinstance(new, list):
        return [*map(as_far_as, old, new), *new[len(old) :]]
    return new


def comparable(fact):
    """A snapshot of format 1 has neither the order in which attempts started, nor their runs of failures."""
    if not isinstance(fact, AppProgressed):
        return fact
    return replace(fact, attempts=None, failed_attempts=0, streaks={}), set(AttemptLog(fact.attempts).rows(0, 10_000))


def histories(sample):
    fold = Fold()
    assert all(fold.accept(frame) for frame in frames_in(sample / "journal") if frame.kind in SEQUENCED)
    return fold.history, from_archive((sample / "backup").read_bytes())


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_every_field_reads_as_it_did(sample):
    written = json.loads(gzip.decompress((sample / "contents.json.gz").read_bytes()))
    assert as_far_as(written, contents(sample)) == written


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_master_takes_over_from_either_file_and_changes_no_allocation(sample):
    journal, backup = histories(sample)
    both = (each.build().as_facts() for each in (journal, backup))
    rebuilt = ([comparable(f) for f in facts if not isinstance(f, UsageNoted)] for facts in both)  # Format 1 has none.
    assert next(rebuilt) == next(rebuilt)
    head = VirtualHead("")
    head.journal, head.now = list(backup.facts()), max(getattr(fact, "time", 0) or 0 for fact in backup.facts())
    head.take_over()
    held = {allocation for work in head.picture.work.values() for allocation in work.allocations}
    assert held == backup.build().allocations.keys() != set()
    assert (head.picture.nodes["n3"].status, head.picture.nodes["n4"].status) == ("offline", "lost")


def test_the_samples_have_this_format_and_every_kind_of_fact():
    assert FORMAT in {frame.format for sample in SAMPLES for frame in frames_in(sample / "journal")}
    kinds = {type(fact) for sample in SAMPLES for history in histories(sample) for fact in history.facts()}
    assert set(get_args(Fact)) - kinds == set(), "add to busy_day.py, and run `python -m tests.stored format-N-NAME`"


@pytest.mark.parametrize("number", range(1, tables.FORMAT + 1))
def test_an_index_of_the_history_gives_the_answers_that_it_gave(number, tmp_path):
    sample = FOLDER / f"history-{number}.sqlite"
    written = json.loads(sample.with_suffix(".json").read_bytes())
    assert as_far_as(written, json.loads(index_contents(Path(shutil.copy(sample, tmp_path))))) == written


def test_the_addresses_of_a_local_cluster(tmp_path):
    addresses = _addresses_in(Path(shutil.copy(FOLDER / "cluster-1.json", tmp_path)), 0)
    assert astuple(addresses) == (
        1,
        "me",
        "sample",
        5000,
        8088,
    )
