"""Short tasks on 8 slots: the time from submitting to starting, and tasks a second, beside HyperQueue and xargs."""

import asyncio
import importlib.util
import json
import random
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil

from rmbus.client import Apps, Client
from tests.bench.live import cpu_seconds, live_site, show
from tests.support.agents import real_agents, supervisor_of
from tests.support.processes import eventually

SLOTS, SAMPLES, TASKS, ROUNDS = 8, 60, 2000, 3


def stamping(path):
    return ["sh", "-c", f"date +%s%N > {path}"]


def milliseconds_since(started, path):
    return (int(eventually(lambda: path.exists() and path.read_text())) - started) / 1e6


def milliseconds_each(before, after, count):
    return ", ".join(f"{name} {(after[name] - before[name]) * 1000 / count:.2f}" for name in before)


async def measure_rmbus(url, folder, pids):
    async with Client(url) as client:
        apps, delays, rates = Apps(client), [], []
        at_first = cpu_seconds(pids)
        for sample in range(SAMPLES):
            await asyncio.sleep(random.uniform(0.02, 0.06))
            started = time.time_ns()
            await apps.wait((await apps.submit(stamping(folder / f"r{sample}"), time_limit=600)).id)
            delays.append(milliseconds_since(started, folder / f"r{sample}"))
        after_jobs = cpu_seconds(pids)
        for _ in range(ROUNDS):
            app = await apps.wait((await apps.submit(["true"], tasks=TASKS, time_limit=600)).id)
            assert app.counts.succeeded == TASKS
            rates.append(TASKS / (app.ended - app.submitted).total_seconds())
    print(f"CPU for a job of one task, ms: {milliseconds_each(at_first, after_jobs, SAMPLES)}")
    print(f"CPU for a task of an array, ms: {milliseconds_each(after_jobs, cpu_seconds(pids), TASKS * ROUNDS)}")
    return statistics.median(delays), statistics.median(rates)


def measure_hyperqueue(folder):
    from hyperqueue import Job
    from hyperqueue.cluster import LocalCluster, WorkerConfig

    def run(commands, last):
        """Its own wait polls once a second, so a last task that depends on all the others marks the end."""
        job, started = Job(), time.time_ns()
        tasks = [job.program(command, stdout=None, stderr=None) for command in commands]
        job.program(stamping(last), deps=tasks, stdout=None, stderr=None)
        client.submit(job)
        return milliseconds_since(started, last)

    with LocalCluster(str(folder / "hq"), WorkerConfig(cores=SLOTS)) as cluster:
        client = cluster.client()
        delays = [time.sleep(random.uniform(0.02, 0.06)) or run([], folder / f"start{n}") for n in range(SAMPLES)]
        rates = [TASKS * 1000 / run([["true"]] * TASKS, folder / f"end{n}") for n in range(ROUNDS)]
    return statistics.median(delays), statistics.median(rates)


def hyperqueue_on_loopback(folder):
    """HyperQueue listens on every interface, so it gets a network of its own. Raises OSError if it can't run."""
    if not importlib.util.find_spec("hyperqueue") or not shutil.which("unshare"):
        raise OSError("it needs `pip install '.[bench]'` and unshare")
    command = ["unshare", "--net", "--uts", "--map-root-user", sys.executable, "-m", __name__, str(folder)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    if result.returncode:
        raise OSError(result.stderr.strip().splitlines()[-1])
    return json.loads(result.stdout.splitlines()[-1])


def xargs_rate():
    started = time.perf_counter()
    subprocess.run(["xargs", f"-P{SLOTS}", "-n1", "true"], input=b"x\n" * TASKS, check=True)
    return TASKS / (time.perf_counter() - started)


def main():
    with live_site() as site:
        folder, head = site.folder, site.head(config="[timing]\ninit_stability = 0")
        with real_agents(site, ["n1"], "--single-user", "--capacity", f"cpu={SLOTS},memory={SLOTS}GB") as agents:
            processes = psutil.Process(agents["n1"].popen.pid), supervisor_of(folder / "n1")
            idle_mb = sum(process.memory_info().rss for process in processes) / 2**20
            pids = {"head": head.popen.pid, "broker": site.broker.process.pid}
            pids |= {"agent": processes[0].pid, "supervisor": processes[1].pid}
            delay, rate = asyncio.run(measure_rmbus(site.url, folder, pids))
        head.kill()
        print(f"rmbus:      submit to start p50 {delay:.1f} ms; {rate:.0f} tasks/s")
        bare_rate = statistics.median(xargs_rate() for _ in range(ROUNDS))
        print(f"xargs -P{SLOTS}:  {bare_rate:.0f} tasks/s, of which rmbus has {rate / bare_rate:.2f} (target 0.42)")
        try:
            peer_delay, peer_rate = hyperqueue_on_loopback(folder)
            print(f"HyperQueue: submit to start p50 {peer_delay:.1f} ms; {peer_rate:.0f} tasks/s")
            show("Submit to start, times HyperQueue's", delay / peer_delay, 1.3, digits=2)
        except OSError as error:
            print(f"HyperQueue: not run: {error}")
        show("An idle agent and its supervisor, MB", idle_mb, 80, digits=0)


def raise_loopback():
    import fcntl
    import socket
    import struct

    set_flags, up = 0x8914, 1
    fcntl.ioctl(socket.socket(), set_flags, struct.pack("16sH22x", b"lo", up))
    socket.sethostname("localhost")


if __name__ == "__main__":
    raise_loopback()
    print(json.dumps(measure_hyperqueue(Path(sys.argv[1]))))
