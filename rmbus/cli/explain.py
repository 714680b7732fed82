"""`rmbus explain`."""

import math

import click

from rmbus.cli.calling import with_client
from rmbus.cli.estimates import full_estimate
from rmbus.cli.flags import in_terms_of_options
from rmbus.cli.options import amounts, duration, labels, size
from rmbus.cli.output import print_json, say
from rmbus.cli.tables import print_table
from rmbus.client.client import Client
from rmbus.config.units import show_amounts, show_duration
from rmbus.messages.fields import Amounts
from rmbus.messages.replies import ExplainReply, OrderKey, Rejection
from rmbus.messages.reports import WorkReport


@click.command()
@click.argument("work_id", metavar="[ID]", required=False)
@click.option("--owner", help="The orchestrator, if several use that id.")
@click.option(
    "--memory", "memory_mb", metavar="SIZE", callback=size, help="Ask about a new job with this memory for each task."
)
@click.option("--cpu", type=click.FloatRange(0), help="The same, with this many cores for each task.")
@click.option("--gpu", type=click.IntRange(0), help="The same, with this many GPUs for each task.")
@click.option(
    "--resources", metavar="memory=16GB,gpu=1", callback=amounts, help="Ask about new work with processes of this size."
)
@click.option("-n", "--processes", type=click.IntRange(1), help="How many tasks or processes it has. Default: 1.")
@click.option("--user", help="Whose the new work is. Default: yours.")
@click.option("--class", "class_name", help="The new work's class.")
@click.option("--gang", is_flag=True, help="The new work needs all its processes at once.")
@click.option(
    "--label", "labels", metavar="KEY=VALUE", multiple=True, callback=labels, help="A label that the new work needs."
)
@click.option("--time-limit", metavar="DURATION", callback=duration, help="The new work's time limit.")
@click.option(
    "--job",
    "as_job",
    is_flag=True,
    help="The new work is a submitted job, not an orchestrator's. A job's flags, such as --time-limit, imply this.",
)
@click.option("--grace", metavar="DURATION", callback=duration, help="The new job's grace. Default: 120s.")
@with_client
async def explain(
    client: Client,
    work_id: str | None,
    owner: str | None,
    resources: Amounts,
    processes: int | None,
    user: str | None,
    class_name: str | None,
    gang: bool,
    labels: dict[str, str],
    time_limit: float | None,
    as_job: bool,
    grace: float | None,
    as_json: bool,
    **job_size: float | None,
) -> None:
    """Say why work waits and when it should start. With a size in place of ID, say how new work would fare."""
    sizes = {name: amount for name, amount in job_size.items() if amount is not None}
    as_job, resources = as_job or bool(sizes) or time_limit is not None or grace is not None, resources | sizes
    if work_id and not (as_job or resources or processes or user or class_name or gang or labels):
        reply = await client.explain(work_id, owner)
    elif resources and not (work_id or owner):
        try:
            work = WorkReport(
                "new",
                user or await client.user(),
                resources,
                processes or 1,
                class_name,
                gang=gang,
                labels=labels,
                time_limit=time_limit,
            )
        except ValueError as error:
            raise in_terms_of_options(str(error)) from None
        reply = await client.explain(work, as_job=as_job, grace=120 if grace is None else grace)
    else:
        raise click.UsageError("Give either the ID of work, or the size of new work, such as --gpu 1.")
    if as_json:
        print_json(reply)
    else:
        _show(reply)


def _show(reply: ExplainReply) -> None:
    name = f"{reply.owner}/{reply.id} is {reply.status}" if reply.owner else "New work"
    say(f"{name}: user {reply.user}, class {reply.class_name}, {show_amounts(reply.resources)} a process.")
    say(reply.message)
    if reply.estimate:
        say(f"Start: {full_estimate(reply.estimate)}")
    if limit := reply.limit_to_start_now:
        longest = show_duration(math.floor(limit))
        say(f"With --time-limit {longest} or less it would start now, in room that is idle until it is needed.")
    if reply.position:
        say(f"Place in line: {reply.position}" + (f", behind {', '.join(reply.ahead)}" if reply.ahead else ""))
    if reply.key:
        say("")
        say("The least key goes first. Key = (usage + 0.001) x factor. Factor = duration / 1 day, from 0.05 to 1.")
        rows = [_key_row(each) for each in (*reply.keys_ahead, reply.key)]
        headings = ["Work", "User", "Usage", "Limit and grace", "Factor", "Key", "Factor is 0.05 from"]
        print_table(headings, rows, minor=headings[-1:])
    if reply.rejected:
        say("")
        print_table(["Nodes", "Rejected for", "Requested", "Most available"], map(_rejection_row, reply.rejected))
    if reply.holders:
        say("")
        rows = [
            [each.user, each.class_name, show_amounts(each.held), "yes" if each.preemptable else "no"]
            for each in reply.holders
        ]
        print_table(["Held by", "Class", "Amount", "Preemptable"], rows)


def _key_row(key: OrderKey) -> list[str]:
    length = "none" if key.duration is None else show_duration(key.duration, roughly=True)
    figures = f"{key.usage:.6f}", length, f"{key.factor:.4f}", f"{key.key:.4g}"
    return [key.work, key.user, *figures, f"{key.overdue.astimezone():%F %T}"]


def _rejection_row(rejection: Rejection) -> list[object]:
    figures = ("" if each is None else show_amounts(each) for each in (rejection.requested, rejection.available))
    return [rejection.nodes, rejection.cause, *figures]
