"""`rmbus agent`."""

import ctypes
import os
import re
import shlex
import socket
import sys
from pathlib import Path

import click
import msgspec
import structlog

from rmbus.agent import gpus, machine
from rmbus.agent.service import Agent, AgentSettings
from rmbus.agent.supervisor.channel import Terms
from rmbus.bus.link import Brokers
from rmbus.cli.calling import Failure, account_option, run_until_stopped
from rmbus.cli.logs import configure_logs
from rmbus.cli.options import capacity_option, folder, labels, size
from rmbus.client.discovery import default_state_dir
from rmbus.messages.accounts import HEAD_ACCOUNT, node_of
from rmbus.messages.fields import Amounts
from rmbus.messages.replies import Refused
from rmbus.messages.reports import USUAL_PORTS, NodeMetrics

_PR_SET_DUMPABLE = 4


def _port_range(_context: click.Context, _option: click.Parameter, text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*([0-9]{1,5})\s*-\s*([0-9]{1,5})\s*", text)
    if not (found and 1024 <= int(found[1]) <= int(found[2]) <= 65_535):
        raise click.BadParameter(f"{text!r} is not a range of ports from 1024 to 65535, such as 20000-24999")
    return int(found[1]), int(found[2])


@click.command()
@account_option
@click.option("--name", help="The node's name. Default: the one in a node's account, or else the host's.")
@click.option("--state-dir", type=folder, help="Where tasks' output is kept. Default: under ~/.local/state/rmbus.")
@capacity_option
@click.option(
    "--keep-memory", metavar="SIZE", callback=size, help="Measured memory to keep for the system. Default: 5%."
)
@click.option(
    "--label",
    "node_labels",
    metavar="KEY=VALUE",
    multiple=True,
    callback=labels,
    help="A label that work can ask for. Repeat it for more.",
)
@click.option("--rack", help="The rack that the node is in.")
@click.option(
    "--address", metavar="HOST", help="The name or address by which others reach it. Default: the host's name."
)
@click.option(
    "--ports",
    metavar="FIRST-LAST",
    default="{}-{}".format(*USUAL_PORTS),
    show_default=True,
    callback=_port_range,
    help="The TCP ports that tasks may be given.",
)
@click.option("--single-user", is_flag=True, help="Run only your broker user's tasks, as the agent's own account.")
@click.option("--min-uid", type=click.IntRange(1), default=1000, show_default=True, help="Run no task as a lower uid.")
@click.option(
    "--head-user",
    "heads",
    multiple=True,
    help=f"A broker user whose orders count. Default: {HEAD_ACCOUNT} for a node's account, or else the agent's own.",
)
@click.option(
    "--health-check",
    metavar="COMMAND",
    default="",
    help="Run this at each heartbeat, with no shell. The node is unhealthy while it fails.",
)
@click.option("--external-supervisor", is_flag=True, help="Leave starting the tasks' supervisor to systemd.")
def agent(
    urls: list[str],
    name: str | None,
    state_dir: Path | None,
    capacity: Amounts,
    keep_memory: int | None,
    node_labels: dict[str, str],
    rack: str | None,
    address: str | None,
    ports: tuple[int, int],
    single_user: bool,
    min_uid: int,
    heads: tuple[str, ...],
    health_check: str,
    external_supervisor: bool,
) -> None:
    """Report this machine, and run tasks on it: as root each as its submitter, or else with --single-user."""
    _hide_credentials(urls)
    configure_logs()
    if keep_memory is not None and "memory_mb" in capacity:
        raise click.UsageError("--keep-memory applies to measured memory, and --capacity has set the memory.")
    brokers, terms = Brokers(urls), None
    own_node = node_of(brokers.user)
    name = (own_node or socket.gethostname()) if name is None else name.strip()
    if own_node is not None:
        if name != own_node:
            raise click.UsageError(f"The account {brokers.user} may only report the node {own_node}; leave out --name.")
        if single_user:
            raise click.UsageError("--single-user runs the account's own work, and a node's account can't submit any.")
        heads = heads or (HEAD_ACCOUNT,)
    fields = {
        "node": name,
        "capacity": machine.capacity(keep_memory) | capacity,
        "labels": node_labels,
        "rack": rack,
        "address": socket.gethostname() if address is None else address.strip().strip("[]"),
        "ports": ports,
    }
    try:
        node, check = msgspec.convert(fields, NodeMetrics), shlex.split(health_check)
        gpu_names = gpus.names(int(node.capacity.get("gpu", 0)))
    except (msgspec.ValidationError, ValueError) as error:
        raise click.UsageError(str(error)) from None
    if single_user or os.geteuid() == 0:
        terms = Terms(brokers.user if single_user else None, min_uid, bound=False, gpus=gpu_names)
        if machine.logout_removes_shared_memory():
            structlog.get_logger().warning(
                "a user's logout will delete their tasks' shared memory; set RemoveIPC=no in logind.conf"
            )
    elif external_supervisor:
        raise click.UsageError("--external-supervisor is for running tasks, which needs root or --single-user.")
    else:
        structlog.get_logger().warning(
            "this node will only serve orchestrators: running tasks needs root or --single-user"
        )
    state_dir = (state_dir or default_state_dir("agents", brokers, node.node)).absolute()
    settings = AgentSettings(node, brokers, state_dir, terms, heads or [brokers.user], check, not external_supervisor)
    try:
        run_until_stopped(Agent(settings).run())
    except (Refused, OSError) as error:
        raise Failure(error) from None


def _hide_credentials(urls: list[str]) -> None:
    """Any task could read the agent's command line, and one of the same account its environment too."""
    arguments = sys.orig_argv
    dropped = {index for index, each in enumerate(arguments) if each.startswith("--broker=")}
    dropped |= {index + step for index, each in enumerate(arguments) if each == "--broker" for step in (0, 1)}
    if dropped:
        os.environ["RMBUS_BROKER"] = " ".join(urls)
        os.execv(
            sys.executable,
            [sys.executable, *(each for index, each in enumerate(arguments) if index and index not in dropped)],
        )
    os.environ.pop("RMBUS_BROKER", None)
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0)
