"""sbatch: submit a script."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from rmbus.client.client import Client
from rmbus.messages.indexes import Indexes
from rmbus.messages.reports import MAX_PROCESSES
from rmbus.slurm.calling import call
from rmbus.slurm.errors import Failure, complain, printable, tell, warn
from rmbus.slurm.submission.directives import Directives
from rmbus.slurm.submission.exports import exported, inherited_process, login_environment, variables_in
from rmbus.slurm.submission.job_flags import HETEROGENEOUS, JOB_FLAGS, input_variables, list_if_verbose
from rmbus.slurm.submission.outcomes import STOP_NOTICES, exit_code_at_end, forecast
from rmbus.slurm.submission.scripts import find_script, read_batch_script, wrapped
from rmbus.slurm.submission.submitting import Job
from rmbus.slurm.submission.variables import ARRAY_PATTERNS, array_variables, patterns_for
from rmbus.slurm.syntax.flag_values import BAD_VALUE, Rejected, open_mode
from rmbus.slurm.syntax.flags import Flag, Options, Parser, advisory, refused
from rmbus.slurm.syntax.ids import job_number
from rmbus.slurm.syntax.patterns import native_pattern

_FLAGS = (
    *JOB_FLAGS,
    Flag("-a --array=INDEXES", "Such as 0-99, 1,3,5 or 0-99:2, and %N to run N at once"),
    Flag("-e --error=FILE", "For the script's errors. Default: where its output goes"),
    Flag("--export=LIST", "ALL, NONE, or variables as NAME or NAME=VALUE"),
    Flag("--export-file=FILE", "Variables to set, each ended by a zero byte"),
    Flag("--get-user-env[=HOW]", "Start from the environment of a new login"),
    Flag("-h --help", "Show this"),
    Flag("--ignore-pbs", "Take #PBS and #BSUB lines for comments"),
    Flag("-i --input=FILE", "For the script's input"),
    Flag("--kill-on-invalid-dep=yes|no", "Cancel the job if its dependency can never be met"),
    Flag("--no-requeue", "Never run the job again"),
    Flag("--open-mode=append|truncate", "What to do with output files that exist"),
    Flag("-o --output=FILE", "For the script's output. Default: slurm-%j.out"),
    Flag("--parsable", "Print only the job's id"),
    Flag("--propagate[=LIMITS]", "Which of your limits the job gets. Default: ALL"),
    Flag("--requeue", "Let the job be run again, which is the default"),
    Flag("--test-only", "Say when the job would start, and submit nothing"),
    Flag("-W --wait", "Wait for the job's end, and exit with its code"),
    Flag("--wrap=COMMAND", "Run this with sh, in place of a script"),
    *advisory("a job starts once all of its nodes are ready", "--wait-all-nodes=0|1"),
    *refused("the script runs on the job's first node", "--batch=FEATURES"),
)
PARSER = Parser("sbatch", "[FLAGS] [SCRIPT [ARGUMENTS]]", _FLAGS, BAD_VALUE)
_VARIABLES = input_variables("SBATCH_") | {
    "SBATCH_ARRAY_INX": "array",
    "SBATCH_BATCH": "batch",
    "SBATCH_ERROR": "error",
    "SBATCH_EXPORT": "export",
    "SBATCH_GET_USER_ENV": "get-user-env",
    "SBATCH_IGNORE_PBS": "ignore-pbs",
    "SBATCH_INPUT": "input",
    "SBATCH_NO_REQUEUE": "no-requeue",
    "SBATCH_OPEN_MODE": "open-mode",
    "SBATCH_OUTPUT": "output",
    "SBATCH_REQUEUE": "requeue",
    "SBATCH_WAIT": "wait",
    "SBATCH_WAIT_ALL_NODES": "wait-all-nodes",
    "SLURM_CLUSTERS": "clusters",
}
_FAILED = "Batch job submission failed: "
_ARRAY = re.compile(r"\s*\[?(?P<indexes>[^%\[\]]*)\]?(?:%(?P<parallel>[0-9]{1,9}))?\]?\s*")


def main(arguments: list[str]) -> int:
    typed, words = PARSER.read_command_line(arguments, permute=False)
    if words[:1] == [":"]:
        raise Failure(HETEROGENEOUS, BAD_VALUE)
    command, script = _command_and_script(Options(typed), words)
    directives = Directives(PARSER, script)
    options = PARSER.settle([*directives.options, *PARSER.read_variables(_VARIABLES, os.environ), *typed])
    _mention(directives, options)
    try:
        job = Job("sbatch", options)
        fields = own_fields(job, command, script)
        return call(lambda client: _submit(client, job, fields), _FAILED)
    except Rejected as refusal:
        if refusal.detail:
            complain("sbatch", refusal.detail)
        if "test-only" in options:
            print(f"allocation failure: {printable(refusal)}", file=sys.stderr)
            return 1
        raise Failure(f"{_FAILED}{refusal}") from None


def _command_and_script(typed: Options, words: list[str]) -> tuple[list[str], str]:
    """A script's command is its name and its arguments."""
    if "wrap" not in typed:
        script = read_batch_script(words[0] if words else None, typed.get("chdir"))
        # Scripts find their own folder by the Command of `scontrol show job`.
        path = str(find_script(words[0], typed.get("chdir")).absolute()) if words else "sbatch"
        return [path, *words[1:]], script
    if words:
        raise Failure("Script arguments not permitted with --wrap option")
    return ["wrap"], wrapped(typed["wrap"])


def _mention(directives: Directives, options: Options) -> None:
    if directives.foreign and "ignore-pbs" not in options:
        advice = "write it as #SBATCH, or give --ignore-pbs"
        raise Failure(f"{directives.foreign} is not supported by rmbus: {advice}", BAD_VALUE)
    for warning in () if "quiet" in options else directives.warnings:
        warn("sbatch", warning)
    list_if_verbose("sbatch", options)


def own_fields(job: Job, command: list[str], script: str) -> dict[str, Any]:
    options = job.options
    indexes, parallel = _array(options)

    def file(pattern: str | None) -> str | None:
        if pattern and pattern.lower() == "none":
            return os.devnull
        return native_pattern(pattern, is_array=indexes is not None) if pattern else None

    fields = inherited_process(options) | {
        "name": options.get("job-name") or Path(command[0]).name,
        "command": command,
        "script": script,
        "folder": job.folder,
        "environment": _environment(options) | (array_variables(indexes) if indexes else {}),
        "variables": patterns_for(job.room) | (ARRAY_PATTERNS if indexes else {}),
        "input": file(options.get("input")),
        "output": file(options.get("output") or ("slurm-%A_%a.out" if indexes else "slurm-%j.out")),
        "error": file(options.get("error")),
        "output_mode": open_mode(options),
        "requeue": options.last_of("requeue", "no-requeue") != "no-requeue",
        "warning": job.warning,
        "stop_notices": STOP_NOTICES,
        "dry_run": "test-only" in options,
    }
    return fields | ({"indexes": str(indexes), "parallel": parallel, "numbered": True} if indexes else {})


def _array(options: Options) -> tuple[Indexes | None, int | None]:
    """Its tasks, and how many may run at once."""
    if not options.get("array"):
        return None, None
    try:
        if not (found := _ARRAY.fullmatch(options["array"])):
            raise ValueError("`--array` is not a list such as 0-99, 1,3,5 or 0-99:2%10")
        if len(indexes := Indexes.parse(found["indexes"], "--array")) > MAX_PROCESSES:
            raise ValueError(f"`--array` has {len(indexes)} tasks, and the most is {MAX_PROCESSES}")
    except ValueError as error:
        raise Rejected("Invalid job array specification", f"{error}{options.place_of('array')}") from None
    return indexes, min(int(found["parallel"] or 0), MAX_PROCESSES) or None


def _environment(options: Options) -> dict[str, str]:
    """Steps learn from SLURM_EXPORT_ENV and SLURM_OPEN_MODE what their job chose."""
    choice, from_file = options.get("export"), options.get("export-file")
    environment = exported(choice or ("NIL" if from_file else "ALL"), at_login=True)
    if "get-user-env" in options:
        environment = login_environment() | environment
    if from_file:
        path = Path(f"/dev/fd/{from_file}" if from_file.isdecimal() else from_file)
        try:
            environment |= variables_in(path.read_bytes())
        except OSError as error:
            raise Failure(f"--export-file: {from_file}: {error.strerror}{options.place_of('export-file')}") from None
    if choice and choice.upper() != "ALL":
        environment["SLURM_EXPORT_ENV"] = choice
    if mode := options.get("open-mode"):
        environment["SLURM_OPEN_MODE"] = mode[0].lower()
    return environment | {"ENVIRONMENT": "BATCH"}


async def _submit(client: Client, job: Job, fields: dict[str, Any]) -> int:
    reply = await job.submit(client, **fields)
    if job.sent.dry_run:
        tell("sbatch", f"Job {job_number(reply.id)} {await forecast(client, job.sent)}")
        return 0
    if "parsable" in job.options:
        print(job_number(reply.id), flush=True)
    elif "quiet" not in job.options:
        print(f"Submitted batch job {job_number(reply.id)}", flush=True)
    return await exit_code_at_end(client, reply.id) if "wait" in job.options else 0
