"""srun and salloc on two real agents. The lines and exit codes that are expected are those of Slurm 22.05."""

import re
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.processes import eventually
from tests.support.terminals import Seat

long = pytest.mark.long


@contextmanager
def running(slurm, line):
    """A command that has printed its first line, and that line."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        ["bash", "-c", f"exec {line}"], cwd=slurm.folder, env=slurm.variables(), **streams
    ) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def ending(slurm, job):
    eventually(lambda: "ended" in slurm.show(job))
    return slurm.show(job)["status"]


def test_tasks_get_input_and_their_places_and_outlive_a_failure(slurm):
    task = "cat; echo $SLURM_LOCALID $SLURM_NODEID $SLURMD_NODENAME ${RANK-}>&2; exit $SLURM_PROCID"
    done = slurm.run(f"srun -N2 -n3 --label sh -c '{task}'", "in\n")
    assert (done.returncode, sorted(done.stdout.splitlines())) == (2, ["0: in", "1: in", "2: in"])
    assert sorted(done.stderr.splitlines()) == [
        *("0: 0 0 n1", "1: 1 0 n1", "2: 0 1 n2"),
        "srun: error: n1: task 1: Exited with exit code 1",
        "srun: error: n2: task 2: Exited with exit code 2",
    ]


def test_salloc_runs_its_command_here_and_its_steps_in_the_job(slurm):
    step = "srun -n1 -N1 -w n2 printenv SLURM_JOB_ID SLURM_STEP_ID SLURMD_NODENAME"
    done = slurm.run(f"salloc -N2 -c2 sh -c 'echo $SLURM_NODELIST $SLURM_JOB_CPUS_PER_NODE; {step}; exit 3'")
    job = done.stdout.split()[2]
    assert (done.returncode, done.stdout.split()) == (3, ["n[1-2]", "2(x2)", job, "0", "n2"])
    assert done.stderr.endswith(f"salloc: Granted job allocation {job}\nsalloc: Relinquishing job allocation {job}\n")
    assert (slurm.show(job)["status"], slurm.show(job)["exit_code"]) == ("failed", 3)


@long
@pytest.mark.parametrize(
    ("line", "code", "said"),
    [
        ("srun", 1, "srun: fatal: No command given to execute."),
        ("srun --bad true", 255, "srun: unrecognized option '--bad'"),
        ("srun -p nope true", 1, "srun: error: Unable to allocate resources: Invalid partition name specified"),
        ("srun --mpi=pmix true", 255, "--mpi=pmix is not supported by rmbus"),
        ("srun --jobid 999999 true", 1, "Unable to confirm allocation for job 999999: Invalid job id specified"),
        ("srun -H -I true", 1, "srun: error: Unable to allocate resources: Job dependency problem"),
        ("srun -D /no/such/folder true", 13, "/no/such/folder"),
        ("srun -o /dev/null/out true", 1, "srun: error: Could not open stdout file"),
        ("srun no-such-program", 2, "task 0: Exited with exit code 2"),
        ("srun /etc/passwd", 13, "task 0: Exited with exit code 13"),
        ("srun -n2 sh -c '[ $SLURM_PROCID = 0 ] && exit 200; kill -SEGV $$'", 139, "task 1: Segmentation fault"),
        ("srun -n2 -K sh -c '[ $SLURM_PROCID = 0 ] && exit 3; exec sleep 50'", 143, "task 1: Terminated"),
        ("srun -n2 -W1 sh -c '[ $SLURM_PROCID = 0 ] || exec sleep 50'", 137, "srun: First task exited 1s ago"),
        ("salloc srun -c1 --mem=20 sh -c 'x=$(yes | head -c 99999999); sleep 50'", 1, "task 0: Out Of Memory"),
        ("salloc -n1 srun -n2 true", 1, "More processors requested than permitted"),
        ("salloc srun srun -I true", 1, "Requested nodes are busy"),
        ("salloc no-such-program", 1, 'Unable to find command "no-such-program"'),
        ("salloc -K sh -c 'scancel $SLURM_JOB_ID; exec sleep 50'", 1, "has been revoked."),
        ("srun sh -c 'scancel $SLURM_JOB_ID; exec sleep 50'", 143, ".0 ON n"),
    ],
)
def test_trouble(slurm, line, code, said):
    done = slurm.run(line)
    assert (done.returncode, said in done.stderr) == (code, True), done.stderr


@long
@pytest.mark.parametrize(
    ("line", "lines"),
    [
        ("echo in | srun -n2 -l -i 1 cat", ["1: in"]),
        ("echo in > f; srun -n2 -i f cat", ["in", "in"]),
        ("echo a > f0; echo b > f1; srun -n2 -l -i f%t cat", ["0: a", "1: b"]),
        ("srun -n2 -l -o 1 echo out", ["1: out"]),
        ("echo old > f; srun -n2 -l -o f sh -c 'echo e >&2'; cat f", ["0: e", "1: e"]),
        ("echo old > f; srun --open-mode=append -o f echo new; cat f", ["new", "old"]),
        ("srun -n2 -J name -o %x.%s.%t echo out; grep out name.*", ["name.0.0:out", "name.0.1:out"]),
        ("srun -n2 -l -o f%t echo out; cat f1", ["1: out"]),
        ("srun -N2 -n3 -o %N printenv SLURM_PROCID; grep . n1 n2", ["n1:0", "n1:1", "n2:2"]),
        ("srun -O -N1 -n11 -l printf a | grep -e 9 -e 10", [" 9: a", "10: a"]),
        ("A=1 B=2 srun --export=B,C=3 sh -c 'echo ${A-no} $B $C'", ["no 2 3"]),
        ("cp /bin/echo here; srun here found", ["found"]),
        ("echo '1-2 echo %t %o\n* echo z' > f; srun -n3 -l --multi-prog f x", ["0: z x", "1: 1 0 x", "2: 2 1 x"]),
        ("srun -n2 -N1 --gpus-per-task=1 printenv CUDA_VISIBLE_DEVICES", ["0", "1"]),
        ("salloc -n2 --gres=gpu:2 srun -c1 printenv CUDA_VISIBLE_DEVICES", ["0,1", "0,1"]),
        ("salloc -c4 srun -n1 -c3 printenv SLURM_CPUS_ON_NODE", ["3"]),
        (
            "srun -N2 -n5 -m cyclic -l sh -c 'echo $SLURMD_NODENAME $SLURM_LOCALID $SLURM_GTIDS'",
            ["0: n1 0 0,2,4", "1: n2 0 1,3", "2: n1 1 0,2,4", "3: n2 1 1,3", "4: n1 2 0,2,4"],
        ),
        ("salloc -N2 -n4 -m cyclic:cyclic srun -l printenv SLURM_NODEID", ["0: 0", "1: 1", "2: 0", "3: 1"]),
        ("salloc -N2 -n4 -m cyclic srun -m block -l printenv SLURM_NODEID", ["0: 0", "1: 0", "2: 1", "3: 1"]),
        ("salloc -N2 -n4 srun -N1 -n2 -m plane=2 printenv SLURM_PROCID", ["0", "1"]),
        ("salloc --threads-per-core=1 sh -c 'srun echo warned once 2>&1'", ["warned once"]),
        ("salloc -N2 --ntasks-per-node=2 srun -n2 --ntasks-per-node=1 printenv SLURM_NTASKS_PER_NODE", ["1", "1"]),
        ("srun srun --overlap echo inside", ["inside"]),
        ("srun yes | head -1", ["y"]),
    ],
)
def test_streams_and_surroundings(slurm, line, lines):
    done = slurm.run(line)
    assert sorted(done.stdout.splitlines()) == lines, done.stderr


@long
def test_exact_steps_run_side_by_side_with_a_gpu_each(slurm):
    (slurm.folder / "meet").write_text(
        "touch $CUDA_VISIBLE_DEVICES; until [ -e 0 -a -e 1 ]; do sleep 0.1; done; echo met"
    )
    job = slurm.sbatch("-n2 --gres=gpu:2", "for _ in 1 2; do srun -Q -n1 --exact --gpus=1 sh meet & done; wait")
    assert slurm.finish(job) == ["met", "met"]


@long
def test_a_job_without_a_shell_takes_steps_until_it_is_cancelled(slurm):
    job = slurm.run("salloc --no-shell -N2").stderr.split()[-1]
    assert sorted(slurm.output(f"srun --jobid {job} printenv SLURMD_NODENAME").split()) == ["n1", "n2"]
    assert "Access/permission denied" in slurm.run(f"srun --jobid {job} true", user="bob").stderr
    slurm.output(f"scancel {job}")
    assert f"srun: error: Slurm job {job} has expired" in slurm.run(f"srun --jobid {job} true").stderr


@long
def test_signals_are_passed_on_and_ctrl_c_takes_two(slurm):
    task = 'trap "echo warned" USR1; echo $SLURM_JOB_ID; while :; do sleep 0.1; done'
    with running(slurm, f"srun sh -c '{task}'") as (srun, job):
        srun.send_signal(signal.SIGUSR1)
        assert srun.stdout.readline() == "warned\n"
        while srun.poll() is None:  # Two must come within a second.
            srun.send_signal(signal.SIGINT)
            if "one more within 1 sec" in srun.stderr.readline():
                srun.send_signal(signal.SIGINT)
                assert srun.wait() == 130
        assert (f"sending Ctrl-C to StepId={job}.0" in srun.stderr.read(), ending(slurm, job)) == (True, "cancelled")


@long
def test_sigterm_kills_the_tasks_and_cancels_the_job(slurm):
    with running(slurm, "srun sh -c 'trap \"\" TERM; echo $SLURM_JOB_ID; sleep 50'") as (srun, job):
        srun.terminate()
        assert (srun.wait(), ending(slurm, job)) == (137, "cancelled")
        assert srun.stderr.readline() == "srun: forcing job termination\n"


@long
def test_the_tasks_of_a_cancelled_script_have_time_to_save(slurm):
    task = 'trap "sleep 3; echo saved > log; exit" TERM; echo up > log; while :; do sleep 0.1; done'
    job = slurm.sbatch("", f"srun sh -c '{task}'")
    eventually(lambda: slurm.lines("log") == ["up"])
    slurm.output(f"scancel {job}")
    assert (ending(slurm, job), slurm.lines("log")) == ("cancelled", ["saved"])


@long
@pytest.mark.parametrize("command", ["srun", "salloc"])
def test_ctrl_c_withdraws_a_job_that_waits(slurm, command):
    with running(slurm, f"{command} --hold true 2>&1") as (process, said):
        process.send_signal(signal.SIGINT)
        assert (process.wait(), ending(slurm, re.search(r"\d+", said)[0])) == (1, "cancelled")


@long
@pytest.mark.parametrize("command", [["srun", "--pty"], ["salloc"]])
def test_a_shell_at_a_terminal(slurm, command):
    def popen(*arguments, **options):
        return subprocess.Popen(arguments, cwd=slurm.folder, env=slurm.variables() | {"PS1": "ready> "}, **options)

    with Seat(popen, *command, "bash", "--norc", size=(30, 100)) as seat:
        seat.expect("ready> ")
        seat.type("stty size; srun --overlap printenv SLURM_JOB_NUM_NODES\n")
        seat.expect(r"30 100\s+1\s+.*ready> ")
        seat.type("echo $((6 * 7)); sleep 50\n")
        seat.expect("42")
        seat.type("\x03")
        seat.expect("ready> ")
        seat.type("exit 4\n")
        assert (seat.process.wait(), seat.modes) == (4, seat.modes_before)
