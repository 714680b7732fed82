"""A master and a backup under steady load, through a real broker: `make bench-scale`."""

import argparse
import asyncio
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil

from rmbus.client import Client
from tests.bench.live import cpu_seconds, live_site, show
from tests.soak.churn import PROCESSES, Churn
from tests.soak.nodes import simulated_nodes
from tests.support.processes import eventually

NODE_STABILITY = 6


def percentile(seconds, rank):
    return statistics.quantiles(seconds, n=100, method="inclusive")[rank - 1] * 1000


def watch(heads, seconds):
    """Once a second: how long a scrape of the master takes, and each head's memory."""
    scrapes, memory, deadline = [], {head.name: [] for head in heads}, time.monotonic() + seconds
    while time.monotonic() < deadline:
        started = time.perf_counter()
        assert heads[0].get("/metrics")[0] == 200
        scrapes.append(time.perf_counter() - started)
        for head in heads:
            memory[head.name].append(psutil.Process(head.popen.pid).memory_info().rss / 2**20)
        time.sleep(1)
    return scrapes, memory


async def take_over(master, url):
    async with Client(url, timeout=60) as client:
        await client.heads()
        started = time.perf_counter()
        master.kill()
        await client.heads()
        return time.perf_counter() - started


def soak(nodes, seconds, heartbeat):
    print(f"\n== {nodes:,} nodes and jobs, {nodes * PROCESSES:,} allocations, {seconds:g} s", flush=True)
    with live_site() as site, ExitStack() as stack, ThreadPoolExecutor() as threads:
        config = f'timing.heartbeat = "{heartbeat:g}s"'
        heads, wire = [site.head("master", config), site.head("backup", config)], site.wire()
        beating = stack.enter_context(simulated_nodes(site.url, nodes, heartbeat))
        events, term = wire.follow("rmbus.system"), wire.ask("query_heads")["term"]
        eventually(lambda: heads[0].metric("rmbus_nodes") == nodes or time.sleep(1), 120)
        churn = Churn(wire, nodes)
        churn.fill()
        eventually(lambda: heads[0].metric("rmbus_allocations") == nodes * PROCESSES or time.sleep(1), 120)
        time.sleep(heartbeat)
        churn.follow()

        pids = {head.name: head.popen.pid for head in heads} | {"broker": site.broker.process.pid}
        pids |= {"simulated nodes": beating.pid, "orchestrator": psutil.Process().pid}
        heard, since = heads[0].metric("rmbus_messages_total", route="agents"), time.monotonic()
        before, watching = cpu_seconds(pids), threads.submit(watch, heads, seconds)
        churn.run(seconds)
        after, (scrapes, memory) = cpu_seconds(pids), watching.result()
        rate = (heads[0].metric("rmbus_messages_total", route="agents") - heard) / (time.monotonic() - since)
        wire.until(lambda: not churn.ungranted, 120)
        show(f"Heartbeats taken in a second, of {nodes / heartbeat:,.0f}", rate, digits=0)
        show("Grant p50, ms", percentile(churn.delays, 50))
        show("Grant p99, ms", percentile(churn.delays, 99), 250)
        show("Scrape p99, ms", percentile(scrapes, 99), 250)
        for name, samples in memory.items():
            third = len(samples) // 3
            show(f"Peak memory of the {name}, MB", max(samples), 600, digits=0)
            show("  growth, from the middle third to the last, MB", max(samples[-third:]) - max(samples[third:-third]))
        for name in pids:
            show(f"CPU of the {name}, % of a core", (after[name] - before[name]) / seconds * 100, digits=0)
        show("Takeovers", wire.ask("query_heads")["term"] != term, 0, digits=0)

        failover = threads.submit(asyncio.run, take_over(heads[0], site.url))
        churn.run(heartbeat * (NODE_STABILITY + 2))
        show("Master killed under this load, to an answer, s", failover.result(), 3, digits=2)
        show("Nodes lost, the failover included", sum(event["event"] == "node_lost" for event in events), 0, digits=0)
        eventually(lambda: heads[1].metric("rmbus_allocations") == nodes * PROCESSES)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.soak")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--heartbeat", type=float, default=5, metavar="SECONDS")
    options = parser.parse_args()
    for count in options.nodes:
        soak(count, options.minutes * 60, options.heartbeat)
