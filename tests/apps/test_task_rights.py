"""What the master lets a task do."""

import pytest

from rmbus.cluster.app_facts import SecretChosen
from rmbus.manager.apps.permits import read_permit
from rmbus.messages import codec
from tests.support.farm import TIMING, Farm

CONFIG = f"""{TIMING}
[access]
admins = ["ops"]
[classes.normal]
default = true
[classes.sealed]
task_calls = false
"""


@pytest.fixture
def farm():
    farm = Farm(CONFIG, nodes=1, cpu=8)
    farm.manager.recorder.record(SecretChosen(b"secret"))
    return farm


def from_task(farm, job, kind, /, account="rmbus-node-n1", **fields):
    return farm.change("task_call", sender=account, task=f"{job}.0.1", request={"type": kind, **fields})


def submit_from(farm, job, **fields):
    return from_task(farm, job, "submit", command=["true"], **fields)


@pytest.mark.parametrize("owner", ["alice", "ops"])
def test_a_task_controls_its_job_and_what_that_submitted_and_no_other_work(farm, owner):
    job, other, strangers = farm.submit(owner), farm.submit(owner), farm.submit("bob")
    child = submit_from(farm, job).id
    assert (farm.app(child).user, farm.app(child).parent) == (owner, job)
    for work in (other, strangers):
        assert from_task(farm, job, "query_app", id=work).app.command is None
        for kind in ("cancel", "open_channel", "read_logs", "read_script"):
            assert from_task(farm, job, kind, id=work).error == "not_authorized"
    assert from_task(farm, child, "cancel", id=job).error == "not_authorized"
    for work in (child, job):
        assert from_task(farm, job, "query_app", id=work).app.command == ["true"]
        assert from_task(farm, job, "cancel", id=work).ok


def test_an_admins_task_sends_no_command_nor_any_other_message_that_is_not_listed(farm):
    job = farm.submit("ops")
    assert "may not send `vary_off`" in from_task(farm, job, "vary_off", account="head", nodes=["n1"]).message
    assert from_task(farm, job, "register", app=job).error == "not_authorized"
    assert from_task(farm, job, "task_call", task=f"{job}.0.1", request={}).error == "invalid"
    assert from_task(farm, job, "query_load").ok


def test_only_the_account_of_its_node_speaks_for_a_task(farm):
    job = farm.submit()
    for account in ("rmbus-node-n2", "alice", "ops", None):
        assert submit_from(farm, job, account=account).error == "not_authorized"
        assert farm.manager.roles.owner_of_task(account, f"{job}.0.1") is None
    assert farm.manager.roles.owner_of_task("rmbus-node-n1", f"{job}.0.1") == "alice"


def test_nothing_acts_through_an_attempt_that_has_ended(farm):
    job = farm.submit(retries=1)
    farm.end(job, "0.1", exit_code=1)
    farm.live_through(20)
    assert list(farm.running(job)) == ["0.2"]
    assert "does not run" in submit_from(farm, job).message


def test_a_class_can_turn_it_off(farm):
    assert "class sealed" in from_task(farm, farm.submit(**{"class": "sealed"}), "query_load").message


def test_a_task_puts_work_only_into_its_own_reservations(farm):
    around, other = (farm.reserve(resources={"cpu": 3, "memory_mb": 3000}) for _ in range(2))
    job = farm.submit(reservation=around, resources={"cpu": 1})
    assert submit_from(farm, job, reservation=other).error == "not_authorized"
    assert submit_from(farm, job, step={"job": other}).error == "not_authorized"
    assert submit_from(farm, job, reservation=around).ok


def test_a_tasks_permit_serves_that_task_alone(farm):
    job, other = farm.submit(), farm.submit()
    permit, roles = from_task(farm, job, "open_channel", id=job).permit, farm.manager.roles
    senders = [roles.task_sender("head", f"{each}.0.1") for each in (job, other)]
    valid = [bool(read_permit(b"secret", each, permit, farm.now)) for each in (*senders, "alice")]
    assert valid == [True, False, False]


def test_a_wrapped_request_is_read_like_a_bare_one():
    decoded = codec.decode("rmbus.apps", b'{"type": "task_call", "task": "t", "request": {"type": "query_load"}}')
    assert decoded == codec.decode("rmbus.admin", b'{"type": "query_load"}')._replace(task="t")
