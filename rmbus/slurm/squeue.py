"""squeue: the jobs that wait or run, and for five minutes those that have ended."""

import asyncio
import os
import time
from collections.abc import Callable, Mapping

from rmbus.client.client import Client
from rmbus.slurm import notes
from rmbus.slurm.calling import call
from rmbus.slurm.errors import Failure, complain, stop
from rmbus.slurm.syntax import hostlists
from rmbus.slurm.syntax.flag_values import count_of
from rmbus.slurm.syntax.flags import Flag, Options, Parser, refused, require_this_cluster
from rmbus.slurm.syntax.formats import Field, Layout, Row, by_letters, by_names, in_order
from rmbus.slurm.syntax.ids import JobId, job_number, split_ids
from rmbus.slurm.views import queue_fields
from rmbus.slurm.views.finding import find_apps, live_jobs, named_by, one_by_one, recent_jobs
from rmbus.slurm.views.jobs import Job
from rmbus.slurm.views.states import LIVE, SHORT, parse_states
from rmbus.slurm.views.steps import named_steps, running_steps
from rmbus.slurm.views.values import user_named

PARSER = Parser(
    "squeue",
    "[OPTIONS]",
    [
        Flag("-j --jobs[=IDS]", "Only these, such as 7,8_3"),
        Flag("-u --user --users=USERS", "Only the jobs of these users"),
        Flag("--me", "Only your own"),
        Flag("-t --states=STATES", "Such as PD,R, or all"),
        Flag("-n --name --names=NAMES", "Only the jobs with these names"),
        Flag("-p --partition --partitions=CLASSES", "Only the jobs in these classes"),
        Flag("-w --nodelist --nodes=NODES", "Only the jobs on any of these nodes"),
        Flag("-A --account --accounts=ACCOUNTS", "Only the jobs with these accounts"),
        Flag("-q --qos=NAMES", "Only the jobs with these QOS"),
        Flag("-R --reservation=NAME", "Only the jobs in this reservation"),
        Flag("-s --steps[=IDS]", "Running steps, in place of jobs"),
        Flag("--start", "The jobs that wait, by when they should start"),
        Flag("-r --array --array-unique", "A row for each waiting task of an array"),
        Flag("-l --long", "More columns"),
        Flag("-o --format=FORMAT", "Columns by letter, such as '%.10i %j %T'"),
        Flag("-O --Format=FIELDS", "Columns by name, such as jobid,name:30"),
        Flag("-S --sort=LETTERS", "Such as P,-i"),
        Flag("-h --noheader", "Leave out the header"),
        Flag("--noconvert", "Memory in MB"),
        Flag("-i --iterate=SECONDS", "Print it again and again"),
        Flag("-M --clusters --cluster=NAME", f"all, or {notes.CLUSTER_NAME}"),
        Flag("-v --verbose", "Print the time first"),
        Flag("-a --all --hide --local --federation --sibling", "Every class, as always"),
        Flag("-P --priority", "A row for each class that a job is in, which is always one"),
        *refused("it has no licenses", "-L --licenses=NAMES"),
        *refused("use `rmbus ps --json`", "--json[=PARSER]", "--yaml[=PARSER]"),
    ],
)
_VARIABLES = {f"SQUEUE_{name.upper()}": name for name in ("account", "array", "partition", "qos", "sort", "states")}
_VARIABLES |= {"SQUEUE_NAMES": "name", "SQUEUE_USERS": "user"}
# The first of these flags that is given chooses the format and the order.
_VIEWS = {
    "steps": ("%.15i %.8j %.9P %.8u %.9M %N", "P,i"),
    "start": ("%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R", "S"),
    "long": ("%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R", "P,t,-p"),
}
_DEFAULT_VIEW = ("%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R", "P,t,-p")


def main(arguments: list[str]) -> int:
    typed, words = PARSER.read_command_line(arguments)
    options = PARSER.settle([*PARSER.read_variables(_VARIABLES, os.environ), *typed])
    require_this_cluster(options)
    pause = count_of(options, "iterate")
    try:
        queue = Queue(options, words)
    except ValueError as error:
        raise Failure(error) from None

    async def show(client: Client) -> int:
        while True:
            lines = await queue.lines(client)
            print("".join(f"{line}\n" for line in _heading(options) + lines), end="\n" if pause else "", flush=True)
            if not pause:
                return 0
            await asyncio.sleep(pause)

    return call(show)


def _heading(options: Options) -> list[str]:
    if "noheader" in options:
        return []
    is_dated = not options.keys().isdisjoint(("long", "iterate", "verbose"))
    return [time.ctime()] * is_dated + [f"CLUSTER: {notes.CLUSTER_NAME}"] * ("clusters" in options)


class Queue:
    """Making one checks the flags, and raises ValueError."""

    def __init__(self, options: Options, words: list[str]) -> None:
        self._options = options
        self._ids = _ids_in(options, words)
        self._states = _states_in(options)
        self._nodes = hostlists.expand(options.get("nodelist", ""))
        if "steps" in options:
            self._step_lines = _printer(options, queue_fields.STEP_BY_LETTER, queue_fields.STEP_BY_NAME)
        else:
            memory = queue_fields.UNCONVERTED_MEMORY if "noconvert" in options else queue_fields.BY_LETTER["m"]
            fields = queue_fields.BY_LETTER | {"m": memory}, queue_fields.BY_NAME | {"minmemory": memory}
            self._job_lines = _printer(options, *fields)

    async def lines(self, client: Client) -> list[str]:
        jobs = await self._find(client)
        if "steps" in self._options:
            return self._step_lines(named_steps(self._ids, await running_steps(client, jobs)))
        return self._job_lines([row for job in jobs for row in one_by_one(job)] if "array" in self._options else jobs)

    async def _find(self, client: Client) -> list[Job]:
        options, with_ended = self._options, not self._states <= LIVE
        is_mine = options.last_of("me", "user") == "me"
        users = [await client.user()] if is_mine else list(map(user_named, options.listed("user")))
        if len(self._ids) == 1 and "steps" not in options:
            if not (apps := await find_apps(client, self._ids, ended=True)):
                stop("slurm_load_jobs error: Invalid job id specified")
        else:
            apps = await find_apps(
                client, self._ids, ended=with_ended, users=users, classes=options.listed("partition")
            )
        apps = [app for app in apps if not users or app.user in users]
        jobs = named_by(self._ids, await recent_jobs(client, apps) if with_ended else live_jobs(apps))
        jobs = [job for job in jobs if job.state in self._states]
        for test in await self._tests(client):
            jobs = list(filter(test, jobs))
        return jobs

    async def _tests(self, client: Client) -> list[Callable[[Job], bool]]:
        """These are not left to the master: Slurm ignores the case of names, and judges each task by its node."""
        options = self._options
        names, accounts, qos = ({each.lower() for each in options.listed(flag)} for flag in ("name", "account", "qos"))
        classes, nodes = options.listed("partition"), await _known_nodes(client, self._nodes)
        inside = await _reservations_named(client, options.get("reservation"))
        tests: list[tuple[object, Callable[[Job], bool]]] = [
            (names, lambda job: job.app.name.lower() in names),
            (accounts, lambda job: job.app.notes.get(notes.ACCOUNT, "").lower() in accounts),
            (qos, lambda job: job.app.notes.get(notes.QOS, "").lower() in qos),
            (classes, lambda job: job.app.class_name in classes),
            (nodes, lambda job: not nodes.isdisjoint(job.nodes)),
            (options.get("reservation"), lambda job: job.app.reservation in inside),
        ]
        return [test for given, test in tests if given]


def _ids_in(options: Options, words: list[str]) -> list[JobId]:
    """The value of --jobs or --steps may be left out, so after a space it is read as a word of its own."""
    flag = options.last_of("jobs", "steps")
    if unexpected := words[1:] if flag else words:
        raise Failure(f"Unrecognized option: {unexpected[0][:40]}")
    text = ",".join(filter(None, (options.get("jobs"), options.get("steps"), *words)))
    ids = []
    for each in split_ids(text) if text.strip(", ") else ():
        try:
            ids.append(JobId.parse(each))
        except ValueError:
            raise Failure(f"Invalid job id: {each[:40]}") from None
    return ids


def _states_in(options: Options) -> set[str] | frozenset[str]:
    try:
        return parse_states(options.get("states", "")) or ({"PENDING"} if "start" in options else LIVE)
    except ValueError as word:
        complain("squeue", f"Invalid job state specified: {word}")
        raise Failure(f"Valid job states include: {','.join(SHORT)}") from None


async def _known_nodes(client: Client, names: list[str]) -> set[str]:
    known = {node.name for node in await client.nodes(hostlists.compress_sorted(names))} if names else set()
    if unknown := [name for name in names if name not in known]:
        raise Failure(f"Invalid node name {unknown[0]}")
    return known


async def _reservations_named(client: Client, name: str | None) -> set[str]:
    apps = await find_apps(client, ended=True, kind="reservation") if name else []
    return {app.id for app in apps if name in (app.name, app.id, str(job_number(app.id)))}


def _printer(
    options: Options, letters: Mapping[str, Field[Row]], names: Mapping[str, Field[Row]]
) -> Callable[[list[Row]], list[str]]:
    usual_format, usual_order = next((view for flag, view in _VIEWS.items() if flag in options), _DEFAULT_VIEW)
    layout, order = _layout(options, usual_format, letters, names), options.get("sort") or usual_order
    in_order([], order, letters)
    for each in layout.unknown:
        complain("squeue", f"Invalid job{' step' * ('steps' in options)} format specification: {each}")
    return lambda rows: list(layout.lines(in_order(rows, order, letters), header="noheader" not in options))


def _layout(
    options: Options, usual: str, letters: Mapping[str, Field[Row]], names: Mapping[str, Field[Row]]
) -> Layout[Row]:
    if "format" in options and "Format" in options:
        raise Failure("-O (--Format) is incompatible with -o (--format)")
    if "format" in options and "long" in options:
        raise Failure("Options -o(--format) and -l(--long) are mutually exclusive. Please remove one and retry.")
    if "Format" in options:
        return by_names(options["Format"], names)
    if "format" in options or "long" in options:
        return by_letters(options.get("format", usual), letters)
    if (by_name := os.environ.get("SQUEUE_FORMAT2")) and not os.environ.get("SQUEUE_FORMAT"):
        return by_names(by_name, names)
    return by_letters(os.environ.get("SQUEUE_FORMAT") or usual, letters)
