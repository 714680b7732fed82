"""The costliest messages that any user may send, on a cluster with much in it. `setting` comes first."""

from datetime import UTC, datetime, timedelta

NODES = [f"n{number}" for number in range(200)]
JOBS = 5000
SUBMIT = {"type": "submit", "command": ["true"]}
MASTER = {"type": "submit", "master": {"unmanaged": True}}


def setting():
    for number in range(JOBS):
        yield SUBMIT | {"name": f"job{number}", "resources": {"memory_mb": 8192, "cpu": 64}}


def allocate(ask, **fields):
    app = ask(MASTER)["id"]
    ask({"type": "register", "app": app})
    return {"type": "allocate", "app": app, "response_id": 0, **fields}


def asks(count, **fields_of):
    base = {"count": 1, "resources": {"memory_mb": 1024}}
    return [base | {name: of(number) for name, of in fields_of.items()} for number in range(count)]


# Each is given a function that sends a message and returns its reply.
MESSAGES = {
    "10,000 asks": lambda ask: allocate(ask, asks=asks(10_000, request_id=int)),
    "10,000 asks of many sizes": lambda ask: allocate(
        ask, asks=asks(10_000, request_id=int, resources=lambda n: {"memory_mb": 1 + n % 8192})
    ),
    "10,000 locations": lambda ask: allocate(ask, asks=[*asks(9999, location="h{}".format), *asks(1)]),
    "asks and a blacklist": lambda ask: allocate(
        ask, asks=asks(10_000, request_id=int), blacklist_add=[*NODES[1:], *(f"x{n}" for n in range(9000))]
    ),
    "20,000 names, one by one": lambda _: SUBMIT | {"blacklist": [f"x{n}" for n in range(20_000)]},
    "long node lists": lambda _: SUBMIT | {"nodes": ["n[0-99999]"], "blacklist": ["x[0-99999]"]},
    "a million tasks": lambda _: SUBMIT | {"tasks": 1_000_000},
    "a gang of 10,000": lambda _: SUBMIT | {"tasks": 10_000, "gang": True, "resources": {"memory_mb": 64, "cpu": 0.1}},
    "10,000 places for later": lambda _: {
        **{"type": "submit", "kind": "reservation", "tasks": 10_000, "resources": {"memory_mb": 64, "cpu": 0.1}},
        "start": (datetime.now(UTC) + timedelta(days=1)).isoformat(),
    },
    "short arguments": lambda _: SUBMIT | {"command": ["ab"] * 130_000},
    "a job after all others": lambda _: SUBMIT | {"dependencies": {"after": [{"id": str(n + 1)} for n in range(JOBS)]}},
    "a cancel by selection": lambda _: {"type": "cancel_selected", "names": [f"job{n}" for n in range(1000)]},
    "a page of jobs": lambda _: {"type": "query_apps"},
    "all of YARN's apps": lambda _: {"type": "query_yarn_apps"},
    "a page of nodes": lambda _: {"type": "query_occupancy", "nodes": ["n[0-99999]"]},
    "the load": lambda _: {"type": "query_load"},
}
