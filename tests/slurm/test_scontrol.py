import re

import pytest

from rmbus.slurm.start import run
from tests.support.processes import eventually

IDLE = "for i in $(seq 600); do sleep 0.1; done"


def shown(slurm, what, keys):
    fields = dict(re.findall(r"(\S+?)=(\S*)", slurm.output(f"scontrol show {what}")))
    return " ".join(fields[key] for key in keys.split())


@pytest.mark.parametrize(
    ("words", "code", "output", "error"),
    [
        ("show hostnames a[08-10],b", 0, "a08\na09\na10\nb\n", ""),
        ("show hostname", 0, "n1\nn2\n", ""),
        ("sho HOSTLIST a2,a1,a3,a4", 0, "a[2,1,3-4]\n", ""),
        ("show hostlistsorted a10,a9", 0, "a[9-10]\n", ""),
        ("show hostnames a[1-", 1, "", "Invalid hostlist"),
        ("show hostnames a b", 1, "", "too many arguments for keyword:show"),
        ("bogus", 1, "", "invalid keyword: bogus"),
        ("suspend 1", 1, "", "suspend is not supported by rmbus"),
    ],
)
def test_what_needs_no_cluster(words, code, output, error, capsys, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_NODELIST", "n[1-2]")
    assert run("scontrol", words.split()) == code
    printed = capsys.readouterr()
    assert (printed.out, error in printed.err) == (output, True)


def test_a_job_is_shown_as_it_was_updated(slurm):
    first, job = slurm.sbatch("-H"), slurm.sbatch("-H -t 90 -A lab -c2")
    changes = f"Name=new TimeLimit+=30 Comment=why MinMemoryCPU=2G Gres=gpu:1 Dependency=afterok:{first} Requeue=0"
    slurm.output(f"scontrol update JobId={job} {changes} && scontrol release {job}")
    keys = "JobName JobState Reason TimeLimit Account Comment Requeue TRES StdOut"
    size = "cpu=2,mem=4G,node=1,billing=2,gres/gpu=1"
    wanted = f"new PENDING Dependency 02:00:00 lab why 0 {size} {slurm.folder}/slurm-{job}.out"
    assert shown(slurm, f"job {job}", keys) == wanted


@pytest.mark.long
def test_a_task_that_requeues_itself_hears_that_it_worked_and_runs_again_alone(slurm):
    requeue = "scontrol requeue ${SLURM_ARRAY_JOB_ID}_1; echo requeue: $?"
    is_first_run_of_task_1 = '[ "$SLURM_ARRAY_TASK_ID$SLURM_RESTART_COUNT" = 1 ]'
    body = f"trap : TERM; echo ${{SLURM_RESTART_COUNT-0}}; if {is_first_run_of_task_1}; then {requeue}; sleep 1; fi"
    slurm.finish(job := slurm.sbatch("-a 0-1 --open-mode=append", body))
    own = [
        [line for line in slurm.lines(f"slurm-{job}_{task}.out") if line[0] in "01r" and "*" not in line]
        for task in (0, 1)
    ]
    assert own == [["0"], ["0", "requeue: 0", "1"]]


@pytest.mark.long
def test_a_failed_job_is_requeued_and_its_script_can_be_read(slurm):
    slurm.finish(job := slurm.sbatch("", "[ -e mended ]"))
    assert slurm.output(f"scontrol write batch_script {job} -") == "#!/bin/bash\n[ -e mended ]"
    slurm.output(f"touch mended; scontrol requeue {job}")
    slurm.finish(job)
    assert shown(slurm, f"job={job}", "JobState Restarts") == "COMPLETED 1"


@pytest.mark.long
def test_errors_have_slurms_words(slurm):
    job, array = slurm.sbatch("--no-requeue", IDLE), slurm.sbatch("-H -a 0-3")
    slurm.output(f"scontrol wait_job {job}")
    for words, last_line in (
        ("show job 9999999", "slurm_load_jobs error: Invalid job id specified"),
        ("hold 9999999", "Invalid job id specified for job 9999999"),
        ("update JobId= Name=x", "Invalid job id specified for job "),
        (f"requeue {job}", f"Requested operation is presently disabled for job {job}"),
        (f"requeue {array}", f"Job is pending execution for job {array}"),
        (f"release {array}_2", f"Requested operation is presently disabled for job {array}_2"),
        (f"update JobId={job} StartTime=now", f"Job is no longer pending execution for job {job}"),
        (f"update Partition=none JobId={array}", f"Invalid partition name specified for job {array}"),
        (f"update JobId={array} TimeLimit=soon", "scontrol: error: Invalid TimeLimit value"),
        (f"update JobId={array} Colour=red", "Request aborted"),
        ("update NodeName=n1 State=DRAIN Reason=x", "slurm_update error: Invalid user id"),
    ):
        done = slurm.run(f"scontrol {words}")
        assert (done.returncode, done.stderr.splitlines()[-1]) == (1, last_line)


@pytest.mark.long
def test_a_drained_node_keeps_its_job_and_one_that_is_down_loses_it(slurm):
    job = slurm.sbatch("-w n2 --gres gpu:1 --mem 1G", IDLE)
    slurm.output(f"scontrol wait_job {job}")
    try:
        slurm.output("scontrol update NodeName=n2 State=DRAIN Reason='bad fan'", user="ops")
        assert shown(slurm, "node n2", "State AllocTRES") == "MIXED+DRAIN cpu=1,mem=1G,gres/gpu=1"
        assert slurm.output("sinfo -hR -o '%E|%u|%N'") == "bad fan|ops|n2"
        slurm.output("scontrol update NodeName=n2 State=DOWN Reason=worse", user="ops")
        eventually(lambda: slurm.output("sinfo -h -n n2 -o %T") == "down")
        assert shown(slurm, f"job {job}", "JobState") == "PENDING"
    finally:
        slurm.output("scontrol update NodeName=ALL State=RESUME", user="ops")
    slurm.output(f"scontrol wait_job {job}")


@pytest.mark.long
def test_the_cluster_is_shown_from_inside_a_job(slurm):
    slurm.rmbus("reserve --name bench --cpu 1 --memory 1GB")
    commands = "ping\nshow config\nshow partition normal\nshow reservation bench\n"
    text = "\n".join(slurm.finish(slurm.sbatch("", f"sinfo -T; scontrol -o <<< '{commands}'")))
    for pattern in (
        r"^bench +ACTIVE ",
        r" is UP$",
        r"^MinJobAge += 300 sec$",
        r"Default=YES.* TotalCPUs=8 ",
        "Users=alice",
    ):
        assert re.search(pattern, text, re.MULTILINE), text
