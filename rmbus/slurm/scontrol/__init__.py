"""scontrol: show or change jobs, nodes and partitions.

Scripts mostly call it for `show hostnames`, which needs no cluster. So only the other commands load the client.
"""

import os
import shlex
import sys

from rmbus.slurm import notes
from rmbus.slurm.errors import Exit, Failure, complain, say, stop
from rmbus.slurm.scontrol.words import Command, keyword_in
from rmbus.slurm.syntax import hostlists
from rmbus.slurm.syntax.flags import Flag, Options, Parser, refused, require_this_cluster

_USAGE = """[OPTIONS] [COMMAND]

  show job|step|node|partition|reservation [NAME]
  show config
  show hostnames|hostlist|hostlistsorted [NODES]
  hold|release|requeue|requeuehold|top|wait_job JOBS
  update JobId=JOBS KEY=VALUE...
  update NodeName=NODES State=DRAIN|DOWN|RESUME [Reason=TEXT]
  write batch_script JOB [FILE]
  ping|reconfigure|takeover|version

Without a command, it reads one from each line of its input."""
PARSER = Parser(
    "scontrol",
    _USAGE,
    [
        Flag("-h --help", "Show this"),
        Flag("-o --oneliner", "Put each record on one line"),
        Flag("-d --details", "Add what a job has on each node, and a node's GPUs in use"),
        Flag("-Q --quiet", "Don't name the jobs that can't be changed"),
        Flag("-v --verbose", "Undo --quiet"),
        Flag("-M --clusters --cluster=NAME", f"all, or {notes.CLUSTER_NAME}"),
        Flag("-a --all --hide --local --federation --sibling --future", "Every job, class and node, as always"),
        *refused("a request is always its sender's", "-u --uid=USER"),
        *refused("use `rmbus show --json` or `rmbus nodes --json`", "--json[=PARSER]", "--yaml[=PARSER]"),
    ],
)
_HOST_LISTS = {"hostnames": "\n".join, "hostlist": hostlists.compress, "hostlistsorted": hostlists.compress_sorted}


def main(arguments: list[str]) -> int:
    options, words = PARSER.parse(arguments)
    require_this_cluster(options)
    return _run(options, words) if words else _converse(options)


def _run(options: Options, words: list[str]) -> int:
    command = Command(words[0], words[1:], options)
    if keyword_in(command.name, {"show": 3}) and command.words:
        entity, rest = command.entity()
        if kind := keyword_in(entity, {"hostnames": 5, "hostlist": 5, "hostlistsorted": 9}):
            return _show_host_list(kind, command._replace(words=rest).only_word())
    if own := keyword_in(command.name, {"version": 4, "help": 2}):
        PARSER.read_command_line([f"--{own}"])
    from rmbus.slurm.scontrol.commands import run

    return run(command)


def _show_host_list(kind: str, given: str | None) -> int:
    if given is None and kind != "hostnames":
        stop("too few arguments for keyword:show")
    text = given or os.environ.get("SLURM_JOB_NODELIST") or os.environ.get("SLURM_NODELIST")
    if not text:
        raise Failure("host list is empty", code=0)
    try:
        print(_HOST_LISTS[kind](hostlists.expand_or_read(text)))
    except ValueError as error:
        raise Failure(f"Invalid hostlist: {error}") from None
    return 0


def _converse(options: Options) -> int:
    code = 0
    while True:
        print("scontrol: ", end="", flush=True)
        line = sys.stdin.readline()
        if not sys.stdin.isatty() or not line:
            print(line.rstrip())
        try:
            words = shlex.split(line)
        except ValueError as error:
            say(error)
            code, words = 1, []
        if not line or (words and keyword_in(words[0], {"exit": 2, "quit": 4})):
            return code
        try:
            code = max(code, _run(options, words) if words else 0)
        except Exit as end:
            code = max(code, end.code)
        except Failure as failure:
            complain("scontrol", failure)
            code = max(code, failure.code)
