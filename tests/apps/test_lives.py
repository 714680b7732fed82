import pytest

from rmbus.cluster.app_facts import AppEnded, TaskStarted, Turn
from rmbus.cluster.attempts import AttemptLog, Row
from rmbus.cluster.lives import IllegalMove
from rmbus.manager.apps import fates, reconcilers
from rmbus.messages.patterns import check_pattern, fill_pattern
from tests.support.farm import Farm


def explode(*_):
    raise RecursionError


@pytest.mark.parametrize(("table", "key"), [(reconcilers.RECONCILERS, "gang"), (fates.RULES["gang"], "success")])
def test_an_exception_fails_one_app_and_frees_its_room(monkeypatch, table, key):
    farm = Farm()
    other, gang = farm.submit(), farm.submit(tasks=2, gang=True)
    monkeypatch.setitem(table, key, explode)
    farm.end(gang, "0.1")
    farm.take_over()
    farm.live_through(1)
    farm.finish_stopping()
    assert (farm.app(gang).status, farm.app(gang).reason.code) == ("failed", "internal_error")
    assert (farm.app(other).status, len(farm.cluster.allocations)) == ("running", 1)


def test_a_move_that_the_tables_lack_is_never_recorded():
    farm = Farm()
    app = farm.submit(tasks=2)
    start = farm.cluster.apps.all[app].running[0].start
    farm.end(app, "0.1")
    for fact in (AppEnded(app, 0), TaskStarted(app, 0, Turn(2), start.allocation, "n1", start.size, None, 0)):
        with pytest.raises(IllegalMove):
            farm.manager.recorder.record(fact)
    assert farm.manager.recorder.facts == []


def test_a_task_that_was_being_preempted_uses_no_retry_whatever_its_exit_code():
    farm = Farm(nodes=1)
    app, other = farm.submit(tasks=2, preemptable=True), farm.submit("bob")
    (victim,) = (task.id for task in farm.cluster.apps.tasks.values() if task.stopping)
    farm.end(app, victim.removeprefix(f"{app}."), 1)
    assert (farm.app(app).counts.failed, len(farm.running(other))) == (0, 1)


def test_every_attempt_is_kept_with_its_node_and_outcome(monkeypatch):
    monkeypatch.setattr("rmbus.manager.apps.views.ATTEMPTS_ON_A_PAGE", 700)
    farm = Farm(nodes=1, cpu=8)
    app = farm.submit(tasks=1100, retries=1)
    farm.end(app, "3.1", 7)
    farm.take_over(from_snapshot=True)
    while running := farm.running(app):
        farm.end(app, next(iter(running)))
    farm.take_over(from_snapshot=True)
    first = farm.ask("query_attempts", id=app)
    attempts = first.attempts + farm.ask("query_attempts", id=app, start=first.next).attempts
    assert sorted(each.task for each in attempts if (each.node, each.exit_code) == ("n1", 0)) == list(range(1100))
    own = farm.ask("query_attempts", id=app, task=3).attempts
    assert [(each.attempt, each.cause, each.exit_code) for each in own] == [(1, "exited", 7), (2, "exited", 0)]


def test_a_full_log_drops_its_older_half():
    log = AttemptLog()
    for attempt in range(1, 6):
        log.append(Row(0xFEFF, attempt, "exited"), 4)
    log.replace(0, Row(9, 9, "gone"))
    assert (log.first, log.total, log.nodes()) == (2, 5, {"exited"})
    assert [row.attempt for _, row in AttemptLog(log.packed()).of_task(0xFEFF)] == [5, 4, 3]


def test_output_files_wait_for_a_node_that_can_write_them():
    farm = Farm(nodes=1)
    app = farm.submit(tasks=2, name="a/b", output="{name}-{id}.{task:03}", error="all.err", retries=1)
    assert farm.app(app).reason.code == farm.ask("explain", id=app).reason.code == "needs_upgrade"
    farm.nodes["n1"].features = ("output_files",)
    farm.live_through(1)
    farm.end(app, "1.1", 1)
    first, retry = (farm.nodes["n1"].entries[f"{app}.1.{attempt}"] for attempt in (1, 2))
    assert (first.output, first.error, first.emptied, retry.emptied) == ("a_b-1.001", "all.err", ["a_b-1.001"], [])


def test_a_umask_takes_effect_on_a_node_of_the_first_release():
    farm = Farm(nodes=1)
    usual, private = farm.submit(umask=0o022), farm.submit(umask=0o077)
    commands = [farm.nodes["n1"].launches[f"{app}.0.1"].command for app in (usual, private)]
    assert commands == [["true"], ["/bin/sh", "-c", 'umask 077 && exec "$@"', "rmbus", "true"]]


@pytest.mark.parametrize("pattern", ["{job}", "{id", "id}", "{name:04}", "{id.real}", "{}", "{id!r}", "{id:999}", "d/"])
def test_a_bad_pattern_is_refused(pattern):
    with pytest.raises(ValueError, match="`output`"):
        check_pattern(pattern, "output")


def test_a_name_cannot_lead_out_of_its_folder():
    assert fill_pattern("{name}/{{{node}}}", name="..", node="n") == "_/{n}"
