"""A head takes good and spoiled messages of every kind. It never fails, and its books stay right."""

import json

import msgspec

from rmbus.cluster.app_facts import RulesLoaded, SecretChosen
from rmbus.cluster.cluster import Cluster
from rmbus.cluster.resources import total
from rmbus.journal.packing import decode_facts, encode_facts
from rmbus.messages import codec
from rmbus.messages.orders import FEATURES
from rmbus.messages.replies import Refused
from tests.fuzz import samples
from tests.fuzz.mutation import mutated_bytes, mutated_json
from tests.fuzz.requests import Requests
from tests.support.desk import QUEUE_OF
from tests.support.farm import Farm

# The process around the manager answers these two.
KINDS = sorted(QUEUE_OF.keys() - {"query_heads", "query_state"})
_OFTEN = ["submit", "allocate"] * 8 + [
    "task_call",
    "register",
    "launch",
    "stop",
    "orchestrator_state",
    "node_metrics",
    "vary_on",
] * 3
_STEPS = 120


def messages(rng, _folder):
    """Returns the kinds of message that were accepted."""
    farm, accepted = Farm(samples.CONFIG, nodes=3, cpu=4, gpu=2), set()
    for node in list(farm.nodes.values())[1:]:  # The first stays a node of the first release.
        node.features = FEATURES
    farm.manager.recorder.record(SecretChosen(b"fuzz"))
    farm.manager.recorder.record(RulesLoaded(samples.RULES))
    if rng.random() < 0.5:  # Chance alone seldom gets work far enough to take a launch, a signal or a rerun.
        _start_work(farm)
    for _ in range(_STEPS):
        kind = rng.choice(KINDS + _OFTEN)
        if _send(rng, farm, kind):
            accepted.add(kind)
        _let_things_happen(rng, farm)
        _check_books(farm.cluster)
    for reply in farm.late_replies.values():
        codec.decode_reply(codec.encode(reply))
    assert farm.ask("query_apps").ok and farm.ask("query_yarn_apps").ok and farm.ask("query_occupancy").ok
    snapshot = list(farm.cluster.as_facts())
    for facts in (farm.journal, snapshot):
        rebuilt = _rebuilt(facts)
        _check_books(rebuilt)
        assert list(rebuilt.as_facts()) == snapshot
        assert rebuilt.apps.footprints == farm.cluster.apps.footprints
    return accepted


def _start_work(farm):
    farm.end(farm.submit(tasks=2), "0.1", exit_code=1)
    farm.change("submit", command=["job"], script="#!/bin/sh\n", kind="service")
    app = farm.change("submit", master={"unmanaged": True}).id
    farm.change("register", app=app)
    farm.change("allocate", app=app, response_id=0, asks=[{"count": 3, "resources": {"memory_mb": 256}}])
    farm.change("allocate", app=app, response_id=1)


def _send(rng, farm, kind):
    requests, cluster = Requests(rng, farm), farm.cluster
    message = {"type": kind, **getattr(requests, kind)()}
    words = [*farm.nodes, *cluster.apps.all, *list(cluster.allocations)[:9], *cluster.config.classes, "a", "main"]
    for _ in range(rng.choice([0, 0, 1, 1, 2])):
        message = mutated_json(rng, message, words)
    body = json.dumps(message).encode()
    if rng.random() < 0.05:
        body = mutated_bytes(rng, body)
        _decode_as_messagepack(rng, QUEUE_OF[kind], message)
    sender = rng.choice([None, "bob", "ops"]) if rng.random() < 0.05 else requests.sender
    reply = farm.receive(QUEUE_OF[kind], body, sender, rng.choice([None, None, str(rng.randrange(200))]), object())
    if reply:
        assert codec.decode_reply(codec.encode(reply)).ok == (reply.error is None)
        assert reply.ok or reply.message
        codec.encode(reply, codec.MSGPACK)
    return reply is None or reply.ok


def _decode_as_messagepack(rng, queue, message):
    try:
        body = msgspec.msgpack.encode(message)
    except (OverflowError, UnicodeError):
        return  # MessagePack has no way to write it.
    try:
        codec.decode(queue, mutated_bytes(rng, body), codec.MSGPACK)
    except Refused as refusal:
        codec.encode(refusal.reply(), codec.MSGPACK)


def _let_things_happen(rng, farm):
    node = rng.choice(list(farm.nodes.values()))
    match rng.randrange(30):
        case 0:
            farm.take_over(from_snapshot=rng.random() < 0.5)
        case 1:
            node.silent = not node.silent
        case 2:
            node.restart()
        case 3 | 4 | 5:
            farm.finish_stopping()
        case 6 | 7 | 8 if node.running():
            node.end(rng.choice(node.running()), rng.choice([0, 1]))
        case 9 | 10 | 11 | 12:
            farm.live_through(1)
    farm.deliver()


def _check_books(cluster):
    for node in cluster.nodes.values():
        assert node.booked == total(each.grant.size for each in node.allocations.values())
        assert node.leaving == total(each.grant.size for each in node.allocations.values() if each.eviction)
    for work in cluster.work.values():
        kept = [each.grant.size for each in work.allocations.values() if not each.eviction]
        assert (work.held, work.usage) == (len(kept), total(kept))
    for task in cluster.apps.tasks.values():
        assert task.app.ended is None and cluster.allocations[task.start.allocation].node.name == task.start.node
    for app in cluster.apps.all.values():
        assert app.ended is None or not app.work_ids


def _rebuilt(facts):
    cluster = Cluster()
    for fact in decode_facts(encode_facts(facts)):
        cluster.apply(fact)
    return cluster
