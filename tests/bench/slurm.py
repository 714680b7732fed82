"""The commands that tools poll, and an array of 500. A real Slurm on the PATH gets the same array."""

import asyncio
import os
import shutil
import statistics
import subprocess
import time

from rmbus.slurm.install import install
from tests.bench.apps_list import APPS, fill
from tests.bench.live import live_site, show
from tests.slurm.conftest import AGENT, CONFIG, Slurm
from tests.support.agents import real_agents

ROUNDS = 20
TIMES_HELP = 2.5
TASKS = 500
SOONER = 20


def timed(line, folder, variables):
    """Seconds, and the lines that it printed."""
    started = time.perf_counter()
    done = subprocess.run(line.split(), cwd=folder, env=variables, stdout=subprocess.PIPE, text=True, check=True)
    return time.perf_counter() - started, done.stdout.splitlines()


def polled_commands(folder, variables):
    """They take turns, so that a change in the machine's load reaches them all."""
    _, (job,) = timed("sbatch --parsable --hold --wrap true", folder, variables)
    lines = ["rmbus --help", "sbatch --hold --wrap true", f"squeue -j {job}", "rmbus submit --hold -- true", "rmbus ps"]
    lines.append(f"sacct -j {job}")
    rounds = [[timed(line, folder, variables)[0] for line in lines] for _ in range(ROUNDS)]
    baseline, *others = map(statistics.median, zip(*rounds, strict=True))
    show(f"rmbus --help, median of {ROUNDS}, ms", baseline * 1000)
    for line, seconds in zip(lines[1:], others, strict=True):
        target = None if line.startswith("sacct") else TIMES_HELP
        show(f"{line}: {seconds * 1000:.0f} ms; times that", seconds / baseline, target, digits=2)
    timed("scancel --me", folder, variables)


def array_seconds(folder, variables):
    """From the submission until the queue no longer has it. Each task leaves an output file."""
    folder.mkdir()
    started = time.perf_counter()
    _, (job,) = timed(f"sbatch --parsable --array=1-{TASKS} --mem=100 --wrap true", folder, variables)
    while timed(f"squeue -h -j {job.partition(';')[0]}", folder, variables)[1]:
        time.sleep(0.5)
    seconds = time.perf_counter() - started
    assert len(list(folder.iterdir())) == TASKS
    return seconds


def long_queue(site, variables):
    asyncio.run(fill(site.broker.url("alice")))
    runs = [timed("squeue", site.folder, variables) for _ in range(5)]
    assert all(len(lines) == APPS + 1 for _, lines in runs)
    show(f"squeue of {APPS:,} waiting jobs, median of 5, s", statistics.median(each for each, _ in runs), 1.5, digits=2)


def has_real_slurm():
    return shutil.which("sbatch") and b"rmbus" not in subprocess.check_output(["sbatch", "--version"])


def main():
    with live_site() as site:
        install(site.folder / "bin")
        site.head(config=CONFIG)
        variables = Slurm(site, site.folder).variables()
        with real_agents(site, ["n1", "n2"], *AGENT, user="alice"):
            polled_commands(site.folder, variables)
            own = array_seconds(site.folder / "own", variables)
        show(f"An array of {TASKS} on two nodes of 4 CPUs, s", own)
        if has_real_slurm():
            real = array_seconds(site.folder / "real", os.environ)
            show("  On the Slurm that is on the PATH, s", real)
            show(f"  rmbus's, against a {SOONER}th of that, s", own, round(real / SOONER, 1))
        long_queue(site, variables)


if __name__ == "__main__":
    main()
