"""Runs apps in a block of two nodes that Parsl starts with srun, and prints their results as JSON."""

import json

import parsl
from parsl.executors import HighThroughputExecutor
from parsl.launchers import SrunLauncher
from parsl.providers import SlurmProvider


@parsl.python_app
def square(number):
    return number**2


@parsl.python_app
def meet(folder):
    """Returns once an app runs on each node."""
    import os
    import time
    from pathlib import Path

    Path(folder, f"{os.environ['SLURMD_NODENAME']}.here").touch()
    while len(list(Path(folder).glob("*.here"))) < 2:
        time.sleep(0.1)
    return os.environ["SLURMD_NODENAME"]


if __name__ == "__main__":
    provider = SlurmProvider(nodes_per_block=2, launcher=SrunLauncher(), walltime="00:05:00", cmd_timeout=30)
    executor = HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=1, provider=provider)
    with parsl.load(parsl.Config(executors=[executor], usage_tracking=0)):
        nodes = [meet("."), meet(".")]
        results = {"nodes": sorted(each.result() for each in nodes)}
        results["squares"] = [each.result() for each in [square(number) for number in range(5)]]
        results["states"] = [each.status_name for each in provider.status(list(provider.resources))]
    print(json.dumps(results))
