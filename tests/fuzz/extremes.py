"""The costliest inputs that are known, at and past the limits, under a cap on memory and processor time."""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

from rmbus.config.ducc import import_ducc
from rmbus.config.errors import ConfigError
from rmbus.config.parse import parse_config
from rmbus.config.rules import parse_rules
from rmbus.messages import names
from rmbus.sim.swf import read_trace
from rmbus.sim.trace_file import TraceError
from tests.support.farm import Farm

MOST_MEMORY = 2**30
MOST_SECONDS = 120


def until_refused(fields_of):
    farm = Farm(nodes=0)
    farm.add_agent("n1", {"memory_mb": 1024, "cpu": 1})
    for number in range(100_000):
        reply = farm.ask("submit", sender="alice", **{"command": ["true"]} | fields_of(number))
        farm.journal.clear()  # A real head leaves these to the broker.
        farm.states.clear()
        if not reply.ok:
            return f"after {number}: {reply.message}"
    raise AssertionError("nothing was refused")


def one(kind, **fields):
    return Farm().ask(kind, **fields).message


def raw(queue, body):
    return Farm().receive(queue, body, "head", None, None).message


def asks(count):
    farm = Farm()
    app = farm.submit(command=[], master={"unmanaged": True})
    farm.change("register", app=app)
    wanted = [{"count": 1, "resources": {"memory_mb": 1 + n % 8192}, "request_id": n} for n in range(count)]
    return farm.change("allocate", app=app, response_id=0, asks=wanted).message


def dependencies():
    farm = Farm(nodes=0)
    after = [{"id": farm.submit(hold=True)} for _ in range(10_000)]
    while (reply := farm.change("submit", command=["true"], dependencies={"after": after})).ok:
        pass
    return reply.message


def ducc(classes):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "ducc.classes").write_text(classes)
        import_ducc(Path(folder))


CASES = {
    "a nested body": lambda: raw(names.APPS, b"[" * 2**20),
    "a report of empty entries": lambda: raw(
        names.ORCHESTRATOR, b'{"type": "orchestrator_state", "work": [' + b"{}," * 5_000_000 + b"{}]}"
    ),
    "a vast range": lambda: one("vary_off", nodes=["n[0-999999999999]"]),
    "20,000 names, one by one": lambda: one("submit", command=["true"], blacklist=[f"x{n}" for n in range(20_000)]),
    "a million tasks": lambda: one("submit", command=["true"], tasks=1_000_000),
    "10,000 ranges": lambda: one("submit", command=["true"], indexes=",".join(str(2 * n) for n in range(10_000))),
    "ranges that overlap": lambda: one("submit", command=["true"], indexes="0-49999:2,1-49999:2"),
    "100,000 items": lambda: one("submit", command=["true"], items=["abcde"] * 100_000),
    "long scripts": lambda: until_refused(lambda _: {"script": "#!/bin/sh\n" + "x" * 262_000}),
    "a gang of 10,000": lambda: one("submit", command=["true"], tasks=10_000, gang=True),
    "10,000 nodes": lambda: one("submit", command=["true"], node_count=10_000, ranks=10_000),
    "endless steps": lambda: until_refused(lambda n: {"step": {"job": "1"}} if n else {}),
    "10,000 asks": lambda: asks(10_000),
    "10,000 dependencies each": dependencies,
    "one long chain": lambda: until_refused(lambda n: {"dependencies": {"after": [{"id": str(n)}]}} if n else {}),
    "many of one name": lambda: until_refused(lambda _: {"dependencies": {"one_at_a_time": True}}),
    "long commands": lambda: until_refused(lambda _: {"command": ["true", "x" * 262_000]}),
    "short arguments": lambda: until_refused(lambda _: {"command": ["ab"] * 130_000}),
    "long node lists": lambda: until_refused(lambda n: {"blacklist": [f"{'x' * 240}{n}-[0-99999]"]}),
    "many jobs": lambda: until_refused(lambda _: {}),
    "nested TOML": lambda: parse_config("a = " + "[" * 800_000),
    "a dotted key": lambda: parse_config("a." * 400_000 + "a = 1"),
    "50,000 users": lambda: parse_config("".join(f"[users.u{n}]\n" for n in range(50_000))),
    "10,001 rules": lambda: parse_rules("".join(f"h{n}.* Q=a\n" for n in range(10_001))),
    "rules of spaces": lambda: parse_rules(("h" + " " * 8000 + "Q=a\n") * 100),
    "DUCC's blank lines": lambda: ducc("\n" * 2_000_000),
    "an endless trace": lambda: read_trace(Path("/dev/zero")),
}


def measure(name):
    resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY, MOST_MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
    try:
        outcome = CASES[name]()
    except (ConfigError, TraceError) as refusal:
        outcome = str(refusal)
    shown = outcome[:100] if isinstance(outcome, str) and outcome else "accepted"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"{name:26} {time.process_time():6.2f} s {peak:4} MB  {shown}", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        process = multiprocessing.Process(target=measure, args=[name])
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(f"{name}: it failed, or passed a cap")
