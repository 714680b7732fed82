"""Nodes and work for the page to show."""

import json
import time
from datetime import UTC, datetime, timedelta
from random import Random

from rmbus.head.historian import INDEX_FILE
from rmbus.history.index import Index
from rmbus.messages.codec import encode
from rmbus.messages.fields import moment
from rmbus.messages.history import Record, Records
from rmbus.messages.reports import NodeMetrics
from rmbus.testing.nodes import VirtualNode
from tests.support.agents import real_agents
from tests.support.processes import QUICK
from tests.support.wire import job

CONFIG = QUICK.replace('lease = "1s"', 'lease = "5s"').replace("[access]", '[access]\nagents = ["alice"]') + (
    "[classes.batch]\ndefault = true\n[classes.urgent]\nweight = 300\n[classes.service]\npolicy = 'fixed_share'\n"
)
CAPACITY = {"memory_mb": 128 * 1024, "cpu": 32}
ON_DEV1 = {"resources": {"cpu": 0.1, "memory_mb": 128}, "nodes": ["dev1"]}
HOUR, DAY = 3600, 86_400


def add_nodes(wire, names, **capacity):
    """They take tasks, which then seem to run for ever."""
    beats = [encode(VirtualNode(NodeMetrics(name, CAPACITY | capacity)).heartbeat()) for name in names]
    for correlation in [wire.send(beat, "rmbus.agents") for beat in beats]:
        assert json.loads(wire.raw_reply(correlation)[1])["ok"]


def agent_of_alice(site):
    """A real one, named dev1, which runs her tasks as the account of these tests."""
    return real_agents(site, ["dev1"], "--single-user", "--head-user", "head", user="alice")


def work(work_id, user, processes, gigabytes=16, **more):
    return job(work_id, user, processes, resources={"memory_mb": gigabytes * 1024, "cpu": gigabytes / 4}, **more)


def submit(wire, name, script="true", **fields):
    """Returns the job's number."""
    command = [] if fields.get("kind") == "reservation" else ["sh", "-c", script]
    reply = wire.call({"type": "submit", "name": name, "command": command, **fields}, "rmbus.apps")
    assert reply["ok"], reply["message"]
    return int(reply["id"].rpartition("_")[2])


def later(**span):
    return (datetime.now(UTC) + timedelta(**span)).isoformat()


def write_history(state_dir, users, days):
    """For a head that has yet to start. Each user has run a job on every day, and the first user's have all failed."""
    random, records = Random(1), []
    for number, (day, user) in enumerate(((day, user) for day in range(days, 0, -1) for user in users), 1):
        ended, has_failed = time.time() - day * DAY, user == users[0]
        seconds = random.uniform(1, 12) * HOUR
        common = {
            **{"term": 1, "id": f"application_1700000000000_{number:04}", "name": f"day-{day}", "user": user},
            **{"class_name": "batch", "kind": "job", "nodes": ["old1"], "resources": {"memory_mb": 65536, "cpu": 16}},
            **{"started": moment(ended - seconds), "ended": moment(ended), "cpu_seconds": seconds * 12},
            **{"status": "failed" if has_failed else "succeeded", "cause": "exited", "exit_code": 9 * has_failed},
        }
        message = "It failed on old1: it exited with 9." if has_failed else None
        records.append(Record(seq=2 * number - 1, level="attempt", task=0, attempt=1, **common))
        records.append(Record(seq=2 * number, level="work", tasks=1, attempts=1, message=message, **common))
    state_dir.mkdir()
    index = Index(state_dir / INDEX_FILE)
    index.add(Records(1, 1, len(records), records))
    index.close()


def fill_large(wire):
    """10,000 nodes, and 50,000 allocations of 10,000 pieces of work."""
    for start in range(0, 10_000, 1000):
        wire.add_nodes(*(f"n{number}" for number in range(start, start + 1000)), capacity=CAPACITY)
    jobs = [work(f"job{number}", f"user{int(number**0.5) // 8}", 5, 24) for number in range(10_000)]
    for start in range(0, 10_000, 1000):
        wire.report(*jobs[start : start + 1000], orchestrator=f"o{start}")
        wire.ask("vary_on", nodes=["n0"])
    wire.until(lambda: wire.ask("query_load")["message"].endswith("allocations: 50000") or time.sleep(0.5), 240)


def fill_ordinary(site):
    """A small lab on a working day. It needs alice's agent, and returns the number of her sweep, which fails."""
    head, ops, alice, bob = (site.wire(user) for user in ("head", "ops", "alice", "bob"))
    add_nodes(head, [f"n{number:02}" for number in range(1, 42)])
    add_nodes(head, [f"gpu{number}" for number in range(1, 7)], gpu=4)
    head.add_nodes(
        "n42", capacity=CAPACITY, healthy=False, health_note="the health check exited with 1: /scratch is full"
    )
    ops.ask("vary_off", nodes=["n41"], reason="disk swap")
    ops.ask("add_window", nodes=["n[01-04]"], start=later(hours=3), duration=1.5 * HOUR, reason="BIOS update")

    def size(cores, **more):
        return {"cpu": cores, "memory_mb": cores * 4096, **more}

    submit(bob, "train-vit", tasks=4, gang=True, resources=size(32, gpu=4), time_limit=2 * HOUR)
    submit(bob, "notebook", resources=size(8, gpu=1), time_limit=4 * HOUR)
    submit(alice, "align-reads", tasks=200, parallel=22, resources=size(16), time_limit=HOUR, nodes=["n[01-40]"])
    submit(alice, "finetune", tasks=3, gang=True, resources=size(32, gpu=4), time_limit=2 * HOUR)
    submit(bob, "evaluate", dependencies={"after": [{"id": "1"}]})
    places = {"nodes": ["n[05-40]"]}
    head.report(
        work("render", "carol", 70, **places),
        work("index", "dave", 14, 32, **places),
        work("web", "erin", 5, 64, **places, **{"class": "service"}),
    )
    ops.ask("vary_off", nodes=["n07"], reason="noisy fan", deadline="2h")
    script = (
        'echo "reading shard $RMBUS_TASK"; [ $((RMBUS_TASK % 5)) != 3 ] || { echo "shard is corrupt" >&2; exit 2; }'
    )
    return submit(alice, "convert", script, tasks=10, **ON_DEV1)
