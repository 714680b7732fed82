"""Good files, for the fuzzer to start from."""

CONFIG = """\
[access]
admins = ["ops"]
[timing]
heartbeat = "1s"
init_stability = 0
node_stability = 3
lost_grace = "4s"
eviction_timeout = "3s"
restart_grace = "3s"
[scheduler]
quantum = "256MB"
hold_after = "2s"
allotment = {memory = "64GB"}
[masters]
silence = "20s"
launch_within = "10s"
preemption_notice = "2s"
[history]
keep = "30d"
[pools.fast]
parent = "default"
nodes = ["n[3-4]"]
search_order = 3
[pools.far]
pattern = "far[0-9]+"
labels = {disk = "ssd"}
quantum = "1GB"
[classes.batch]
default = true
user_cap = {gpu = 4, cpu = 7.5}
[classes.urgent]
inherits = "batch"
priority = 3
weight = 400
users = ["alice"]
preemptable = true
initialization_cap = 2
expand_by_doubling = true
prediction = true
max_run_time = "1h30m"
[classes.steady]
policy = "fixed_share"
default = true
[classes.whole]
policy = "reserve"
default = true
[users.bob]
cap = {memory = "12GB"}
"""

RULES = """\
# Hosts
login1 Q=batch TA=front
ci-[0-9]+ q = urgent NL=build  # The builders
alice@.*\\.lab Q=urgent NL=disk=ssd
* TA=elsewhere
"""

TRACE = """\
; MaxNodes: 4
; MaxProcs: 8
1 0 5 100 2 -1 2048.5 2 3600 4096 1 1 1 -1 1 -1 -1 -1
2 10 0 50 8 -1 -1 8 -1 -1 1 2 1 -1 2 -1 -1 -1
3 20 -1 70 -1 -1 -1 1 -1 1024 0 1 1 -1 1 -1 -1 -1
"""

SCENARIOS = [
    {
        "name": "two users",
        "quantum_gb": 16,
        "nodes": [{"name": "n1", "memory_gb": 64}, {"name": "n2", "memory_gb": 40, "pool": "small"}],
        "pools": [{"name": "default"}, {"name": "small", "parent": "default"}],
        "classes": [{"name": "normal", "policy": "FAIR_SHARE", "priority": 10, "weight": 1, "cap": 9}],
        "phases": [
            {"submit": [{"id": "a", "user": "alice", "class": "normal", "memory_gb": 16, "processes": 9}]},
            {"submit": [{"id": "b", "user": "bob", "memory_gb": 32, "type": "job"}], "vary_off": ["n2"]},
            {"finish": ["a"]},
        ],
    }
]

BATCH_SCRIPT = """#!/bin/bash
#SBATCH -J 'a b' --time=1-02:00 --mem 4G # why
#SBATCH -N 1-2 -n4 -c2 --gres=gpu:a100:2 -x n[1-3,7]
#SBATCH --array=1-9:2%3 -o "%x-%3a.out" --signal=B:USR1@90
#SBATCH -d afterok:7:8_2 -C 'a|b' --begin=now+1hour --nice=5 --export=ALL,A=1
srun ./train
"""
