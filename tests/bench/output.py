"""`rmbus run` with 1 GB of output, and what that costs others; `rmbus logs` of a large array; a run of `true`."""

import hashlib
import statistics
import subprocess
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from tests.bench.latency import grant
from tests.bench.live import CONFIG, live_site, show
from tests.support.agents import real_agents, supervisor_of
from tests.support.processes import RMBUS, environment

BLOCK_BYTES, BLOCKS, TASKS = 10**7, 100, 10_000


def bytes_under(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def peak_mb(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def drain(run):
    """The checksum, the bytes a second, and the command's peak memory."""
    checksum, size, peak, started = 0, 0, 0, time.perf_counter()
    while data := run.stdout.read(2**20):
        checksum, size = zlib.crc32(data, checksum), size + len(data)
        with suppress(OSError, IndexError):
            peak = peak_mb(run.pid)
    return checksum, size / (time.perf_counter() - started), peak


def bulk(site, processes):
    block, expected = hashlib.shake_128().digest(BLOCK_BYTES), 0
    (path := site.folder / "block").write_bytes(block)
    for _ in range(BLOCKS):
        expected = zlib.crc32(block, expected)
    wire = site.wire()
    wire.add_nodes(*(f"sim{number}" for number in range(100)), gigabytes=128)
    round_trip, times = grant(wire), []

    def start():
        command = [*RMBUS, "run", "--", "cat", *[path] * BLOCKS]
        return subprocess.Popen(command, env=environment(site.folder, site.url), stdout=subprocess.PIPE)

    stored, spent = bytes_under(site.broker.folder / "data"), {name: seconds_of(pid) for name, pid in processes.items()}
    with start() as run:
        checksum, rate, peak = drain(run)
    assert (run.returncode, checksum) == (0, expected)
    show("Run of 1 GB, with the right checksum, MB/s", rate / 1e6)
    show("The same in seconds; the target is 30 MB/s", BLOCK_BYTES * BLOCKS / rate, 33.3)
    show(
        "Growth of the journal and all else on the broker's disk, MB",
        (bytes_under(site.broker.folder / "data") - stored) / 1e6,
        1,
        2,
    )
    show("Peak memory of rmbus run, MB", peak)
    for name, pid in processes.items():
        show(f"Peak memory of the {name}, MB", peak_mb(pid))
        show(f"Processor time of the {name}, s", seconds_of(pid) - spent[name])
    with start() as run, ThreadPoolExecutor() as pool:
        draining = pool.submit(drain, run)
        while not draining.done():
            started = time.perf_counter()
            round_trip()
            times.append((time.perf_counter() - started) * 1000)
            time.sleep(0.002)
    assert draining.result()[0] == expected
    # The last job may have been given the real node, where it would keep the array waiting.
    assert wire.report(orchestrator="timed", seq=len(times) + 1, finished=[f"j{len(times)}"])["ok"]
    show("Another, while work is granted without a pause, MB/s", draining.result()[1] / 1e6)
    show("Grant latency meanwhile, p99, ms", statistics.quantiles(times, n=100)[98], 50)


def seconds_of(pid):
    return sum(psutil.Process(pid).cpu_times()[:2])


def timed(site, *arguments):
    started = time.perf_counter()
    done = subprocess.run(
        [*RMBUS, *map(str, arguments)], env=environment(site.folder, site.url), capture_output=True, check=True
    )
    return time.perf_counter() - started, done.stdout


def main():
    with live_site() as site:
        head = site.head(config=CONFIG)
        with real_agents(site, ["n1"], "--single-user", "--capacity", "cpu=16,memory=16GB") as agents:
            show(
                "rmbus run -- true, p50, ms", statistics.median(timed(site, "run", "true")[0] for _ in range(15)) * 1000
            )
            processes = {"head": head.popen.pid, "agent": agents["n1"].popen.pid}
            bulk(
                site,
                processes | {"supervisor": supervisor_of(site.folder / "n1").pid, "broker": site.broker.process.pid},
            )
            seconds, ran = timed(site, "run", "-n", TASKS, "--", "printenv", "RMBUS_TASK")
            assert sorted(map(int, ran.split())) == list(range(TASKS))
            show("rmbus run of 10,000 tasks, s", seconds)
            newest = site.wire().call({"type": "query_apps", "limit": 1}, "rmbus.apps")["apps"][0]["id"]
            seconds, logs = timed(site, "logs", newest)
            assert list(map(int, logs.split())) == list(range(TASKS))
            show("rmbus logs of them, s", seconds, 10)


if __name__ == "__main__":
    main()
