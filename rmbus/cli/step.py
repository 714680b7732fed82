"""`rmbus step`."""

import signal
from typing import Any

import click

from rmbus.cli.options import size
from rmbus.cli.ranks import node_options
from rmbus.cli.run import run
from rmbus.cli.submitting import TAKES_A_COMMAND
from rmbus.client.apps import callers_task

_AS_IN_RUN = {
    *("resources", "nodes", "blacklist", "name", "time_limit", "grace", "ports", "stdin", "pty"),
    *("extra", "variables", "folder", "input", "output", "error", "command", "label_lines", "urls", "timeout"),
}


@click.command(context_settings=TAKES_A_COMMAND)
@click.option("--job", metavar="ID", help="The job, task or reservation to run in. Default: the calling task.")
@click.option("-n", "--ranks", type=click.IntRange(1), help="How many ranks to start. Default: all of the job's.")
@node_options
@click.option("--overlap", is_flag=True, help="Start at once, instead of waiting for other steps to leave room.")
@click.option("--whole", is_flag=True, help="Take all of the job's room on its nodes, and let any rank use it.")
@click.option("--keep-going", is_flag=True, help="Let the other ranks run on when one fails.")
@click.option("--round-robin", is_flag=True, help="Number the ranks in turns over the nodes, not node by node.")
@click.option("--memory", "memory_mb", metavar="SIZE", callback=size, help="For each rank. Default: as in the job.")
@click.option("--cpu", type=click.FloatRange(0), help="Cores for each rank.")
@click.option("--gpu", type=click.IntRange(0), help="GPUs for each rank.")
def step(job: str | None, overlap: bool, whole: bool, keep_going: bool, round_robin: bool, **options: Any) -> None:
    """Run COMMAND on the ranks of a running job, show its output, and exit with its code."""
    try:
        host = {"job": job} if job else callers_task()
    except ValueError:
        raise click.UsageError("This is not inside a task, so name one with --job.") from None
    # A warning for all of the script's processes reaches the ranks by itself, and this one must outlive them.
    for number in (signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    assert run.callback
    choices = {"overlap": overlap, "whole": whole, "keep_going": keep_going, "round_robin": round_robin}
    run.callback(step=host | choices, **options)


step.params += [each for each in run.params if each.name in _AS_IN_RUN]
