"""What scancel's flags ask for."""

import os
from collections.abc import Callable

from rmbus.messages.signals import SignalName, parse_signal
from rmbus.slurm import notes
from rmbus.slurm.errors import Failure, stop
from rmbus.slurm.syntax import hostlists
from rmbus.slurm.syntax.flags import Flag, Options, Parser, advisory, refused, require_this_cluster
from rmbus.slurm.syntax.ids import job_number
from rmbus.slurm.views.jobs import Job
from rmbus.slurm.views.states import parse_states

FILTERS = [
    Flag("-A --account=ACCOUNT", "Only the jobs of this account"),
    Flag("--me", "Only your own jobs"),
    Flag("-n --name --jobname=NAME", "Only the jobs of this name"),
    Flag("-w --nodelist=NODES", "Only the jobs that run on any of these nodes"),
    Flag("-p --partition=CLASS", "Only the jobs of this class"),
    Flag("-q --qos=QOS", "Only the jobs of this QOS"),
    Flag("-R --reservation=ID", "Only the jobs inside this reservation"),
    Flag("-t --state=STATE", "Only the jobs that are PENDING, or RUNNING"),
    Flag("-u --user=USER", "Only this user's jobs"),
    Flag("--wckey=KEY", "Only the jobs with this key"),
]
PARSER = Parser(
    "scancel",
    "[OPTIONS] [JOB[_TASK][.STEP]]...",
    [
        *FILTERS,
        Flag("-s --signal=SIGNAL", "Send this to the job's steps, and let the job go on"),
        Flag("-b --batch", "Signal the script alone"),
        Flag("-f --full", "Signal the script, its children and its steps"),
        Flag("-i --interactive", "Ask about each job"),
        Flag("-M --clusters --cluster=NAME", f"all, or {notes.CLUSTER_NAME}"),
        Flag("--ctld", "Go through the master, as it always does"),
        Flag("-Q --quiet", "Give no warnings"),
        Flag("-v --verbose", "Name each job, and report those that are unknown or have ended"),
        *advisory("rmbus has no burst buffers", "-H --hurry"),
        *refused("it reaches one cluster", "--sibling=NAME"),
    ],
)
_VARIABLES = {
    f"SCANCEL_{name.upper()}": name
    for name in (
        "account",
        "batch",
        "full",
        "interactive",
        "name",
        "partition",
        "qos",
        "state",
        "user",
        "verbose",
        "wckey",
    )
}
_SWITCHES = ("SCANCEL_BATCH", "SCANCEL_FULL", "SCANCEL_INTERACTIVE", "SCANCEL_VERBOSE")
_NOTE_OF_FLAG = {"account": notes.ACCOUNT, "qos": notes.QOS, "wckey": notes.WCKEY}


def read_options(arguments: list[str]) -> tuple[Options, list[str]]:
    """Unlike those of the other commands, its variables may say `true`."""
    typed, words = PARSER.read_command_line(arguments)
    environment = {
        name: "yes" if value.lower() in ("true", "t") and name in _SWITCHES else value
        for name, value in os.environ.items()
    }
    options = PARSER.settle([*PARSER.read_variables(_VARIABLES, environment), *typed])
    require_this_cluster(options)
    return options, words


def signal_in(options: Options) -> SignalName | None:
    try:
        return parse_signal(options["signal"]) if "signal" in options else None
    except ValueError:
        stop(f"Unknown job signal: {options['signal'][:40]}")


def filter_in(options: Options) -> Callable[[Job], bool]:
    """For the flags that the master can't apply. It tells an array's tasks apart."""
    try:
        states = parse_states(options.get("state", "all"))
    except ValueError as error:
        stop(f"Invalid job state specified: {error}", "Valid job states are PENDING, RUNNING, and SUSPENDED")
    try:
        nodes = set(hostlists.expand_or_read(options["nodelist"])) if "nodelist" in options else None
    except ValueError as error:
        raise Failure(f"Invalid --nodelist specification: {error}") from None
    noted = {note: options[flag] for flag, note in _NOTE_OF_FLAG.items() if flag in options}

    def is_wanted(job: Job) -> bool:
        inside = job.app.reservation
        return (
            job.state in states
            and (nodes is None or not nodes.isdisjoint(job.nodes))
            and noted.items() <= job.app.notes.items()
            and options.get("reservation") in (None, inside, inside and str(job_number(inside)))
        )

    return is_wanted
