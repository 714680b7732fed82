"""Which endings make records, and that every head makes the same."""

import pytest

from rmbus.cluster import ledger
from rmbus.cluster.ledger import HistorySent
from rmbus.cluster.records import MAX_TEXT
from tests.support.farm import Farm
from tests.support.wire import job


class KeepingFarm(Farm):
    def take_over(self, **options):
        super().take_over(**options)
        self.manager.recorder.keeps_history = True

    def records(self, *fields):
        return [tuple(getattr(each, name) for name in fields) for each in self.cluster.ledger.unsent]


@pytest.fixture
def farm():
    return KeepingFarm()


def test_each_attempt_has_a_record_and_so_has_its_work(farm):
    app = farm.submit(retries=1, time_limit=60, tags=["t"])
    farm.wait(5)
    farm.end(app, "0.1", 3)
    farm.live_through(15)
    farm.end(app, "0.2")
    assert farm.records("seq", "level", "attempt", "status", "exit_code") == [
        (1, "attempt", 1, "requeued", 3),
        (2, "attempt", 2, "succeeded", 0),
        (3, "work", None, "succeeded", 0),
    ]
    assert farm.records("time_limit", "tags") == [(60, ["t"])] * 3


def test_work_that_never_started_has_a_record_with_a_bounded_command_and_no_environment(farm):
    farm.submit(tasks=4)
    app = farm.submit(command=["a", "b" * 9000, "c"], environment={"KEY": "secret"})
    farm.change("cancel", id=app)
    (record,) = farm.cluster.ledger.unsent
    assert (record.status, record.started, record.nodes, record.attempts) == ("cancelled", None, [], 0)
    assert record.command == ["a", "b" * (MAX_TEXT - 2) + "…"]
    assert "secret" not in repr(record)


def test_room_that_is_held_with_no_task_is_an_attempt_too(farm):
    reservation = farm.reserve()
    guest = farm.submit(reservation=reservation)
    farm.end(guest, "0.1")
    farm.change("cancel", id=reservation)
    farm.report(job("j", "bob", 1, gigabytes=1))
    farm.report()
    attempts = [each for each in farm.cluster.ledger.unsent if each.level == "attempt"]
    assert [(each.id, each.owner, bool(each.allocation), each.reservation) for each in attempts] == [
        (guest, "rmbus", False, reservation),
        (reservation, "rmbus", True, None),
        ("j", "main", True, None),
    ]
    assert farm.records("level", "id", "status")[-1] == ("work", "j", "finished")


@pytest.mark.parametrize("from_snapshot", [False, True])
def test_a_new_master_has_what_was_not_marked_as_sent_and_numbers_its_own(farm, from_snapshot):
    farm.end(farm.submit(), "0.1")
    farm.manager.recorder.record(HistorySent(1, 1))
    farm.commit()
    before = list(farm.cluster.ledger.unsent)
    farm.take_over(from_snapshot=from_snapshot)
    assert farm.cluster.ledger.unsent == before
    farm.end(farm.submit(), "0.1")
    assert farm.records("term", "seq") == [(1, 2), (2, 1), (2, 2)]
    assert [(each.term, each.count) for each in farm.cluster.ledger.sent()] == [(1, 1)]


def test_records_that_cannot_be_sent_are_bounded_and_then_count_as_a_gap(farm, monkeypatch):
    monkeypatch.setattr(ledger, "MAX_UNSENT", 10)
    for _ in range(8):
        farm.end(farm.submit(), "0.1")
    assert (len(farm.cluster.ledger.unsent), farm.cluster.ledger.sent()[0].count) == (10, 6)


def test_a_script_is_recorded_with_its_room_on_every_node_and_its_steps_inside_it(farm):
    job = farm.submit(node_count=2, ranks=2)
    step = farm.submit(step={"job": job}, ranks=1)
    farm.end(step, "0.1")
    farm.end(job, "0.1")
    assert farm.records("level", "kind", "reservation", "nodes") == [
        ("attempt", "step", job, ["n1"]),
        ("work", "step", job, ["n1"]),
        ("attempt", "job", None, ["n1"]),
        ("attempt", "job", None, ["n2"]),
        ("work", "job", None, ["n1", "n2"]),
    ]
