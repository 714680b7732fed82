"""A keystroke's echo from a shell under `rmbus run --pty`, and the speed of `rmbus run --stdin`."""

import subprocess
import time

from tests.bench.latency import percentiles
from tests.bench.live import CONFIG, live_site, show
from tests.support.agents import real_agents
from tests.support.processes import RMBUS, environment
from tests.support.terminals import Seat

MEGABYTES = 200


def main():
    with live_site() as site:

        def popen(*arguments, **options):
            return subprocess.Popen([*RMBUS, *arguments], env=environment(site.folder, site.url), **options)

        def keystroke():
            nonlocal typed
            typed += 1
            seat.type("x" if typed % 2 else "\x7f")  # It is rubbed out again, so that the line stays short.
            seat.expect("x" if typed % 2 else "\x08")

        site.head(config=CONFIG)
        with real_agents(site, ["n1"], "--single-user"):
            with Seat(popen, "run", "--pty", "--env", "PS1=ready> ", "--env", "TERM=xterm", "bash", "--norc") as seat:
                seat.expect("ready> ")
                typed = 0
                p50, p99 = percentiles(keystroke)
            show("A keystroke's echo, p50, ms", p50, 20)
            show("A keystroke's echo, p99, ms", p99)

            started = time.perf_counter()
            run = popen("run", "--stdin", "wc", "-c", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            assert int(run.communicate(bytes(MEGABYTES * 10**6))[0]) == MEGABYTES * 10**6
            show("rmbus run --stdin, MB a second", MEGABYTES / (time.perf_counter() - started))


if __name__ == "__main__":
    main()
