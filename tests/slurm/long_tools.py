"""Real tools that speak Slurm, unpatched, on two agents. `make test-slurm` installs them."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import eventually

TOOLS = Path(__file__).parents[2] / ".slurm-tools" / "bin"
PROGRAMS = Path(__file__).parent / "programs"
SNAKEMAKE = [
    *("snakemake", "--snakefile", PROGRAMS / "Snakefile", "--executor", "slurm", "--jobs", "3"),
    *("--slurm-init-seconds-before-status-checks", "2", "--seconds-between-status-checks", "1", "--latency-wait", "1"),
]
# Both nodes are this machine, so the ranks are to talk over loopback, as they would over a network.
# Without -genvnone, MPICH gives every rank the variables of the script, with the name of its node.
MPIRUN = {
    "openmpi": "mpirun.openmpi --allow-run-as-root --bind-to none --mca btl self,tcp "
    "--mca btl_tcp_if_include lo --mca oob_tcp_if_include lo --mca if_base_do_not_resolve 1",
    "mpich": "UCX_TLS=tcp,self UCX_NET_DEVICES=lo mpirun.mpich -genvnone -localhost 127.0.0.1",
}

pytestmark = pytest.mark.timeout(400)


@pytest.fixture
def start(slurm):
    def start(*command):
        variables = slurm.variables() | {"PATH": f"{TOOLS}:{slurm.variables()['PATH']}"}
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, cwd=slurm.folder, env=variables, **streams))
        return started[-1]

    started = []
    yield start
    for process in started:
        process.kill()
        process.communicate()


def output_of(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output


def states(slurm, *jobs):
    return slurm.output(f"squeue -h -t all -o %T -j {','.join(jobs)}").split()


def test_snakemake_runs_a_workflow(slurm, start):
    for name, words in (("a", 1), ("b", 20), ("c", 300)):
        (slurm.folder / f"{name}.txt").write_text("word " * words)
    output_of(start(*SNAKEMAKE))
    assert slurm.lines("total") == ["321"]
    counts = [slurm.lines(f"{name}.count")[0].split() for name in "abc"]
    assert [each[2] for each in counts] == ["2"] * 3
    rows = slurm.output(f"squeue -h -t all -o '%T %C %m %l' -j {','.join(each[1] for each in counts)}")
    assert rows.splitlines() == ["COMPLETED 2 700M 5:00"] * 3


def test_snakemake_reports_a_failed_job(slurm, start):
    snakemake = start(*SNAKEMAKE, "never")
    errors = snakemake.communicate()[1]
    assert (snakemake.returncode, "SLURM status is: 'FAILED'" in errors) == (1, True), errors
    assert (slurm.folder / "tried").exists()


def test_snakemake_cancels_its_jobs_at_ctrl_c(slurm, start):
    snakemake = start(*SNAKEMAKE, "late")
    eventually((slurm.folder / "started").exists, 200)
    job = slurm.output("squeue -h -o %i")
    snakemake.send_signal(signal.SIGINT)
    snakemake.communicate()
    eventually(lambda: states(slurm, job) == ["CANCELLED"])


def test_submitit_runs_an_array_and_tasks_on_two_nodes(start):
    assert json.loads(output_of(start("python", PROGRAMS / "with_submitit.py", "work"))) == {
        "squares": [0, 1, 4, 9],
        "places": [[0, 0, "n1", 4], [1, 1, "n1", 4], [2, 0, "n2", 4], [3, 1, "n2", 4]],
    }


def test_submitit_sees_a_failure_and_cancels(start):
    told = json.loads(output_of(start("python", PROGRAMS / "with_submitit.py", "trouble")))
    assert told == {"error": True, "states": ["FAILED", "CANCELLED"]}


@pytest.mark.parametrize("lead", [40, 90])
def test_submitit_saves_and_requeues_before_a_time_limit_of_a_minute(start, lead):
    told = json.loads(output_of(start("python", PROGRAMS / "with_submitit.py", "checkpoint", str(lead))))
    assert told == {"resumed": True, "requeued": True}


def test_hydra_sweeps(slurm, start):
    launcher = ["hydra/launcher=submitit_slurm", "hydra.launcher.timeout_min=5", "hydra.launcher.mem_gb=1"]
    output_of(start("python", PROGRAMS / "with_hydra.py", "--multirun", *launcher, "+x=2,3,4"))
    assert [slurm.lines(f"result.{x}") for x in (2, 3, 4)] == [["4 0"], ["9 1"], ["16 2"]]


def test_dask_computes_on_both_nodes_and_gives_them_back(slurm, start):
    told = json.loads(output_of(start("python", PROGRAMS / "with_dask.py")))
    assert (told["total"], sorted(told["jobs"])) == (328_350, ["n1", "n2"])
    eventually(lambda: not slurm.output("squeue -h"))


def test_parsl_runs_a_block_of_two_nodes_and_gives_them_back(slurm, start):
    told = json.loads(output_of(start("python", PROGRAMS / "with_parsl.py")))
    assert told == {"nodes": ["n1", "n2"], "squares": [0, 1, 4, 9, 16], "states": ["RUNNING"]}
    eventually(lambda: not slurm.output("squeue -h"))


@pytest.mark.parametrize("mpi", MPIRUN)
def test_mpirun_starts_ranks_on_both_nodes_from_a_script(slurm, mpi):
    slurm.output(f"mpicc.{mpi} -o program {PROGRAMS / 'sum_of_ranks.c'}")
    job = slurm.sbatch("-N2 --ntasks-per-node=2", f"{MPIRUN[mpi]} ./program")
    assert sorted(slurm.finish(job)) == ["rank 0 on n1: 6", "rank 1 on n1: 6", "rank 2 on n2: 6", "rank 3 on n2: 6"]
    assert states(slurm, job) == ["COMPLETED"]
