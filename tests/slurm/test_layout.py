"""Where srun puts a step's tasks, and what they hold. The counts and the words are those of Slurm 22.05."""

import shlex
from types import SimpleNamespace

import pytest

from rmbus.messages.ranks import NodeRoom
from rmbus.slurm.errors import Failure
from rmbus.slurm.launch.layout import Layout
from rmbus.slurm.launch.multi_prog import multi_prog
from rmbus.slurm.launch.srun_flags import PARSER, with_variables

EIGHT = "NTASKS=8 NNODES=2"
TWO_ON_EACH = "NTASKS=4 NTASKS_PER_NODE=2 NNODES=2"


def layout(variables, flags, gpu=0):
    """In a job that has 4 CPUs and 4,000 MB on each of n1 and n2."""
    size = {"cpu": 4, "memory_mb": 4000} | ({"gpu": gpu} if gpu else {})
    job = SimpleNamespace(app=SimpleNamespace(notes={}), nodes=[NodeRoom(name, 4, size) for name in ("n1", "n2")])
    environment = dict(f"SLURM_{each}".split("=") for each in f"JOB_ID=7 {variables}".split())
    options = PARSER.settle(with_variables(PARSER.read(shlex.split(flags))[0], environment))
    return Layout(job, options, environment)


@pytest.mark.parametrize(
    ("variables", "flags", "tasks", "node_count", "nodes", "warning"),
    [
        (EIGHT, "", 8, 2, [], ""),
        (EIGHT, "-n1", 1, 1, [], "can't run 1 processes on 2 nodes, setting nnodes to 1"),
        (EIGHT, "-N1 -n2", 2, 1, [], ""),
        (EIGHT, "-w n2", 8, 2, [], ""),
        (EIGHT, "-w n2 -N2 -n2", 2, 2, [], ""),
        (EIGHT, "-w n2 -N1 -n1", 1, 1, ["n2"], ""),
        (EIGHT, "-x n1 -N1 -n1", 1, 1, ["n2"], ""),
        (EIGHT, "-r1 -N1 -n1", 1, 1, ["n2"], ""),
        (EIGHT, "-N1-2 -n4", 4, 2, [], ""),
        (EIGHT, "--ntasks-per-node=1", 8, 2, [], "can't honor --ntasks-per-node set to 1"),
        (TWO_ON_EACH, "-n2", 2, 2, [], ""),
        (TWO_ON_EACH, "-n3", 3, 2, [], "can't honor --ntasks-per-node set to 2"),
        (TWO_ON_EACH, "--ntasks-per-node=4", 4, 2, [], ""),
        ("NNODES=2", "", 2, 2, [], ""),
        ("NNODES=2", "-c2", 4, 2, [], ""),
        ("NNODES=2", "-N1 -c2", 2, 1, [], ""),
        ("NNODES=2", "--ntasks-per-node=3", 6, 2, [], ""),
        ("", "-n1", 1, 1, [], ""),
        ("", "-w n2", 1, 1, ["n2"], ""),
    ],
)
def test_tasks_and_nodes(variables, flags, tasks, node_count, nodes, warning):
    step = layout(variables, flags)
    fields = step.fields()
    assert (fields["ranks"], fields["node_count"], fields["nodes"]) == (tasks, node_count, nodes)
    assert [each[: len(warning)] for each in step.warnings] == ([warning] if warning else [])


@pytest.mark.parametrize(
    ("variables", "flags", "whole", "own", "shared"),
    [
        (EIGHT, "", True, {"cpu": 1}, None),
        (EIGHT, "-O -n16", True, {"cpu": 0.125}, None),
        (EIGHT, "-n2 --exact", False, {"cpu": 1, "memory_mb": 1000}, {"gpu": 2}),
        (EIGHT, "-n2 -c2 --gres=none", False, {"cpu": 2, "memory_mb": 2000}, {}),
        (EIGHT, "-n2 -c1 --gpus=2 --mem=300", False, {"cpu": 1}, {"gpu": 1, "memory_mb": 300}),
        ("MEM_PER_NODE=4000", "-n1 --exclusive", False, {"cpu": 1}, {"gpu": 2, "memory_mb": 4000}),
        ("MEM_PER_NODE=4000", "-n1 -c2 --mem-per-cpu=50", False, {"cpu": 2, "memory_mb": 100}, {"gpu": 2}),
        ("NTASKS=4 GPUS_PER_TASK=1", "", True, {"cpu": 1, "gpu": 1}, {}),
        ("NTASKS=4 GPUS_PER_TASK=1", "-n1 --gres=gpu:2", True, {"cpu": 1}, {"gpu": 2}),
    ],
)
def test_what_a_step_holds(variables, flags, whole, own, shared):
    def nonzero(amounts):
        return amounts and {name: amount for name, amount in amounts.items() if amount}

    fields = layout(variables, flags, gpu=2).fields()
    step = fields["step"]
    assert (step["whole"], nonzero(fields["resources"]), nonzero(step["shared"])) == (whole, own, shared)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-N3 -n3", "Only allocated 2 nodes asked for 3"),
        ("-x n1 -n2", "Only allocated 1 nodes asked for 2"),
        ("-w n3", "Requested node configuration is not available"),
        ("--mem=5G", "Memory required by task is not available"),
        ("--gres=gpu:1", "Invalid generic resource"),
        ("-r-1", "Invalid --relative specification"),
        ("-C ib", "--constraint=ib is not supported"),
    ],
)
def test_what_the_job_lacks_is_refused(flags, message):
    with pytest.raises(Failure, match=message):
        layout(EIGHT, flags).fields()


@pytest.mark.parametrize(
    ("text", "message"),
    [("0 a\n2 b", "no record for task id 1"), ("# note\r\nx a", "Line 2"), ("*", "no command"), ("* 'a", "Line 1")],
)
def test_a_wrong_file_of_programs_is_refused(tmp_path, text, message):
    (tmp_path / "programs").write_text(text)
    with pytest.raises(Failure, match=message):
        multi_prog(str(tmp_path / "programs"), [], 3)
