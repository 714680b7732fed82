import pytest

from rmbus.slurm.start import run
from tests.support.processes import eventually

IDLE = "exec sleep 600"


@pytest.fixture
def ask(slurm, monkeypatch, capsys):
    """Runs a command in this process, which is quick. Gives its lines, and checks its exit code."""
    for name, value in slurm.variables().items():
        monkeypatch.setenv(name, value)

    def lines(line, *more, code=0):
        command, *arguments = line.split()
        assert run(command, [*arguments, *more]) == code
        printed = capsys.readouterr()
        return (printed.err if code else printed.out).splitlines()

    return lines


def test_the_queue_has_slurms_jobs_and_rmbuss_own(slurm, ask):
    native = slurm.rmbus("submit --hold --name Native -n 3 -- true").split()[-1].rpartition("_")[2].lstrip("0")
    array = slurm.sbatch("-J sweep -A lab -w n2 --array=0-6:2%1", f"[ $SLURM_ARRAY_TASK_ID = 0 ] || {IDLE}")
    eventually(lambda: ask(f"squeue -h -j {array}_2 -o %T") == ["RUNNING"])
    header, *rows = ask("squeue")
    assert header == "             JOBID PARTITION     NAME     USER ST       TIME  NODES NODELIST(REASON)"
    assert [(each[0], each[4], each[7]) for each in map(str.split, rows)] == [
        (f"{array}_[4,6%1]", "PD", "(JobArrayTaskLimit)"),
        (f"{native}_[0-2]", "PD", "(JobHeldUser)"),
        (f"{array}_2", "R", "n2"),
    ]
    assert ask(f"squeue -h -r -t all -S i --job {array} -o %K%t") == ["0CD", "2R", "4PD", "6PD"]
    assert ask("squeue -h --me -n native -o %j") == ["Native"]
    assert ask("squeue -h -A lab -w n2 -O arraytaskid:") == ["2"]
    assert ask("squeue -h -u bob") == ask("squeue -h -j 9999998,9999999") == []
    assert ask("squeue -h -s -o %i") == [f"{array}_2.batch"]
    assert ask("squeue -j 9999999", code=1) == ["slurm_load_jobs error: Invalid job id specified"]
    assert "list of users can have at most" in ask("squeue -u", "a\tb", code=1)[0]
    assert ask("squeue -w n9", code=1) == ["squeue: error: Invalid node name n9"]

    slurm.rmbus(f"cancel {array}")
    slurm.finish(array)
    ended = [f"{array}_0|COMPLETED", f"{array}_2|CANCELLED", f"{array}_[4,6]|CANCELLED"]
    assert ask(f"sacct -nXP -o JobID,State -j {array}") == ended
    assert ask(f"sacct -nXP -o JobID -j {int(array) + 2}") == [f"{array}_2"]


def test_sacct_has_a_row_for_the_script_and_for_each_step(slurm, ask):
    job = slurm.sbatch(
        "-J fit -c2 --mem=1536 -t 90 -w n1", "srun sh -c 'exit 2'; sacct -nXP -j $SLURM_JOB_ID -o state; kill -9 $$"
    )
    assert slurm.finish(job)[-1] == "RUNNING"
    assert ask(
        f"sacct -nP -j {job} -o JobID,JobName,AllocCPUS,State,ExitCode,DerivedExitCode,ReqMem,Timelimit,NodeList"
    ) == [
        f"{job}|fit|2|FAILED|0:9|2:0|1.50G|01:30:00|n1",
        f"{job}.batch|batch|2|CANCELLED|0:9||||n1",
        f"{job}.0|sh|2|FAILED|2:0||||n1",
    ]
    assert ask(f"sacct -nP -j {job}.0 -o JobID") == [f"{job}.0"]
    assert ask("sacct -nXP --name fit -s f -S now-1hour -E now --clusters all -o JobIdRaw") == [job]
    assert ask("sacct -n --name fit -u bob") == ask("sacct -n --name fit -S now-2days -E now-1day") == []
    assert ask(f"squeue -h -j {job}") == []
    assert slurm.output(f"sacct -nXP -j {job} -o User,WorkDir", user="bob") == "alice|"


def test_the_last_task_of_an_array_stands_for_it_as_snakemake_expects(slurm, ask):
    slurm.finish(job := slurm.sbatch("--array=1-2"))
    first, last = int(job) + 1, int(job) + 2
    assert ask(f"sacct -nXP -j {job} -o JobIdRaw,State") == [f"{first}|COMPLETED", f"{job}|COMPLETED"]
    assert ask(f"sacct -nXP -j {last} -o JobIdRaw") == [str(last)]


@pytest.mark.long
def test_a_requeued_job_is_shown_by_its_last_run(slurm, ask):
    job = slurm.sbatch("", f'[ -n "$SLURM_RESTART_COUNT" ] || {{ scontrol requeue $SLURM_JOB_ID; {IDLE}; }}')
    slurm.finish(job)
    assert ask(f"sacct -nXP -j {job} -o State") == ["COMPLETED"]
    assert ask(f"sacct -nDP -j {job} -o State") == ["REQUEUED", "CANCELLED", "COMPLETED", "COMPLETED"]


@pytest.mark.parametrize(
    ("line", "last_error"),
    [
        ("squeue -j abc", "squeue: error: Invalid job id: abc"),
        ("squeue 7", "squeue: error: Unrecognized option: 7"),
        ("squeue -o %i -O jobid", "squeue: error: -O (--Format) is incompatible with -o (--format)"),
        ("squeue --json", "squeue: error: --json is not supported by rmbus: use `rmbus ps --json`"),
        ("sacct -j abc", "sacct: fatal: Bad job/step specified: abc"),
        ("sacct -s foo", "sacct: fatal: unrecognized job state value 'foo'"),
        ("sacct -S 2027-13-45", "Invalid time specification (pos=0): 2027-13-45"),
        ("sacct -nu alice -o Account%256 | tail -1", 'Try "sacct --help" for more information'),
        ("sacctmgr add user bob", "sacctmgr: error: 'add' is not supported by rmbus: it has `list` and `show`"),
        ("sacctmgr show user format=foo", "Unknown field 'foo'"),
    ],
)
def test_errors(capsys, line, last_error):
    command, *arguments = line.split()
    code, printed = run(command, arguments), capsys.readouterr()
    assert (code, printed.out, printed.err.splitlines()[-1]) == (1, "", last_error)


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("sacctmgr -n -s list user alice format=account%256", ""),
        ("sshare -U --format Account%256 --noheader", ""),
        ("sacctmgr -nP show cluster format=Cluster", "rmbus\n"),
        ("sacctmgr -QP show assoc where user=alice format=account,defaultqos,fairshare", "Account|Def QOS|Share\n"),
    ],
)
def test_no_account_is_listed_so_tools_allow_any(capsys, line, output):
    command, *arguments = line.split()
    assert (run(command, arguments), *capsys.readouterr()) == (0, output, "")


@pytest.mark.long
@pytest.mark.parametrize(("flags", "cpus", "asked"), [("-N1", 4, 1), ("-N2", 8, 2), ("--array=0", 4, 1)])
def test_an_exclusive_job_shows_what_it_holds(slurm, flags, cpus, asked):
    job = slurm.sbatch(f"--wait --exclusive -o out {flags}", "squeue -h -j $SLURM_JOB_ID -o %C; srun true")
    assert slurm.lines("out") == [str(cpus)]
    assert slurm.output(f"squeue -h -t all -j {job} -o %C") == str(cpus)
    whole, script, step = slurm.output(f"sacct -nP -j {job} -o AllocCPUS,ReqCPUS,ReqMem,AllocTRES").splitlines()
    held = f"billing={cpus},cpu={cpus},gres/gpu={cpus // 2},mem={cpus * 2000}M,node={asked}"
    assert (whole, script[0], step[0]) == (f"{cpus}|{asked}|{asked}G|{held}", "4", str(cpus))


@pytest.mark.long
@pytest.mark.parametrize(("command", "shown"), [("srun", "sh"), ("salloc", "(null)")])
def test_the_job_of_an_srun_or_an_salloc_shows_its_folder_only_to_its_owner(slurm, command, shown):
    job, *row = slurm.output(f"""{command} sh -c 'squeue -h -j $SLURM_JOB_ID -o "%i %Z %o"'""").split()
    assert row == [str(slurm.folder), shown]
    assert slurm.output(f"sacct -nPX -j {job} -o WorkDir") == str(slurm.folder)
    assert slurm.output(f"sacct -anPX -j {job} -o JobID,WorkDir", user="bob") == f"{job}|"


@pytest.mark.long
def test_a_job_that_is_cancelled_for_its_dependency_says_so_among_fields_that_are_unset(slurm):
    first = slurm.sbatch("--hold")
    job = slurm.sbatch(f"-d afterok:{first} --kill-on-invalid-dep=yes")
    slurm.output(f"scancel {first}")
    slurm.finish(job)
    shown = slurm.output(f"squeue -t all -j {job} -O 'State:|,Reason:|,MCSLabel:|,NTPerCore:|,Origin:'")
    assert shown.split() == [
        "STATE|REASON|MCSLABEL|NTASKS_PER_CORE|ORIGIN",
        "CANCELLED|DependencyNeverSatisfied|(null)|N/A|NA",
    ]
