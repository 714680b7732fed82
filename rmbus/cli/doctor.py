"""`rmbus doctor`."""

import click

from rmbus.access.control import Control
from rmbus.cli.access import control_option
from rmbus.cli.calling import REFUSED, with_client
from rmbus.cli.output import print_json, say
from rmbus.client.client import Client
from rmbus.doctor.inspection import Inspection


@click.command()
@control_option
@click.option("--head-user", "heads", multiple=True, help="The broker user of a head that is not running now.")
@with_client
async def doctor(client: Client, control: Control | None, heads: tuple[str, ...], as_json: bool) -> None:
    """Check the broker, permissions, topology, heads, clocks and cgroups, and say how to mend what is wrong.

    The broker's settings, other accounts and the topology are checked only with --rabbitmqctl.
    It exits with 1 if it finds a problem, and with 0 if it only warns.
    """
    findings = await Inspection(client, control, heads).findings()
    is_well = all(each.level != "problem" for each in findings)
    if as_json:
        print_json({"ok": is_well, "findings": findings})
    else:
        for each in findings:
            say(f"{each.level:<8} {each.check:<12} {each.message}")
            if each.mend:
                say(f"{'':<21} {each.mend}")
    if not is_well:
        raise click.exceptions.Exit(REFUSED)
