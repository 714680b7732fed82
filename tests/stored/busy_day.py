"""A day in which every kind of fact is recorded."""

from rmbus.cluster.app_facts import AppSealed, RulesLoaded
from rmbus.cluster.facts import AnswersExpired, Booked, PlanFirmed, Unbooked
from rmbus.cluster.ledger import HistorySent
from rmbus.cluster.resources import Resources
from rmbus.messages.fields import moment
from rmbus.messages.orders import FEATURES
from rmbus.messages.reports import AgentIdentity
from tests.support.farm import Farm

CONFIG = """
timing = {init_stability = 0, heartbeat = "1s"}
classes = {normal = {default = true}, urgent = {priority = 1}}
"""
SMALL = {"memory_mb": 1024}


def busy_day():
    farm = Farm(CONFIG, nodes=0)
    for name in ("n1", "n2", "n3", "n4"):
        farm.add_agent(name, {"memory_mb": 16384, "cpu": 16, "gpu": 2, "fpga": 1}, rack="r1", labels={"disk": "ssd"})
    farm.live_through(1)
    farm.manager.recorder.record(RulesLoaded("lab Q=urgent"))
    farm.manager.recorder.keeps_history = True
    _orchestrate(farm)
    _sweep(farm)
    _submit(farm)
    farm.manager.recorder.record(HistorySent(farm.term, 2))
    _wait(farm)
    _negotiate(farm)
    farm.nodes["n4"].silent = True
    farm.live_through(10)
    _meet_bad_nodes(farm)
    farm.ask("vary_on", sender="head", request_id="twice", nodes=["n1"])
    farm.manager.recorder.record(AnswersExpired("head", 1))
    _signal(farm)
    _plan_ahead(farm)
    farm.wait(1)
    return farm


def _signal(farm):
    farm.add_agent("new", {"memory_mb": 4096, "cpu": 4}, features=FEATURES)
    app = farm.submit(warning={"signal": "USR1"}, pty={"rows": 24, "columns": 80}, time_limit=600)
    farm.change("signal", id=app, signal="USR2")


def _plan_ahead(farm):
    record = farm.manager.recorder.record
    for name in ("w1", "w2"):
        record(Booked(name, farm.now + 86_400, farm.now + 90_000, {"n2": None}, by="head", reason="new disks"))
    record(Unbooked("w1"))
    record(PlanFirmed(("main", "w"), farm.now + 60, {"n3": Resources.of(SMALL)}))


def _meet_bad_nodes(farm):
    for name in ("bad", "good", "gone"):
        farm.add_agent(name, {"memory_mb": 4096, "cpu": 4, "disk": 4}, agent=AgentIdentity(f"{name}:/state", name))
    farm.nodes["gone"].silent = True
    farm.live_through(10)
    farm.ask("remove_nodes", nodes=["gone"])
    gang = farm.submit(tasks=2, gang=True, retries=1, umask=0o077, limits={"nofile": 99})
    farm.end(gang, "0.1", 1)
    farm.finish_stopping()
    for user in ("erin", "frank"):
        app = farm.submit(user, tasks=40, resources={"disk": 1})
        for _ in range(4):
            for task, node in farm.running(app).items():
                farm.end(app, task, int(node.name == "bad"))
        if user == "erin":
            farm.change("cancel", user, id=app)
            farm.finish_stopping()
    farm.ask("vary_on", nodes=["bad"])


def _orchestrate(farm):
    work = {"id": "w", "user": "carol", "resources": {**SMALL, "gpu": 1}, "processes": 2, "nodes": ["n3"]}
    farm.report(work)
    running = [{"id": each, "state": "running"} for each in farm.work("w").allocations]
    farm.report({**work, "allocations": running, "items_left": 9, "mean_item_seconds": 2})
    farm.ask("vary_off", request_id="once", nodes=["n3"], reason="disk")
    for name in ("restarted", "dropped"):
        farm.report({"id": "x", "user": "dave", "resources": SMALL}, orchestrator=name)
    farm.report(orchestrator="restarted", run=1)
    farm.ask("drop_orchestrator", name="dropped")


def _submit(farm):
    array = farm.submit(tasks=5, parallel=2, retries=1, environment={"A": "b"}, host="lab")
    for more in ({"GONE": "1"}, {"SEED": "2"}):
        farm.submit(environment={"PATH": "/bin:" * 200} | more, resources=SMALL)
    farm.end(array, "0.1")
    farm.end(array, "1.1", 3)
    farm.change("cancel", id=farm.submit("bob"), sender="bob")
    farm.finish_stopping()
    farm.submit(kind="service", tasks=2)
    farm.reserve(resources=SMALL)
    script = farm.submit(node_count=2, ranks=3, ports=1, resources=SMALL)
    farm.submit(step={"job": script, "keep_going": True})


def _wait(farm):
    first = farm.submit(tasks=2, resources=SMALL)
    farm.submit(tasks=2, hold=True, dependencies={"after": [{"id": first, "until": "same_task"}]})
    lost = {"after": [{"id": f"{first}.0", "until": "failure"}], "keep_waiting": True, "one_at_a_time": True}
    farm.submit(name="turns", begin=moment(farm.now + 3600).isoformat(), dependencies=lost)
    farm.end(first, "0.1")
    farm.change("requeue", id=first, hold=True)
    farm.finish_stopping()


def _negotiate(farm):
    app = farm.submit(master={"keep_allocations": True}, retries=1)
    farm.change("register", app=app)
    farm.end(app, "0.1", 1)
    farm.live_through(3)
    farm.change("register", app=app)
    asks = [{"location": "*", "count": 2, "resources": SMALL}]
    first, _ = farm.change("allocate", app=app, response_id=0, asks=asks, blacklist_add=["n4"]).allocated
    farm.change("launch", app=app, allocation=first.id, command=["work"])
    resizes = [{"id": first.id, "version": 0, "resources": {"memory_mb": 2048}}]
    farm.change("allocate", app=app, response_id=1, resizes=resizes)
    other = farm.submit(command=[], master={"unmanaged": True})
    farm.change("register", app=other)
    farm.change("finish", app=other, status="succeeded")


def _sweep(farm):
    sweep = farm.submit("gina", indexes="1-5:2", numbered=True, resources=SMALL, notes={"account": "lab"})
    farm.change("cancel", "gina", id=sweep, tasks="3-5")
    farm.finish_stopping()
    farm.end(sweep, "1.1", 137, "memory")
    farm.change("rerun", "gina", id=sweep, resources={"memory_mb": 2048})
    failed = farm.submit("gina", resources=SMALL)
    farm.end(failed, "0.1", 1)
    farm.manager.recorder.record(AppSealed(failed))
