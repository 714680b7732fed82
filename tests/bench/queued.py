"""A master with 100,000 queued jobs from 10 users, whose environments of 6 KB differ in two variables."""

import json
import re
import sys
import uuid
from pathlib import Path
from random import Random
from unittest.mock import patch

from rmbus.head.files import read_history
from tests.bench.live import CONFIG, live_site, show
from tests.support import brokers, processes

JOBS, AT_ONCE = 100_000, 200
USERS = [f"user{number}" for number in range(10)]


def submit_all(site):
    wires, random = [site.wire(user) for user in USERS], Random(1)
    logins = [{f"VARIABLE_{number}": random.randbytes(45).hex() for number in range(60)} for _ in USERS]
    for first in range(0, JOBS, AT_ONCE):
        sent = []
        for number in range(first, first + AT_ONCE):
            wire, login = wires[number % len(USERS)], logins[number % len(USERS)]
            environment = login | {"SEED": str(number), "OUT": f"/scratch/run-{number}"}
            job = {"type": "submit", "command": ["simulate", "--quick"], "environment": environment}
            job["time_limit"] = 600 * (1 + number % 48)
            sent.append((wire, wire.send(job, "rmbus.apps", message_id=uuid.uuid4().hex)))
        for wire, correlation in sent:
            reply = json.loads(wire.raw_reply(correlation)[1])
            assert reply["ok"], reply["message"]


def main():
    with (
        patch.dict(brokers.USERS, dict.fromkeys(USERS, "secret")),
        patch.object(processes, "RMBUS", [sys.executable, "-m", "tests.bench.timed_head"]),
        live_site() as site,
    ):
        master, wire = site.head("h1", CONFIG), site.wire()
        runner = {"run": 1, "seq": 1, "limits": "watchdog", "obeyed": [0, 0], "tasks": []}
        wire.add_nodes("n1", capacity={"memory_mb": 65536, "cpu": 16}, runner=runner)
        term = wire.ask("query_heads")["term"]
        submit_all(site)
        assert wire.ask("query_state", fresh=True)["ok"]
        site.head("h2", CONFIG, wait=False).wait_until_ready(120)
        wire.connection.sleep(3)
        show("Takeovers, with a backup that joins at the end", wire.ask("query_heads")["term"] != term, 0, digits=0)
        longest = max(line.get("longest_step", 0) for line in master.log_lines())
        show("The master's longest step, ms of processor time", longest * 1000, 100, digits=0)
        peak_kb = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{master.popen.pid}/status").read_text())[1])
        show("Its peak memory, MB", peak_kb / 1024, 500, digits=0)
        show("Its last snapshot, MB", sum(map(len, read_history(master.state_dir / "checkpoint").pieces)) / 2**20)
