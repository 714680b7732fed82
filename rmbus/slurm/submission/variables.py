"""The SLURM_* variables of jobs and steps.

Those that depend on where a task runs are patterns, which the master fills in, so no wrapper stands before a command.
"""

import os
import socket
from pathlib import Path

from rmbus.messages.indexes import Indexes
from rmbus.slurm.notes import CLUSTER_NAME
from rmbus.slurm.submission.room import Room
from rmbus.slurm.syntax.flags import Options

_COMMON_PATTERNS = {
    "SLURM_JOB_ID": "{number}",
    "SLURM_JOBID": "{number}",
    "SLURM_JOB_NAME": "{name}",
    "SLURM_JOB_USER": "{user}",
    "SLURM_JOB_PARTITION": "{class}",
    "SLURM_JOB_NODELIST": "{job_nodes}",
    "SLURM_NODELIST": "{job_nodes}",
    "SLURM_JOB_NUM_NODES": "{job_node_count}",
    "SLURM_JOB_CPUS_PER_NODE": "{job_cpus_on_nodes}",
    "SLURM_RESTART_COUNT": "{restarts}",
    "SLURM_NNODES": "{node_count}",
    "SLURM_TASKS_PER_NODE": "{ranks_on_nodes}",
    "SLURMD_NODENAME": "{node}",
    "SLURM_TOPOLOGY_ADDR": "{node}",
    "SLURM_NODEID": "{node_rank}",
    "SLURM_PROCID": "{rank}",
    "SLURM_LOCALID": "{local_rank}",
    "SLURM_GTIDS": "{ranks_here}",
    "SLURM_CPUS_ON_NODE": "{cpus}",
    "SLURM_GPUS_ON_NODE": "{gpus}",
}
JOB_PATTERNS = _COMMON_PATTERNS | {"SLURM_JOB_GPUS": "{gpu_ids}", "HOSTNAME": "{node}"}
ARRAY_PATTERNS = {"SLURM_ARRAY_JOB_ID": "{id}", "SLURM_ARRAY_TASK_ID": "{task}"}
STEP_PATTERNS = _COMMON_PATTERNS | {
    "SLURM_NTASKS": "{ranks}",
    "SLURM_NPROCS": "{ranks}",
    "SLURM_STEP_ID": "{step}",
    "SLURM_STEPID": "{step}",
    "SLURM_STEP_NODELIST": "{nodes}",
    "SLURM_STEP_NUM_NODES": "{node_count}",
    "SLURM_STEP_NUM_TASKS": "{ranks}",
    "SLURM_STEP_TASKS_PER_NODE": "{ranks_on_nodes}",
    "SLURM_STEP_GPUS": "{gpu_ids}",
    "SLURM_LAUNCH_NODE_IPADDR": "{main_address}",
}

MEMORY_VARIABLES = {"mem": "SLURM_MEM_PER_NODE", "mem-per-cpu": "SLURM_MEM_PER_CPU", "mem-per-gpu": "SLURM_MEM_PER_GPU"}
# These repeat a flag's value, if it was given.
_VARIABLE_OF_FLAG = {
    "account": "SLURM_JOB_ACCOUNT",
    "cpus-per-gpu": "SLURM_CPUS_PER_GPU",
    "cpus-per-task": "SLURM_CPUS_PER_TASK",
    "dependency": "SLURM_JOB_DEPENDENCY",
    "distribution": "SLURM_DISTRIBUTION",
    "gpus": "SLURM_GPUS",
    "gpus-per-node": "SLURM_GPUS_PER_NODE",
    "gpus-per-task": "SLURM_GPUS_PER_TASK",
    "ntasks-per-core": "SLURM_NTASKS_PER_CORE",
    "ntasks-per-gpu": "SLURM_NTASKS_PER_GPU",
    "ntasks-per-node": "SLURM_NTASKS_PER_NODE",
    "ntasks-per-socket": "SLURM_NTASKS_PER_SOCKET",
    "qos": "SLURM_JOB_QOS",
    "threads-per-core": "SLURM_THREADS_PER_CORE",
    "reservation": "SLURM_JOB_RESERVATION",
}


def patterns_for(room: Room) -> dict[str, str]:
    """A job that gives no number of tasks may start one on each of its CPUs, and mpirun does."""
    if room.task_count(1) or (room.cpus_per_task or 1) > 1:
        return JOB_PATTERNS
    return JOB_PATTERNS | {"SLURM_TASKS_PER_NODE": "{job_cpus_on_nodes}"}


def fixed_variables(options: Options, room: Room) -> dict[str, str]:
    """Those that are known at submission, but for the number of tasks."""
    variables = {name: options[flag] for flag, name in _VARIABLE_OF_FLAG.items() if options.get(flag)}
    if room.memory and room.memory[1]:
        variables[MEMORY_VARIABLES[room.memory[0]]] = str(room.memory[1])
    if room.overcommit:
        variables["SLURM_OVERCOMMIT"] = "1"
    return variables | {
        "SLURM_CLUSTER_NAME": CLUSTER_NAME,
        "SLURM_SUBMIT_DIR": str(Path.cwd()),
        "SLURM_SUBMIT_HOST": socket.gethostname(),
        "SLURM_JOB_UID": str(os.getuid()),
        "SLURM_JOB_GID": str(os.getgid()),
    }


def step_variables(options: Options) -> dict[str, str]:
    """A step's flags replace what it would inherit from its job. Lightning checks SLURM_NTASKS_PER_NODE."""
    flags = ("cpus-per-task", "distribution", "ntasks-per-core", "ntasks-per-node")
    return {_VARIABLE_OF_FLAG[flag]: options[flag] for flag in flags if options.get(flag)}


def array_variables(indexes: Indexes) -> dict[str, str]:
    count = len(indexes)
    first, last = indexes.at(0), indexes.at(count - 1)
    step = indexes.at(1) - first if count > 1 else 1
    is_even = last - first == step * (count - 1) and all(len(each) == 1 or each.step == step for each in indexes.ranges)
    numbers = {"COUNT": count, "MIN": first, "MAX": last, "STEP": step if is_even else 1}
    return {f"SLURM_ARRAY_TASK_{name}": str(number) for name, number in numbers.items()}
