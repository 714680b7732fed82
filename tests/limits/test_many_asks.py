from rmbus.manager.masters import asks
from tests.support.farm import Farm


def allocate(farm, count, **fields):
    app = farm.submit(command=[], master={"unmanaged": True})
    farm.change("register", app=app)
    wanted = [{"count": 1, "resources": {"memory_mb": 8192}, "request_id": number} for number in range(count)]
    return farm.cluster.apps.all[app], farm.change("allocate", app=app, response_id=0, asks=wanted, **fields)


def test_asks_that_take_several_steps_all_become_work_and_all_go():
    farm = Farm()
    app, _ = allocate(farm, 2500, blacklist_add=["n1"])
    farm.live_through(2)
    works = [work for work in farm.cluster.works_of(app) if work.spec.part]
    assert len(works) == 2500 and sum(work.held for work in works) == 1
    assert {work.spec.ask.constraints.blacklist for work in works} == {("n1",)}
    farm.change("cancel", id=app.id)
    assert not farm.cluster.work


def test_asks_times_blacklisted_nodes_are_bounded(monkeypatch):
    monkeypatch.setattr(asks, "MAX_ASKS_TIMES_BARRED", 100)
    assert allocate(Farm(), 100, blacklist_add=["n1", "unknown"])[1].ok
    assert "51 request ids times 2 blacklisted" in allocate(Farm(), 51, blacklist_add=["/default-rack"])[1].message
