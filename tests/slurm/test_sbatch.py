"""sbatch, on a live cluster."""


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
