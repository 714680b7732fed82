"""Runs the scenario that is named with submitit, and prints what came of it as JSON."""

import json
import sys
import time
from pathlib import Path

import submitit


def executor(**parameters):
    chosen = submitit.AutoExecutor("logs")
    assert chosen.cluster == "slurm"
    chosen.update_parameters(**{"timeout_min": 5, "mem_gb": 0.5, **parameters})
    return chosen


def place():
    job = submitit.JobEnvironment()
    return [job.global_rank, job.local_rank, job.hostnames[job.node], job.num_tasks]


def work():
    squares = executor(slurm_array_parallelism=2).map_array(pow, range(4), [2] * 4)
    spread = executor(nodes=2, tasks_per_node=2).submit(place)
    return {"squares": [each.result() for each in squares], "places": spread.results()}


def final_state(job):
    while not job.done(force_check=True) or job.get_info(mode="force").get("State") in ("RUNNING", "COMPLETING"):
        time.sleep(0.5)
    return job.state.split()[0]


def trouble():
    failing, endless = executor().submit(divmod, 1, 0), executor().submit(time.sleep, 600)
    error = failing.exception()
    while "Loading pickle" not in (endless.stdout() or ""):
        time.sleep(0.2)
    endless.cancel()
    return {"error": "ZeroDivisionError" in str(error), "states": [final_state(failing), final_state(endless)]}


class Counter(submitit.helpers.Checkpointable):
    """It counts until it is interrupted, and ends only if it finds that count again."""

    def __init__(self):
        self.count = 0

    def __call__(self):
        if self.count:
            return self.count
        while True:
            self.count += 1
            time.sleep(0.1)


def checkpoint():
    job = executor(timeout_min=1, slurm_signal_delay_s=int(sys.argv[2])).submit(Counter())
    return {"resumed": job.result() > 0, "requeued": "Requeued job" in Path(job.paths.stdout).read_text()}


print(json.dumps({"work": work, "trouble": trouble, "checkpoint": checkpoint}[sys.argv[1]]()))
