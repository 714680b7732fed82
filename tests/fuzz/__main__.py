"""A long run: `python -m tests.fuzz [--seconds N] [--seed FIRST] [TARGET...]`."""

import argparse
import itertools
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

from rmbus.scheduler import Scheduler
from tests.fuzz.targets import TARGETS

_MOST_MEMORY = 2**30
_MOST_SECONDS_A_CASE = 10


def give_up(*_):
    raise SystemError(f"one case took more than {_MOST_SECONDS_A_CASE} s of processor time")


def run(name, first_seed, seconds, folder):
    """Prints each place of failure once. Returns how many there were."""
    places, deadline = set(), time.monotonic() + seconds
    for seed in itertools.count(first_seed):
        signal.setitimer(signal.ITIMER_PROF, _MOST_SECONDS_A_CASE)
        try:
            TARGETS[name](random.Random(seed), folder)
        except Exception as error:
            if (place := tuple(traceback.extract_tb(error.__traceback__)[-1])[:2]) not in places:
                places.add(place)
                print(f"--- again: python -m tests.fuzz --seconds 0 --seed {seed} {name}")
                print("".join(traceback.format_exception(error, limit=-4))[:2000])
        if time.monotonic() >= deadline:
            break
    print(f"{name}: seeds {first_seed} to {seed}, {len(places)} failures", flush=True)
    return len(places)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("targets", nargs="*", help=", ".join(TARGETS))
parser.add_argument("--seconds", type=float, default=60, help="for each target")
parser.add_argument("--seed", type=int, default=random.randrange(10**9))
options = parser.parse_args()
Scheduler.validate = True
resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
signal.signal(signal.SIGPROF, give_up)
with tempfile.TemporaryDirectory() as scratch:
    failures = sum(run(name, options.seed, options.seconds, Path(scratch)) for name in options.targets or TARGETS)
sys.exit(failures > 0)
