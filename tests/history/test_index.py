"""An index's file, with no broker."""

import sqlite3
from contextlib import aclosing, closing
from datetime import date, timedelta
from random import Random

import pytest
from msgspec.structs import replace

from rmbus.cluster.ledger import Series
from rmbus.history import search
from rmbus.history.spans import Span, Spans
from rmbus.history.store import Store
from rmbus.history.tables import connect
from rmbus.messages.fields import moment
from rmbus.messages.history import QueryHistory, QueryUsage, Record, Records
from rmbus.messages.ranks import StepInfo
from rmbus.messages.replies import Refused

HOUR = 3600
MIDNIGHT = 1_799_971_200  # 2027-01-15, in UTC.


def attempt(seq, started=0, ended=1, **fields):
    defaults = {"term": 1, "level": "attempt", "id": f"job{seq}", "task": 0, "attempt": 1, "name": "x", "user": "ann"}
    defaults |= {"class_name": "normal", "kind": "job", "status": "succeeded", "nodes": ["n1"]}
    defaults |= {"resources": {"memory_mb": 2048, "cpu": 0.5, "gpu": 1}}
    times = {"started": moment(MIDNIGHT + started * HOUR), "ended": moment(MIDNIGHT + ended * HOUR)}
    return Record(seq=seq, **defaults | times | fields)


def message(*records):
    return Records(records[0].term, records[0].seq, records[-1].seq, list(records))


def find(path, **fields):
    found, after = [], None
    with closing(connect(path)) as database:
        while True:
            page, after = search.find_records(database, QueryHistory(**{"level": "attempt"} | fields, after=after))
            found += page
            if after is None:
                return found


def usage(path, **fields):
    with closing(connect(path)) as database:
        return search.sum_usage(database, QueryUsage(**fields))


@pytest.mark.parametrize("text", ["007", "1e3", '["a"]', "null", "it's \"%_\\", "ünï🙂"])
def test_text_comes_back_as_it_was_and_can_be_searched_for(index, path, text):
    record = attempt(1, 0.123, name=text, user=text, tags=[text], nodes=[text])
    work = replace(record, seq=2, level="work", task=None, attempt=None, command=[text], labels={text: text})
    index.add(message(record, work))
    assert find(path, level="work", ids=["job1"]) == [work]
    assert find(path, names=[text], users=[text], tags=[text], nodes=[text]) == [record]
    assert usage(path, by=["user", "tag"])[0].tag == text


def test_every_millisecond_and_each_optional_value_comes_back_as_it_was(index, path):
    own = {"level": "work", "task": None, "attempt": None, "message": "null", "resources_per_node": True}
    ends = (moment(MIDNIGHT) + timedelta(milliseconds=each) for each in range(1000))
    records = [replace(attempt(seq, **own), ended=ended) for seq, ended in enumerate(ends, 1)]
    index.add(message(*records))
    found = find(path, level="work")
    assert found == records[::-1] and found[0].resources_per_node is True


def test_any_search_finds_what_a_plain_filter_does_however_records_arrive(index, path):
    random = Random(1)
    pick = {
        "user": ["ann", "bob", "cy"],
        "class_name": ["a", "b"],
        "name": ["x", "y"],
        "status": ["failed", "requeued"],
    }
    records = [
        attempt(seq, 0, random.randint(0, 9), **{name: random.choice(each) for name, each in pick.items()})
        for seq in range(1, 101)
    ]
    for start in [*random.choices(range(100), k=30), *range(0, 100, 7)]:
        index.add(message(*records[start : start + 7]))
    assert list(index.spans) == [Span(1, 1, 100)]
    assert sum(row.attempts for row in usage(path)) == 100
    for _ in range(20):
        chosen = {name: random.sample(each, random.randint(0, 2)) for name, each in pick.items()}
        since, until = (moment(MIDNIGHT + hours * HOUR) for hours in sorted(random.sample(range(11), 2)))
        wanted = [
            each
            for each in sorted(records, key=lambda each: (each.ended, each.seq), reverse=True)
            if since <= each.ended < until and all(getattr(each, n) in (own or pick[n]) for n, own in chosen.items())
        ]
        lists = dict(zip(("users", "classes", "names", "statuses"), chosen.values(), strict=True))
        assert find(path, since=since, until=until, limit=7, **lists) == wanted


def test_work_is_found_by_the_node_of_any_of_its_attempts(index, path):
    work = attempt(2, id="job1", level="work", task=None, attempt=None, nodes=[])
    index.add(message(attempt(1), work))
    assert (find(path, level="work", nodes=["n1"]), find(path, level="work", nodes=["n2"])) == ([work], [])


def test_an_array_is_found_by_a_tasks_own_number_and_a_step_by_its_job(index, path):
    work = {"level": "work", "task": None, "attempt": None}
    array = attempt(1, id="app_0007", tasks=3, first_number=8, resources_per_node=True, **work)
    step = attempt(2, id="app_0011", kind="step", reservation=array.id, step=StepInfo(array.id, 2, 1, 0, True), **work)
    index.add(message(array, step))
    found = [find(path, level="work", ids=[each]) for each in ("app_0008", "app_0010", "app_0012", "other_0008")]
    assert found == [[array], [array], [], []]
    assert [find(path, level="work", steps_of=[each]) for each in (array.id, step.id)] == [[step], []]


def test_an_attempt_that_ends_again_after_a_restore_counts_once(index, path):
    index.add(message(attempt(1)))
    index.add(message(attempt(1, ended=2, term=2), attempt(2, started=3, ended=4, term=2, id="job1")))
    assert [(each.term, each.seq) for each in find(path)] == [(2, 2), (1, 1)]


def test_usage_is_spread_over_days_and_room_in_a_reservation_counts_once(index, path):
    long = attempt(1, -2, 26, tags=["a", "b", "a"], cpu_seconds=14 * HOUR)
    index.add(message(long, attempt(2, reservation="job1", cpu_seconds=HOUR)))
    days = [(row.day.day, row.attempts, row.gpu_hours, row.cpu_hours_used) for row in usage(path, by=["day"])]
    assert days == [(14, 0, 2, 1), (15, 1, 24, 13), (16, 1, 2, 1)]
    tags = [(row.tag, row.cpu_hours, row.memory_gb_hours) for row in usage(path, by=["tag"])]
    assert tags == [("", 0, 0), ("a", 14, 56), ("b", 14, 56)]
    assert usage(path, by=[], tag="b", first_day=date(2027, 1, 15), last_day=date(2027, 1, 15))[0].gpu_hours == 24


def test_old_records_go_and_are_no_gap(index, path):
    index.add(old := message(attempt(1, -30, -29), attempt(2)))
    index.prune(MIDNIGHT)
    index.add(old)
    assert ([each.seq for each in find(path)], usage(path)[0].attempts) == ([2], 1)
    assert index.first_of([Span(1, 1, 9)]) == Records(1, 1, 2, old.records[1:])
    assert index.spans.gaps_in([Series(1, 2, 0, 0)]) == []


def test_gaps_are_counted_for_each_term():
    spans, expected = Spans([Span(1, 2, 3), Span(1, 6, 6)]), [Series(1, 8, 10, 20), Series(2, 1, 30, 30)]
    assert spans.holes_in(expected) == [(1, 1, 1), (1, 4, 5), (1, 7, 8), (2, 1, 1)]
    assert [(gap.records, gap.until) for gap in spans.gaps_in(expected)] == [(5, moment(20)), (1, moment(30))]


async def test_what_can_be_read_of_a_damaged_file_is_saved(index, path):
    for first in (1, 1001, 2001):
        index.add(message(*(attempt(seq, message=f"<{seq}>") for seq in range(first, first + 1000))))
    index.close()
    data = path.read_bytes()
    page = data.index(b"<1500>") // 4096 * 4096
    path.write_bytes(data[:page] + b"\xff" * 4096 + data[page + 4096 :])
    async with aclosing(Store(path)) as store:
        with pytest.raises(Refused, match="being rebuilt"):
            await store.read(lambda database: search.find_records(database, QueryHistory(level="attempt", names=["y"])))
        await store.tidy(0)
        assert list(store.spans) == [(1, 1, 1000), (1, 2001, 3000)]
    assert usage(path)[0].attempts == 2000


async def test_a_full_disk_leaves_a_gap_that_can_be_filled_later(path):
    records = message(*map(attempt, range(1, 500)))
    async with aclosing(Store(path)) as store:
        await store.tidy(0)
        store._index._database.execute("PRAGMA max_page_count = 12")
        await store.add(records)
        assert ("disk is full" in store.trouble, list(store.spans)) == (True, [])
        store._index._database.execute("PRAGMA max_page_count = 1000")
        await store.add(records)
        assert (store.trouble, usage(path)[0].attempts) == (None, 499)


async def test_a_newer_format_is_named_and_left_as_it_is(index, path):
    index.close()
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    async with aclosing(Store(path)) as store:
        await store.add(message(attempt(1)))
        assert "format 99" in store.trouble
    assert path.read_bytes() == before
