"""Every way in passes the same check of caps and allotments."""

import pytest

from tests.support.farm import TIMING, Farm

CLASSES = '[classes.batch]\ndefault = true\n[classes.low]\n[classes.fixed]\npolicy = "fixed_share"\n'
SMALL = {"memory_mb": 256, "cpu": 1}


@pytest.mark.parametrize(
    ("limit", "target", "named"),
    [
        ("[classes.capped]\nuser_cap = {cpu = 2}", "capped", "alice's cap in class capped"),
        ("[classes.capped]\ncap = {cpu = 2}", "capped", "class capped's cap"),
        ("[users.alice]\nallotment = {cpu = 2}", "fixed", "alice's allotment"),
    ],
)
def test_a_move_brings_no_more_than_the_new_class_allows(limit, target, named):
    farm = Farm(TIMING + CLASSES + limit)
    large = farm.submit(tasks=3, resources=SMALL)
    reply = farm.change("move", id=large, **{"class": target})
    assert not reply.ok and named in reply.message and farm.app(large).class_name == "batch"
    farm.end(large, "0.1")
    assert farm.change("move", id=large, **{"class": target}).ok


def test_work_is_not_counted_twice_under_a_cap_that_spans_classes():
    farm = Farm(TIMING + CLASSES + "[users.alice]\ncap = {cpu = 2}")
    assert farm.change("move", id=farm.submit(tasks=2, resources=SMALL), **{"class": "low"}).ok


def test_only_an_admin_undoes_the_move_of_an_admin():
    farm = Farm(TIMING + CLASSES)
    job = farm.submit()
    assert farm.change("move", sender="head", id=job, **{"class": "low"}).ok
    assert farm.change("move", id=job, **{"class": "batch"}).error == "not_authorized"
    assert farm.change("move", sender="head", id=job, **{"class": "batch"}).ok


@pytest.mark.parametrize("key", ["classes.normal.user_cap", "classes.normal.cap", "users.alice.cap"])
def test_a_cap_limits_only_the_resources_that_it_names(key):
    farm = Farm(gpu=2)
    farm.submit(tasks=3, resources=SMALL | {"gpu": 1})
    assert farm.ask("reconfigure", config=f"{key} = {{gpu = 2}}\n{TIMING}").ok
    assert farm.app(farm.submit(resources=SMALL)).status == "running"


@pytest.mark.parametrize("fields", [{"resources": {"cpu": 2}}, {"tasks": 2, "gang": True}])
def test_work_that_could_never_fit_under_a_cap_is_refused_with_the_cap(fields):
    farm = Farm("users.alice.cap = {cpu = 1}\n" + TIMING)
    reply = farm.ask("submit", sender="alice", command=["true"], **fields)
    assert not reply.ok and "alice's cap of 1 cpu" in reply.message
    assert farm.app(farm.submit(tasks=2)).counts.running == 1


def test_a_full_cluster_says_that_it_is_full_and_what_the_job_waits_for():
    farm = Farm()
    farm.submit(tasks=4)
    reason = farm.app(farm.submit("bob")).reason
    assert reason.code == "fair_share" and "are full" in reason.message and "running work to end" in reason.message
