"""sacct: jobs and their steps, live or ended."""

import os
from collections.abc import Iterator
from functools import lru_cache

from rmbus.client.client import Client
from rmbus.messages.indexes import Indexes
from rmbus.slurm import notes
from rmbus.slurm.calling import call
from rmbus.slurm.errors import Failure, complain, stop
from rmbus.slurm.syntax import tables
from rmbus.slurm.syntax.flags import Flag, Options, Parser, refused, require_this_cluster
from rmbus.slurm.syntax.ids import JobId, split_ids
from rmbus.slurm.views import accounting_fields
from rmbus.slurm.views.accounting import find_accounted, find_steps
from rmbus.slurm.views.accounting_fields import Entry
from rmbus.slurm.views.jobs import Job
from rmbus.slurm.views.sacct_choice import Period, tests_of
from rmbus.slurm.views.steps import Step, named_by_any, named_steps
from rmbus.slurm.views.values import UNITS, user_named

PARSER = Parser(
    "sacct",
    "[OPTIONS]",
    [
        Flag("-j --jobs=IDS", "These jobs or steps, of any user and age"),
        Flag("-u --user --users --uid=USERS", "The jobs of these users, and not your own"),
        Flag("-a --allusers", "Everybody's jobs"),
        Flag("-S --starttime=TIME", "Jobs that lived then or later. The default is midnight"),
        Flag("-E --endtime=TIME", "Jobs that lived then or earlier"),
        Flag("-T --truncate", "Cut their times to those two"),
        Flag("-s --state=STATES", "Jobs that were in one of these states at the time"),
        Flag("--name=NAMES", "Only the jobs with these names"),
        Flag("-r --partition=CLASSES", "Only the jobs in these classes"),
        Flag("-N --nodelist=NODES", "Only the jobs on any of these nodes"),
        Flag("-A --accounts=ACCOUNTS", "Only the jobs with these accounts"),
        Flag("-q --qos=NAMES", "Only the jobs with these QOS"),
        Flag("-W --wckeys=KEYS", "Only the jobs with these wckeys"),
        Flag("-C --constraints=LIST", "Only the jobs with one of these as their --constraint"),
        Flag("-i --nnodes=MIN[-MAX]", "Only the jobs with so many nodes"),
        Flag("-I --ncpus=MIN[-MAX]", "Only the jobs with so many CPUs"),
        Flag("-k --timelimit-min=TIME", "Only the jobs with this time limit"),
        Flag("-K --timelimit-max=TIME", "Or with one from that to this"),
        Flag("-X --allocations", "Leave out steps"),
        Flag("-D --duplicates", "A row for each run of a job that was requeued"),
        Flag("-o --format --fields=FIELDS", "Such as JobID,State%20,NodeList%-30"),
        Flag("-e --helpformat", "List the fields"),
        Flag("-b --brief", "Three columns"),
        Flag("-l --long", "Many columns"),
        *tables.FLAGS,
        Flag("--delimiter=TEXT", "In place of |"),
        Flag("--units=UNIT", f"Sizes in one of {UNITS}"),
        Flag("--noconvert", "Sizes in the unit that they are kept in"),
        Flag("-M --clusters=NAME", f"all, or {notes.CLUSTER_NAME}"),
        Flag("-L --allclusters --local --federation", "The one cluster, as always"),
        Flag("-h --help", "Show this"),
        *refused("use `scontrol write batch_script`", "-B --batch-script"),
        *refused("use `rmbus history --json`", "--json[=PARSER]", "--yaml[=PARSER]"),
        *refused("it keeps one history", "-c --completion", "-f --file=FILE"),
        *refused("it doesn't record that", "-g --gid --group=LIST", "-x --associations=LIST", "-F --flags=LIST"),
        *refused("it doesn't record that", "-R --reason=LIST", "--env-vars", "--whole-hetjob[=YES]", "--use-local-uid"),
    ],
)
_FORMAT_OF = {"brief": accounting_fields.BRIEF, "long": accounting_fields.LONG}


def main(arguments: list[str]) -> int:
    options, words = PARSER.parse(arguments)
    if words:
        complain("sacct", "Unknown arguments:")
        raise Failure(f" {words[0][:40]}")
    require_this_cluster(options)
    known = accounting_fields.columns(_unit_in(options), converts="noconvert" not in options)
    if "helpformat" in options:
        tables.print_names(known)
        return 0
    try:
        columns = tables.columns_named(_format_in(options), known)
    except ValueError as error:
        raise Failure(error) from None
    ids, period, tests = _ids_in(options), Period.of(options), tests_of(options)

    async def find(client: Client) -> list[Entry]:
        fields = {"names": _all_of(options, "name"), "classes": _all_of(options, "partition")}
        fields["users"] = await _users_in(options, client)
        since = period.start if period.start.timestamp() else None
        found = await find_accounted(client, ids, since, every_run="duplicates" in options, **fields)
        jobs = [job for job in found if period.has(job) and all(test(job) for test in tests)]
        steps = [] if "allocations" in options else await find_steps(client, jobs)
        return list(_entries(options, ids, period, jobs, steps))

    tables.print_table(columns, call(find), options)
    return 0


def _entries(options: Options, ids: list[JobId], period: Period, jobs: list[Job], steps: list[Step]) -> Iterator[Entry]:
    shown = period.cut if "truncate" in options else lambda job: job
    own_steps: dict[int, list[Step]] = {}
    for step in steps:
        own_steps.setdefault(id(step.job), []).append(step)
    numbers, of_jobs = {each.job for each in ids}, [each for each in ids if not each.step]
    for job in jobs:
        own, raw_id = own_steps.get(id(job), []), _raw_id(job, numbers)
        if "allocations" in options or len(of_jobs) == len(ids) or named_by_any(of_jobs, job):
            yield Entry(job, shown(job), raw_id, steps=tuple(step.run for step in own))
        for step in named_steps(ids, own):
            if period.overlaps(step.run.app.submitted, step.run.ended):
                yield Entry(job, shown(step.run), raw_id, step.label)


def _raw_id(job: Job, asked_for: set[int]) -> int:
    """In Slurm the last task of an array keeps the array's id, and Snakemake waits for that row. In rmbus none does."""
    is_last = job.task is not None and job.task == _last_task(job.app.indexes)
    return job.array_number if is_last and job.number not in asked_for else job.number


@lru_cache(maxsize=1)
def _last_task(indexes: str) -> int:
    return Indexes.parse(indexes).ranges[-1][-1]


def _format_in(options: Options) -> str:
    """Each of the flags adds its columns."""
    parts = [_FORMAT_OF.get(each.name, each.value) for each in options.given if each.name in ("format", *_FORMAT_OF)]
    return ",".join(parts) or os.environ.get("SACCT_FORMAT") or accounting_fields.USUAL


def _unit_in(options: Options) -> str | None:
    unit = options["units"][:1].upper() if "units" in options else None
    if unit is not None and unit not in list(UNITS):
        raise Failure(f"Invalid unit type '{options['units'][:1]}'. Possible options are '{UNITS}'")
    return unit


def _ids_in(options: Options) -> list[JobId]:
    ids = []
    for text in (each for value in options.every("jobs") for each in split_ids(value)):
        try:
            ids.append(JobId.parse(text))
        except ValueError:
            stop(f"sacct: fatal: Bad job/step specified: {text[:40]}")
    return ids


def _all_of(options: Options, flag: str) -> list[str]:
    return [item.strip() for value in options.every(flag) for item in value.split(",") if item.strip()]


async def _users_in(options: Options, client: Client) -> list[str]:
    if "allusers" in options:
        return []
    named = list(map(user_named, _all_of(options, "user")))
    return named if named or "jobs" in options else [await client.user()]
