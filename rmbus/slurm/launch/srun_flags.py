"""srun's flags, and the variables that stand for them."""

from collections.abc import Mapping

from rmbus.slurm.submission.job_flags import JOB_FLAGS, input_variables
from rmbus.slurm.syntax.flag_values import BAD_VALUE
from rmbus.slurm.syntax.flags import Flag, Option, Parser, advisory, refused

_FLAGS = (
    *JOB_FLAGS,
    Flag("--cpu-bind --cpu_bind=HOW", "Only `none` and `quiet`. Others get a warning"),
    Flag("-X --disable-status", "Pass the first Ctrl-C on to the tasks"),
    Flag("-e --error=FILE", "For the tasks' errors. Default: where their output goes"),
    Flag("--exact", "Hold only the CPUs that the tasks need, and leave the rest to other steps"),
    Flag("--exclusive[=user]", "Take whole nodes. In a job, as --exact"),
    Flag("--export=LIST", "ALL, NONE, or variables as NAME or NAME=VALUE"),
    Flag("--external-launcher", "As --overlap"),
    Flag("-h --help", "Show this"),
    Flag("-I --immediate[=SECONDS]", "Give up if there is no room by then"),
    Flag("-i --input=FROM", "A file, `none`, or the number of the one task that gets your input"),
    Flag("--jobid=ID", "Run as a step in this job. Default: $SLURM_JOB_ID"),
    Flag("-K --kill-on-bad-exit[=0|1]", "Stop the other tasks when one fails"),
    Flag("-l --label", "Start each line with the number of its task"),
    Flag("--mpi=TYPE", "Only `none`. Start MPI programs with mpirun"),
    Flag("--multi-prog", "COMMAND is a file that has a command for each range of tasks"),
    Flag("--open-mode=append|truncate", "What to do with output files that exist"),
    Flag("-o --output=FILE", "For the tasks' output. With %t, each has its own"),
    Flag("--overlap", "Share CPUs, memory and GPUs with other steps"),
    Flag("-E --preserve-env", "Keep the job's SLURM_NTASKS and SLURM_NNODES"),
    Flag("--propagate[=LIMITS]", "Which of your limits the tasks get. Default: ALL"),
    Flag("--pty", "Give the first task a terminal"),
    Flag("--quit-on-interrupt", "Stop the step at the first Ctrl-C"),
    Flag("-r --relative=N", "Leave out the job's first N nodes"),
    Flag("--test-only", "Say when the job would start, and run nothing"),
    Flag("-u --unbuffered", "Pass output on without waiting for the end of its line"),
    Flag("-W --wait=SECONDS", "Kill the other tasks so long after the first has ended"),
    Flag("--whole", "Hold all of the job's room on the step's nodes, which is the default"),
    *advisory("rmbus starts all tasks at once", "-T --threads=N", "--msg-timeout=SECONDS", "--slurmd-debug=LEVEL"),
    *refused("it copies no files to nodes", "--bcast[=PATH]", "--bcast-exclude=PATHS", "--compress[=TYPE]"),
    *refused("it copies no files to nodes", "--send-libs[=yes|no]"),
    *refused("run it in your own script", "--prolog=FILE", "--epilog=FILE", "--task-prolog=FILE", "--task-epilog=FILE"),
    *refused("all of a job's nodes are alike", "--het-group=N"),
    *refused("every task runs in a job", "-Z --no-allocate"),
    *refused("only `rmbus step --ports` gives tasks ports", "--resv-ports[=N]"),
)
PARSER = Parser("srun", "[FLAGS] COMMAND [ARGUMENTS]", _FLAGS, BAD_VALUE)

_VARIABLES = input_variables("SLURM_") | {
    "SLURM_JOBID": "jobid",
    "SLURM_JOB_ID": "jobid",
    "SLURM_NPROCS": "ntasks",
    "SLURM_NTASKS": "ntasks",
    "SLURM_NTASKS_PER_GPU": "ntasks-per-gpu",
    "SLURM_NTASKS_PER_NODE": "ntasks-per-node",
    "SLURM_CPU_BIND": "cpu-bind",
    "SLURM_DISABLE_STATUS": "disable-status",
    "SLURM_EXACT": "exact",
    "SLURM_EXPORT_ENV": "export",
    "SLURM_IMMEDIATE": "immediate",
    "SLURM_KILL_BAD_EXIT": "kill-on-bad-exit",
    "SLURM_LABELIO": "label",
    "SLURM_MPI_TYPE": "mpi",
    "SLURM_OPEN_MODE": "open-mode",
    "SLURM_OVERLAP": "overlap",
    "SLURM_STDERRMODE": "error",
    "SLURM_STDINMODE": "input",
    "SLURM_STDOUTMODE": "output",
    "SLURM_TASK_EPILOG": "task-epilog",
    "SLURM_TASK_PROLOG": "task-prolog",
    "SLURM_UNBUFFEREDIO": "unbuffered",
    "SLURM_WAIT": "wait",
    "SRUN_CPUS_PER_TASK": "cpus-per-task",
    "SRUN_EXPORT_ENV": "export",
}
# In a job, these only repeat what the job has asked for. A step has its part of that anyway.
_OF_THE_JOB = ("job-name", "gpus", "gpus-per-node", "ntasks-per-gpu", "cpus-per-gpu", "threads-per-core")


def with_variables(typed: list[Option], environment: Mapping[str, str]) -> list[Option]:
    inherited = PARSER.read_variables(_VARIABLES, environment)
    names = {each.name for each in typed}
    if "jobid" in names or any(each.name == "jobid" for each in inherited):
        has_own_gpus = names & {"gres", "gpus", "gpus-per-node"}
        dropped = (*_OF_THE_JOB, *(("gpus-per-task",) if has_own_gpus else ()))
        inherited = [each for each in inherited if each.name not in dropped]
    return [*inherited, *typed]
