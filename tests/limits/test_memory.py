"""What a head keeps of environments, request ids and ended work, and when it lets go."""

from random import Random

import pytest

from rmbus.cluster import apps, cluster
from rmbus.cluster.recent import Recent
from rmbus.journal.packing import encode_facts
from rmbus.manager.apps import bounds
from tests.support.farm import Farm

LOGIN = {f"VARIABLE_{number}": f"{number:0100}" for number in range(60)}


def environment_of(farm, app):
    return farm.running(app)["0.1"].launches[f"{app}.0.1"].environment


@pytest.mark.parametrize("from_snapshot", [False, True])
def test_each_job_gets_the_environment_that_it_was_submitted_with(from_snapshot):
    farm, random, submitted = Farm(nodes=0), Random(1), {}
    for number in range(40):
        kept = random.sample(sorted(LOGIN), random.choice((0, 2, 30, 58, 60)))
        environment = {name: LOGIN[name] for name in kept} | {random.choice(("VARIABLE_1", "SEED")): "é" * (number % 3)}
        user = random.choice(("alice", "bob"))
        app = farm.submit(user, environment=environment)
        submitted[app] = environment
        if number % 4 == 0:
            assert farm.change("cancel", user, id=app).ok
            del submitted[app]
    farm.take_over(from_snapshot=from_snapshot)
    farm.add_agent("n1", {"memory_mb": 65536, "cpu": 64})
    farm.deliver()
    assert {app: environment_of(farm, app) for app in submitted} == submitted


def test_what_environments_share_is_stored_and_counted_once(monkeypatch):
    monkeypatch.setattr(bounds, "MAX_BYTES_OF_USER", 60_000)
    farm = Farm(nodes=0)
    for number in range(50):
        farm.submit(environment=LOGIN | {"SEED": str(number)})
    for facts in (farm.journal, list(farm.cluster.as_facts())):
        assert encode_facts(facts).count(LOGIN["VARIABLE_7"].encode()) == 1
    others = ({name: value + str(number) for name, value in LOGIN.items()} for number in range(4))
    replies = [farm.change("submit", command=["true"], environment=each) for each in others]
    assert (replies[0].ok, replies[-1].error) == (True, "too_large")


def test_a_shared_environment_goes_with_its_last_job():
    farm = Farm(nodes=0)
    farm.submit()
    first, second = farm.submit(environment=LOGIN), farm.submit(environment=LOGIN, kind="service")
    assert farm.change("scale", id=second, instances=2).ok
    for app, is_kept in ((first, True), (second, False)):
        farm.change("cancel", id=app)
        assert ("VARIABLE_7" in repr(list(farm.cluster.as_facts()))) == is_kept
    assert farm.cluster.apps.environments_of("alice").size == 0


def test_the_request_ids_of_a_user_who_has_left_expire():
    farm = Farm(nodes=0)
    app = farm.submit(request_id="once")
    farm.wait(cluster.REMEMBER_SECONDS - 1)
    assert farm.submit(request_id="once") == app
    farm.wait(2)
    farm.take_over()
    assert farm.cluster.answers == {}
    assert farm.submit(request_id="once") != app


@pytest.mark.parametrize("from_snapshot", [False, True])
def test_one_users_cancels_leave_anothers_history(monkeypatch, from_snapshot):
    monkeypatch.setattr(apps, "MAX_ENDED_APPS", 5)
    monkeypatch.setattr(cluster, "MAX_ENDED_WORK", 5)
    farm, ids = Farm(nodes=0), []
    for user in ["bob", *["alice"] * 20]:
        ids.append(farm.submit(user))
        farm.change("cancel", user, id=ids[-1])
    farm.take_over(from_snapshot=from_snapshot)
    assert list(farm.cluster.apps.all) == [app for _, app in farm.picture.work] == [ids[0], *ids[-4:]]


def test_each_limit_is_met_by_the_user_who_takes_most_of_it():
    recent = Recent(4, 100)
    assert recent.add("small", None, "many", 1, 1) + recent.add("small too", None, "many", 1, 1) == []
    assert recent.add("large", None, "few", 1, 60) == []
    assert recent.add("large too", None, "few", 1, 60) == ["large"]
    assert recent.add("third", None, "many", 1, 1) + recent.add("other", None, "else", 1, 1) == ["small"]
