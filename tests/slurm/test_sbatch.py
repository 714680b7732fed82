"""sbatch, on a live cluster."""

import pytest

from tests.support.processes import eventually


def echo(names):
    return "echo " + " ".join(f"${{SLURM_{name}-unset}}" for name in names.split())


def test_a_script_learns_its_room(slurm):
    names = "JOB_ID JOB_NAME JOB_NODELIST NNODES TASKS_PER_NODE JOB_CPUS_PER_NODE NTASKS MEM_PER_NODE RESTART_COUNT"
    one, two = (slurm.sbatch(flags, echo(names)) for flags in ("-J a -w n2 -c2 --mem 1G", "-N2 --ntasks-per-node=2"))
    assert slurm.finish(one) == [f"{one} a n2 1 1 2 unset 1024 unset"]
    assert slurm.finish(two) == [f"{two} sbatch n[1-2] 2 2(x2) 2(x2) 4 unset unset"]


def test_each_task_of_an_array_has_its_own_id_and_file(slurm):
    body = echo("ARRAY_JOB_ID ARRAY_TASK_ID ARRAY_TASK_COUNT ARRAY_TASK_STEP JOB_ID")
    slurm.finish(job := slurm.sbatch("--array=1-3:2%1", body))
    assert slurm.lines(f"slurm-{job}_1.out") == [f"{job} 1 2 2 {int(job) + 1}"]
    assert slurm.lines(f"slurm-{job}_3.out") == [f"{job} 3 2 2 {int(job) + 2}"]


def test_wait_gives_the_highest_code_of_an_array(slurm):
    assert slurm.run("sbatch -W -a 1-3 --wrap 'exit $((SLURM_ARRAY_TASK_ID % 3 * 2))'").returncode == 4


def test_input_comes_from_a_file_and_a_cancel_is_told_of_in_the_output(slurm):
    (slurm.folder / "in").write_text("read\n")
    job = slurm.sbatch("-i in", "cat; exec sleep 60")
    eventually(lambda: slurm.lines(f"slurm-{job}.out"))
    slurm.rmbus(f"cancel {job}")
    first, second = eventually(lambda: len(lines := slurm.finish(job)) == 2 and lines)
    assert (first, second[:-23]) == (
        "read",
        f"slurmstepd: error: *** JOB {job} ON {slurm.show(job)['nodes'][0]} CANCELLED AT ",
    )


def test_a_job_gets_the_fewest_nodes_that_hold_it(slurm):
    said = slurm.run("sbatch --test-only -n6 --mem=1G --mail-type=END --mail-user=a --wrap true")
    warning, forecast = said.stderr.splitlines()
    assert warning == "sbatch: warning: --mail-type, --mail-user are ignored: rmbus sends no mail"
    assert forecast.endswith("using 6 processors on nodes n[1-2] in partition normal")
    assert (said.returncode, said.stdout) == (0, "")
    assert slurm.sbatch("-H") == forecast.split()[2]


@pytest.mark.long
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-p none", "Invalid partition name specified"),
        ("-c 9", "Requested node configuration is not available"),
        ("-w n3", "Invalid node name specified"),
        ("-C none", "Invalid feature specification"),
        ("--gres=gpu:none:1", "Invalid generic resource (gres) specification"),
        ("-d afterok:99999", "Job dependency problem"),
        ("--reservation none", "Requested reservation is invalid"),
    ],
)
def test_refusals_end_in_slurms_words(slurm, flags, cause):
    said = slurm.run(f"sbatch {flags} --wrap true")
    assert (said.returncode, said.stderr.splitlines()[-1]) == (
        1,
        f"sbatch: error: Batch job submission failed: {cause}",
    )


@pytest.mark.long
def test_a_job_that_exports_nothing_still_finds_the_commands(slurm):
    job = slurm.output("A=1 sbatch --parsable --export=NONE --wrap 'echo ${A-no} $SLURM_EXPORT_ENV; command -v srun'")
    assert slurm.finish(job) == ["no NONE", f"{slurm.site.folder}/bin/srun"]


@pytest.mark.long
def test_a_script_that_cannot_start_says_why_in_its_output(slurm):
    job = slurm.output("sbatch --parsable", "#!/bin/no-such-shell\n")
    assert "can't run /bin/no-such-shell" in eventually(lambda: slurm.finish(job))[0]
