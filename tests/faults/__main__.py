"""Run the fault simulations, of the `journal` and of submitted `tasks`: `python -m tests.faults 10000`."""

import argparse
import sys
import time
from collections import Counter

from rmbus.scheduler.scheduler import Scheduler
from tests.faults import simulation
from tests.faults.simulation import SeedFailed
from tests.faults.tasks import shrinking
from tests.faults.tasks import simulation as task_simulation

MOST_FAILURES = 10
SIMULATIONS = {"journal": simulation.simulate, "tasks": task_simulation.simulate}


def run(simulate, seeds):
    counts, failures, started = Counter(), 0, time.monotonic()
    for done, seed in enumerate(seeds, 1):
        try:
            counts += simulate(seed)
        except SeedFailed as failure:
            print(failure, flush=True)
            failures += 1
        if done % 250 == 0 or done == len(seeds) or failures == MOST_FAILURES:
            print(f"{done} of {len(seeds)} seeds, {failures} failed, {time.monotonic() - started:.0f} s", flush=True)
        if failures == MOST_FAILURES:
            break
    show(counts)
    return failures


def show(counts):
    for name, number in sorted(counts.items()):
        print(f"{number:>9,} {name}")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("seeds", type=int, nargs="?", default=300, help="how many seeds to run of each")
    parser.add_argument("--only", choices=SIMULATIONS, help="run this simulation alone")
    parser.add_argument("--first", type=int, default=0, help="the seed to start from")
    parser.add_argument("--seed", type=int, help="replay this seed alone, with its traceback")
    parser.add_argument("--shrink", type=int, metavar="SEED", help="tell the shortest story of a failing tasks seed")
    options = parser.parse_args()
    Scheduler.validate = True
    if options.shrink is not None:
        raise shrinking.tell(options.shrink, shrinking.shrink(options.shrink)) or SystemExit("That seed passes.")
    failures = 0
    for name in [options.only] if options.only else SIMULATIONS:
        print(f"The simulation of the {name}:")
        if options.seed is None:
            failures += run(SIMULATIONS[name], range(options.first, options.first + options.seeds))
        else:
            show(SIMULATIONS[name](options.seed))
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
