"""Queries on a year's history of 5 million records, and grants while they run."""

import asyncio
import multiprocessing
import statistics
import time
from random import Random

from rmbus.client import Client, History
from rmbus.head.historian import INDEX_FILE
from rmbus.history.index import Index
from rmbus.messages.fields import moment
from rmbus.messages.history import HistoryReply, QueryHistory, Record, Records
from tests.bench.latency import grant, percentiles
from tests.bench.live import CONFIG, live_site, show

RECORDS = 5_000_000
USERS, NODES, DAY = 300, 1000, 86_400
YEAR = 360 * DAY
_BATCH = 20_000  # Far more than a message has, to fill it sooner.
_TASKS = 9  # So a tenth of the records are of work.


def fill(path, count=RECORDS):
    """Through the code that a head uses. User 0 has about a twentieth of the records, and the later ones ever fewer."""
    random, start, index = Random(1), time.time() - YEAR, Index(path)
    for first in range(1, count + 1, _BATCH):
        seqs = range(first, first + _BATCH, _TASKS + 1)
        records = [each for seq in seqs for each in _job(random, seq, start + YEAR * seq / count)]
        index.add(Records(1, first, records[-1].seq, records))
    index.close()


def _job(random, seq, ended):
    user, seconds = int(USERS * random.random() ** 2), random.expovariate(1 / 3600)
    common = {
        **{"term": 1, "id": f"application_1700000000000_{seq:04}", "name": f"run-{random.randrange(5000)}"},
        **{"user": f"u{user}", "class_name": random.choice(["normal", "urgent", "low"]), "kind": "job"},
        **{"submitted": moment(ended - seconds - 60), "started": moment(ended - seconds), "ended": moment(ended)},
        **{"resources": {"memory_mb": 4096, "cpu": 2, "gpu": user % 2}, "time_limit": 86_400, "status": "succeeded"},
        **{"tags": [f"project{user % 40}"], "exit_code": 0, "cpu_seconds": round(seconds, 3), "peak_memory_mb": 900},
    }
    nodes = [f"n{random.randrange(NODES)}" for _ in range(_TASKS)]
    for task, node in enumerate(nodes):
        yield Record(seq=seq + task, level="attempt", task=task, attempt=1, nodes=[node], cause="exited", **common)
    yield Record(seq=seq + _TASKS, level="work", nodes=nodes, tasks=_TASKS, command=["./train", "--fast"], **common)


async def time_queries(url):
    async with Client(url) as client:
        history, week = History(client), moment(time.time() - 7 * DAY)

        async def listed(**fields):
            return [each async for each in history.find(**fields)]

        async def page(**fields):
            return (await client.request(QueryHistory(**fields), HistoryReply)).records

        for label, target, ask in [
            ("The heaviest user's last week, work", 200, lambda: listed(users=["u0"], since=week)),
            ("The heaviest user's last week, attempts", 200, lambda: listed(users=["u0"], since=week, level="attempt")),
            ("A middling user's last week, attempts", 200, lambda: listed(users=["u99"], since=week, level="attempt")),
            ("Work by name", None, lambda: listed(names=["run-7"])),
            ("A page of one node's attempts", None, lambda: page(nodes=["n7"], level="attempt")),
            ("A year's usage by user", 2000, lambda: history.usage()),
            ("A year's usage by tag", 2000, lambda: history.usage(by=["tag"])),
            ("A year's usage by day and class", 2000, lambda: history.usage(by=["day", "class"])),
        ]:
            times = []
            for _ in range(5):
                started, rows = time.perf_counter(), await ask()
                times.append(1000 * (time.perf_counter() - started))
            show(f"{label} ({len(rows):,}), ms", statistics.median(times), target)


def keep_asking(url):
    async def ask():
        async with Client(url) as client:
            while True:
                await History(client).usage()
                await client.request(QueryHistory(level="attempt", users=["u0"]), HistoryReply)

    asyncio.run(ask())


def measure(site):
    site.head(config=CONFIG)
    wire = site.wire()
    wire.add_nodes(*(f"n{number}" for number in range(100)), gigabytes=128)
    asyncio.run(time_queries(site.url))
    round_trip, asker = grant(wire), multiprocessing.get_context("spawn").Process(target=keep_asking, args=[site.url])
    for label in ("Grant latency", "Grant latency during queries"):
        if "queries" in label:
            asker.start()
            time.sleep(2)
        p50, p99 = percentiles(round_trip)
        show(f"{label}, p50, ms", p50, 10)
        show(f"{label}, p99, ms", p99, 50)
    assert asker.is_alive()
    asker.kill()


def main():
    with live_site() as site:
        path = site.folder / "h1" / INDEX_FILE
        path.parent.mkdir()
        fill(path)
        show("Bytes on disk for each record", path.stat().st_size / RECORDS, digits=0)
        measure(site)


if __name__ == "__main__":
    main()
