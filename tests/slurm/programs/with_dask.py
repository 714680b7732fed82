"""Sums squares on two workers that dask-jobqueue starts, and prints the sum and their jobs as JSON."""

import json
import os

from dask_jobqueue import SLURMCluster
from distributed import Client

if __name__ == "__main__":
    scheduler = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    size = {"cores": 3, "processes": 1, "memory": "1GB", "walltime": "00:05:00"}
    workers = {"log_directory": "logs", "worker_extra_args": ["--host", "127.0.0.1"]}
    with SLURMCluster(scheduler_options=scheduler, **size, **workers) as cluster, Client(cluster) as client:
        cluster.scale(jobs=2)
        client.wait_for_workers(2)
        total = client.submit(sum, client.map(pow, range(100), [2] * 100)).result()
        places = client.run(lambda: (os.environ["SLURMD_NODENAME"], os.environ["SLURM_JOB_ID"]))
    print(json.dumps({"total": total, "jobs": dict(places.values())}))
