import pytest

from tests.support.processes import eventually

IDLE = "for i in $(seq 600); do sleep 0.1; done"


def status(slurm, job):
    return slurm.show(job)["status"]


def test_tasks_of_an_array_are_cancelled_by_index_by_own_number_and_by_state(slurm):
    job = slurm.sbatch("--array 0-9%2", IDLE)
    eventually(lambda: slurm.show(job)["counts"]["running"] == 2)
    slurm.output(f"scancel '{job}_[2-3,5]',{slurm.show(job)['first_number'] + 9} 9999999")
    assert slurm.show(job)["cancelled_tasks"] == "2-3,5,9"
    slurm.output("scancel --state=PENDING --me")
    assert (slurm.show(job)["cancelled_tasks"], slurm.show(job)["counts"]["running"]) == ("2-9", 2)


@pytest.mark.long
def test_a_job_must_match_every_filter(slurm):
    jobs = [slurm.sbatch(f"-H {flags}") for flags in ("-J a -A lab", "-J a", "-J b -A lab")]
    slurm.output("scancel -n a -A lab -u alice -p normal; scancel -w n1; scancel -u bob")
    assert [status(slurm, job) for job in jobs] == ["cancelled", "waiting", "waiting"]
    slurm.output(f"scancel -i {jobs[1]} {jobs[2]}", "y\nn\n")
    assert [status(slurm, job) for job in jobs] == ["cancelled", "waiting", "cancelled"]


@pytest.mark.long
def test_errors_have_slurms_words_and_codes(slurm):
    job = slurm.sbatch("-H")
    for line, user, code, text in (
        ("scancel", "alice", 1, "scancel: error: No job identification provided"),
        ("scancel --me ''", "alice", 1, "scancel: error: Invalid job id"),
        (f"scancel -s NONE {job}", "alice", 1, "Unknown job signal: NONE"),
        ("scancel -s USR1 9999999", "alice", 1, "Kill job error on job id 9999999: Invalid job id specified"),
        (f"scancel -s USR1 {job}", "alice", 228, "Job can not be altered now, try again later"),
        (f"scancel {job}.3", "alice", 225, "Invalid job id specified"),
        (f"scancel {job}", "bob", 210, f"Kill job error on job id {job}: Access/permission denied"),
        (f"scancel -M other {job}", "alice", 1, "--clusters=other is not supported by rmbus"),
    ):
        done = slurm.run(line, user=user)
        assert (done.returncode, text in done.stderr) == (code, True), done.stderr
    assert status(slurm, job) == "waiting"


@pytest.mark.long
def test_a_signal_reaches_the_steps_the_script_or_both_and_a_step_is_cancelled_alone(slurm):
    (slurm.folder / "step.sh").write_text(f"trap 'echo step >> log' USR1; echo up >> log; {IDLE}")
    job = slurm.sbatch("", f"trap 'echo script >> log' USR1; srun bash step.sh & {IDLE}")
    eventually(lambda: slurm.lines("log") == ["up"])
    for flag, hearers in (("", {"step"}), ("--batch", {"script"}), ("--full", {"script", "step"})):
        slurm.output(f": > log; scancel {flag} --signal USR1 {job}")
        eventually(lambda wanted=hearers: set(slurm.lines("log")) == wanted)
    assert f"StepId={job}.0 " in slurm.output(f"scontrol show step {job}.0")
    slurm.output(f"scancel {job}.0")
    eventually(lambda: slurm.run(f"scontrol show step {job}.0").stdout == f"Job step {job}.0 not found\n")
    assert (slurm.output(f"scancel -s USR1 {job}"), status(slurm, job)) == ("", "running")
