"""What the benchmarks of a live head share."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support.brokers import private_broker
from tests.support.site import Site

# The defaults, except that one heartbeat is enough for a whole run.
CONFIG = "[timing]\ninit_stability = 0\nnode_stability = 10000\n"


@contextmanager
def live_site():
    with private_broker() as broker, tempfile.TemporaryDirectory(prefix="rmbus-bench-") as folder:
        site = Site(broker, Path(folder))
        try:
            yield site
        finally:
            site.close(show_logs=False)


def cpu_seconds(pids):
    """What each process has used so far, by its name. Unlike wall time, it depends little on the machine's load."""
    return {name: sum(psutil.Process(pid).cpu_times()[:2]) for name, pid in pids.items()}


def show(label, figure, most=None, digits=1):
    verdict = "" if most is None else f"   target {most:<6,g}{'met' if figure <= most else 'MISSED'}"
    print(f"{label:<58}{figure:>10,.{digits}f}{verdict}", flush=True)
