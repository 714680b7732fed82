"""The simulation of submitted work, and proof that its checker notices faults that are planted in it."""

from collections import Counter

import pytest
from msgspec.structs import replace

from rmbus.cluster.app_facts import AppDecided, TaskEnded, Verdict
from rmbus.manager.recorder import Recorder
from rmbus.messages.apps import Submit
from rmbus.messages.events import Reason
from rmbus.messages.reports import AgentIdentity
from tests.faults.simulation import SeedFailed
from tests.faults.tasks import events, simulation
from tests.faults.tasks.machine import Supervisor
from tests.faults.tasks.shrinking import shrink
from tests.faults.tasks.simulation import Event, failure_of, plan_of, simulate
from tests.faults.tasks.world import TaskWorld


@pytest.fixture
def caught(monkeypatch):
    """Returns the first seed that fails with this complaint, and fails if there is none."""
    monkeypatch.setattr(simulation, "RECOVERY_SECONDS", 100)

    def first_seed(complaint):
        for seed in range(100):
            try:
                simulate(seed)
            except SeedFailed as failure:
                if complaint in str(failure):
                    return seed
        return pytest.fail(f"no seed complained of {complaint!r}")

    return first_seed


def test_the_promises_hold_through_faults():
    counts = sum(map(simulate, range(40)), Counter())
    for cause in ("exited", "node_lost", "node_restarted", "priority"):
        assert counts[f"attempts requeued as {cause}"] > 0
    assert counts["apps succeeded"] > 25


def test_a_seed_repeats_itself():
    assert simulate(7) == simulate(7)


def test_it_catches_a_supervisor_that_obeys_an_order_again(monkeypatch, caught):
    step = Supervisor.step

    def obey_any(supervisor):
        for order in supervisor.inbox:
            if (order.term, order.seq) <= supervisor.obeyed:
                supervisor.obey(order)
        step(supervisor)

    monkeypatch.setattr(Supervisor, "step", obey_any)
    caught("started twice")


def _start_service(seconds):
    def submit(world, _):
        request = Submit(["good", str(seconds)], kind="service")
        world.network.request(request, "ann", lambda reply: world.submitted.append(reply.id))

    return Event(0, submit, 0)


@pytest.mark.parametrize(("seconds", "complaint"), [(30, "ran at once"), (10**6, "a process is left")])
def test_it_catches_tasks_that_outlive_their_supervisor(monkeypatch, seconds, complaint):
    def kill_supervisors(world, _):
        for machine in world.machines:
            machine.note_outage()
            machine.supervisor = None

    plan = [_start_service(seconds), Event(3, kill_supervisors, 0)]
    assert failure_of(TaskWorld(1), plan) is None
    monkeypatch.setattr(Supervisor, "end_leftovers", lambda *_: None)
    assert complaint in str(failure_of(TaskWorld(1), plan))


def test_a_removed_node_that_returns_with_another_state_folder_ends_its_old_tasks():
    def change_folders(world, _):
        for machine in world.machines:
            machine.note_outage(40)
            machine.end_agent(40)
            machine.supervisor, machine.identity = None, AgentIdentity(f"{machine.name}:/other", machine.name)

    plan = [_start_service(10**6), Event(3, change_folders, 0), Event(20, events.remove_lost_nodes, 0)]
    assert failure_of(TaskWorld(1), plan) is None


def test_it_catches_work_that_never_ends(monkeypatch, caught):
    monkeypatch.setattr(Supervisor, "obey", lambda *_: None)
    caught("work never ended")


def _change_endings(fate_before, fate_after, **result):
    def change(fact):
        if isinstance(fact, TaskEnded) and fact.fate == fate_before:
            return replace(fact, fate=fate_after, result=replace(fact.result, **result))
        return fact

    return change


def _blame_an_exception(fact):
    verdict = Verdict("failed", Reason("internal_error", "A reconciler raised an exception."))
    return replace(fact, verdict=verdict) if isinstance(fact, AppDecided) else fact


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (_change_endings("failed", "succeeded"), "counts as a success"),
        (_change_endings("failed", "succeeded", cause="exited", exit_code=0), "but really with 1"),
        (_change_endings("requeued", "failed"), "which is not its fault"),
        (_change_endings("succeeded", "failed"), "succeeded, but was failed"),
        (_blame_an_exception, "internal error"),
    ],
)
def test_it_catches_a_master_that_records_the_wrong_thing(monkeypatch, caught, change, complaint):
    record = Recorder.record
    monkeypatch.setattr(Recorder, "record", lambda recorder, fact: record(recorder, change(fact)))
    caught(complaint)


@pytest.mark.parametrize(
    ("copies", "complaint"),
    [
        (lambda fact: [] if fact.fate == "requeued" else [fact], "had ended"),
        (lambda fact: [] if fact.fate == "succeeded" else [fact], "ended before its tasks"),
        (lambda fact: [fact, fact], "was recorded twice"),
        (
            lambda fact: [_change_endings("requeued", "succeeded", cause="exited", exit_code=0)(fact)],
            "ran again with no loss, requeue or retry",
        ),
    ],
)
def test_it_catches_a_journal_that_disagrees_with_what_the_master_did(monkeypatch, caught, copies, complaint):
    see_fact = TaskWorld._see_fact

    def tamper(world, fact):
        for each in copies(fact) if isinstance(fact, TaskEnded) else [fact]:
            see_fact(world, each)

    monkeypatch.setattr(TaskWorld, "_see_fact", tamper)
    caught(complaint)


def test_a_failure_shrinks_to_the_events_that_it_needs(monkeypatch, caught):
    record = Recorder.record
    monkeypatch.setattr(Recorder, "record", lambda recorder, fact: record(recorder, _blame_an_exception(fact)))
    seed = caught("internal error")
    (event,) = shrink(seed)
    assert event.act in events.SUBMISSIONS
    assert len(plan_of(seed)) > 1
