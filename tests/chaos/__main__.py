"""Heads, agents and a three-node broker under load and faults: `python -m tests.chaos [--seed N] [FAULT...]`."""

import argparse
import asyncio
import logging
import shutil
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random, randrange

from tests.chaos import faults, node_faults
from tests.chaos.arena import Arena
from tests.support.brokers import broker_cluster

# Broker faults take ten times as long as the others.
TIMES = {
    faults.kill_master: 36,
    faults.freeze_master: 32,
    faults.stall_master: 16,
    faults.delete_journal: 3,
    faults.kill_broker_node: 6,
    faults.freeze_broker_node: 3,
    faults.restart_broker: 2,
    faults.wipe_broker: 2,
    node_faults.kill_agent: 8,
    node_faults.stop_agent: 6,
    node_faults.freeze_agent: 6,
    node_faults.kill_supervisor: 8,
    node_faults.freeze_supervisor: 6,
    node_faults.kill_both: 4,
    node_faults.lose_node: 2,
    node_faults.second_agent: 2,
}


def main():
    by_name = {fault.__name__: fault for fault in TIMES}
    parser = argparse.ArgumentParser(prog="python -m tests.chaos")
    parser.add_argument("--seed", type=int, default=randrange(10**6), help="sets the order of faults, not their timing")
    parser.add_argument("--count", type=int, default=sum(TIMES.values()), help="how many faults, if none are named")
    parser.add_argument("faults", nargs="*", metavar="FAULT", help=f"run only these: {', '.join(by_name)}")
    options = parser.parse_args()
    for name in set(options.faults) - set(by_name):
        parser.error(f"there is no fault {name!r}")
    if not len(TIMES) <= options.count <= sum(TIMES.values()):
        parser.error(f"--count must be from {len(TIMES)} to {sum(TIMES.values())}")
    plan = [by_name[name] for name in options.faults] or choose_faults(options.count, Random(options.seed))

    folder, started = Path(tempfile.mkdtemp(prefix="rmbus-chaos-")), time.monotonic()
    print(f"Seed {options.seed}. If the run fails, its logs stay in {folder}.", flush=True)
    logging.basicConfig(filename=folder / "clients.log")  # They log each connection that a fault refuses.
    with broker_cluster(3) as nodes:
        arena = Arena(nodes, folder, options.seed)
        try:
            asyncio.run(arena.endure(plan, lambda line: print(line, flush=True)))
        finally:
            for node in nodes:
                shutil.copytree(node.folder / "log", folder / node.folder.name)
    shutil.rmtree(folder)
    summarize(arena, time.monotonic() - started)


def choose_faults(count, random):
    """Every kind comes at least once, however short the run."""
    repeats = [fault for fault, times in TIMES.items() for _ in range(times - 1)]
    return random.sample([*TIMES, *random.sample(repeats, count - len(TIMES))], count)


def summarize(arena, seconds):
    print(f"\n{'Fault':<20}{'Times':>6}{'Median, s':>11}{'Longest, s':>12}")
    for name, outages in sorted(arena.outages.items()):
        print(f"{name:<20}{len(outages):>6}{statistics.median(outages):>11.1f}{max(outages):>12.1f}")
    print(
        f"\nIn {seconds / 60:.1f} minutes: {arena.checker.states:,} states, {len(arena.checker.grants):,} grants and "
        f"{arena.load.acknowledged:,} acknowledged changes. Nothing was granted twice, and nothing was lost."
    )
    checker = arena.submitted.checker
    fates = Counter(each.fate for each in checker.attempts.values())
    causes = Counter(each.cause for each in checker.attempts.values() if each.fate == "requeued")
    print(
        f"{len(checker.apps):,} arrays, gangs and services had {fates.total():,} attempts, of which "
        f"{fates['succeeded']:,} succeeded and {fates['requeued']:,} were requeued: {dict(causes)}. "
        "No attempt started twice, none ran again without a recorded cause, and no process was left. "
        "Every head's history has each attempt once, and its usage is the sum of them."
    )


if __name__ == "__main__":
    main()
