"""The commands of scontrol that call the cluster."""

from collections.abc import Awaitable, Callable

from rmbus.client.client import Client
from rmbus.slurm.calling import call
from rmbus.slurm.errors import stop
from rmbus.slurm.scontrol import cluster, job_changes, job_updates, jobs, node_updates
from rmbus.slurm.scontrol.words import Command, keyword_in, unsupported

Handler = Callable[[Client, Command], Awaitable[int]]
Table = dict[str, tuple[int, Handler | str]]  # By keyword: its least length, and its handler or why it has none.

_NO_SUCH_THING = "it has nothing of the kind"
_IN_CONFIGURATION = "a partition is a class; change it with `rmbus reconfigure`"
_BOOKING = "use `rmbus reserve`, or `rmbus window` for maintenance"


def run(command: Command) -> int:
    handler = _handler_in(_COMMANDS, command.name, f"invalid keyword: {command.name}", command.name)
    return call(lambda client: handler(client, command))


def _handler_in(table: Table, word: str, complaint: str, title: str) -> Handler:
    if not (keyword := keyword_in(word, {name: least for name, (least, _) in table.items()})):
        stop(complaint)
    if isinstance(handler := table[keyword][1], str):
        raise unsupported(title, handler)
    return handler


def _by_entity(table: Table) -> Handler:
    async def handle(client: Client, command: Command) -> int:
        entity, rest = command.entity()
        complaint = f"invalid entity:{entity} for keyword:{command.name} "
        handler = _handler_in(table, entity, complaint, f"{command.name} {entity}")
        return await handler(client, command._replace(words=rest))

    return handle


async def _update(client: Client, command: Command) -> int:
    """The pair that says what to change may stand anywhere."""
    lengths = {name: least for name, (least, _) in _UPDATES.items() if name != "partitionname"}
    words = sorted(command.words, key=lambda word: not keyword_in(word.partition("=")[0], lengths))
    return await _by_entity(_UPDATES)(client, command._replace(words=words))


def _lacking(reason: str, names: str) -> Table:
    return dict.fromkeys(names.split(), (3, reason))


_SHOWN: Table = {
    "jobs": (1, jobs.show_jobs),
    "jobid": (1, jobs.show_jobs),
    "steps": (1, jobs.show_steps),
    "nodes": (1, cluster.show_nodes),
    "nodename": (1, cluster.show_nodes),
    "partitions": (2, cluster.show_partitions),
    "partitionname": (2, cluster.show_partitions),
    "reservations": (1, cluster.show_reservations),
    "reservationname": (1, cluster.show_reservations),
    "licenses": (1, cluster.show_licenses),
    "config": (1, cluster.show_config),
    **_lacking("use sshare, or `rmbus load`", "assoc_mgr"),
    **_lacking("use `rmbus status` or `rmbus nodes`", "aliases daemons slurmd topology"),
    **_lacking(_NO_SUCH_THING, "bbstat burstbuffer dwstat federation frontend"),
}
_UPDATES: Table = {
    "jobid": (3, job_updates.update_jobs),
    "nodename": (3, node_updates.update_nodes),
    **_lacking(_IN_CONFIGURATION, "partitionname"),
    **_lacking(_BOOKING, "reservationname"),
    **_lacking("a step keeps what it was started with", "stepid"),
}
_COMMANDS: Table = {
    "show": (3, _by_entity(_SHOWN)),
    "update": (1, _update),
    "hold": (4, job_changes.hold),
    "holdu": (5, job_changes.hold_for_owner),
    "uhold": (2, job_changes.hold_for_owner),
    "release": (3, job_changes.release),
    "requeue": (3, job_changes.requeue),
    "requeuehold": (8, job_changes.requeue_and_hold),
    "top": (3, job_changes.put_first),
    "wait_job": (2, jobs.wait_for_start),
    "write": (5, _by_entity({"batch_script": (5, jobs.write_script), "config": (3, "use `rmbus config show`")})),
    "ping": (3, cluster.ping),
    "reconfigure": (3, node_updates.reconfigure),
    "takeover": (8, node_updates.take_over),
    **_lacking(f"{_BOOKING}; `rmbus reconfigure` changes classes", "create delete"),
    **_lacking("use `scancel --full --signal` with STOP or CONT; the time limit runs on", "suspend resume"),
    **_lacking("use `squeue -t CG`", "completing"),
    **_lacking("it doesn't manage its own services or its nodes' power", "abort cancel_reboot reboot shutdown"),
    **_lacking(_NO_SUCH_THING, "errnumstr fsdampeningfactor listpids notify pidinfo schedloglevel setdebugflags token"),
}
