"""From the flags that sbatch, srun and salloc share to a submission."""

import os
import re
import socket
import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from rmbus.client.client import Client, RequestFailed
from rmbus.messages.apps import AppsReply, QueryApps, Submit, SubmitReply
from rmbus.messages.signals import parse_signal
from rmbus.slurm import notes
from rmbus.slurm.errors import tell, warn
from rmbus.slurm.submission.checking import checked_submission
from rmbus.slurm.submission.dependencies import parse_dependencies
from rmbus.slurm.submission.placing import choose_nodes, shapes_to_try
from rmbus.slurm.submission.room import BAD_GRES, NO_SUCH_NODES, Room
from rmbus.slurm.submission.variables import MEMORY_VARIABLES, fixed_variables
from rmbus.slurm.syntax.features import Constraint
from rmbus.slurm.syntax.flag_values import Rejected, Unsupported, unsupported, value_of
from rmbus.slurm.syntax.flags import Options
from rmbus.slurm.syntax.spans import parse_time_limit
from rmbus.slurm.syntax.times import parse_moment

KILL_WAIT = 30  # Seconds from SIGTERM to SIGKILL.
BAD_DEPENDENCY = "Job dependency problem"

_SIGNAL = re.compile(r"(?:(?P<flags>[BR]{1,2}):)?(?P<signal>\w+)(?:@(?P<before>[0-9]{1,5}))?", re.IGNORECASE)
_NOTE_OF_FLAG = {
    "account": notes.ACCOUNT,
    "qos": notes.QOS,
    "comment": notes.COMMENT,
    "wckey": notes.WCKEY,
    "constraint": notes.FEATURES,
    "cpus-per-task": notes.CPUS_PER_TASK,
    "ntasks-per-node": notes.NTASKS_PER_NODE,
}
_CAUSE_OF_FIELD = {
    "class": "Invalid partition name specified",
    "time_limit": "Requested time limit is invalid (missing or exceeds some limit)",
    "resources": NO_SUCH_NODES,
    "dependencies": BAD_DEPENDENCY,
}


class Job:
    """A job as the shared flags describe it. Making one checks them, and raises Failure."""

    sent: Submit  # Once it is submitted.

    def __init__(self, command: str, options: Options) -> None:
        self.command, self.options = command, options
        self.room = Room.read(options)
        self.folder = os.path.normpath(Path(options.get("chdir", "")).absolute())
        self.warning = value_of(options, "signal", _warning)
        self.variables = fixed_variables(options, self.room)
        self._constraint = self._read_constraint()
        value_of(options, "distribution", partial(is_cyclic, matters=self.room.may_mix_ranks))
        if set(options.get("clusters", "all").split(",")).isdisjoint(("", "all", notes.CLUSTER_NAME)):
            raise unsupported(options, "clusters", f"it reaches one cluster, which is named {notes.CLUSTER_NAME}")
        self._fields = {
            "name": options.get("job-name") or None,
            "class": self._read_partition(),
            "time_limit": value_of(options, "time", parse_time_limit),
            "begin": value_of(options, "begin", _begin),
            "dependencies": self._read_dependencies(),
            "hold": "hold" in options,
            "priority": (value_of(options, "priority", int) or 0) - (value_of(options, "nice", _nice) or 0),
            "grace": KILL_WAIT,
            "host": socket.gethostname(),
        }
        for name in ("cpus-per-gpu", "mem-per-gpu"):
            if name in options and not (self.room.whole_nodes or "gpu" in self.room.size_on_node(1)):
                raise Rejected(BAD_GRES, f"--{name} needs GPUs, and none are asked for{options.place_of(name)}")
        least = self.room.node_counts.start
        if self.room.nodes and least < self.room.nodes[0] and "quiet" not in options:
            asked = f"can't run {self.room.task_count(least)} processes on {self.room.nodes[0]} nodes"
            tell(command, f"Warning: {asked}, setting nnodes to {least}")

    async def submit(self, client: Client, **own: Any) -> SubmitReply:
        """`own` are the command's own fields, which beat those from the flags. Raises Rejected or Failure.

        An `environment` gets the job's variables. A job that may have more nodes or fewer gets the fewest that hold it.
        """
        fields = self._fields | await choose_nodes(client, self.room, self._constraint) | own
        if self.options.get("reservation"):
            return await self._send(client, await self._in_reservation(client, fields), 1)
        counts = self._node_counts(is_array="indexes" in own)
        async for room, nodes in shapes_to_try(client, self.room, counts):
            try:
                return await self._send(client, room.fields(nodes) | fields, nodes or 1)
            except Rejected as refusal:
                if str(last := refusal) != NO_SUCH_NODES:
                    break
        raise last

    def _node_counts(self, *, is_array: bool) -> range:
        if not (counts := self.room.node_counts):
            raise Rejected(NO_SUCH_NODES, "its tasks don't fit on so few nodes, or it asks for too many")
        if is_array and counts.start > 1:
            raise unsupported(self.options, "array", "each task of an array runs on one node")
        return counts[:1] if is_array else counts

    async def _in_reservation(self, client: Client, fields: dict[str, Any]) -> dict[str, Any]:
        """Work in a reservation has the reservation's class and nodes."""
        name, room = self.options["reservation"], self.room
        if (room.task_count(1) or 1) > 1 or room.node_counts.start > 1 or room.whole_nodes:
            raise unsupported(self.options, "reservation", "a job in a reservation has one task, on part of a node")
        query = QueryApps(user=await client.user(), kind="reservation", statuses=["waiting", "running"])
        own = (await client.request(query, AppsReply)).apps
        found = [each for each in own if name in (each.name, each.id, each.id.rpartition("_")[2].lstrip("0"))]
        if not found:
            raise Rejected("Requested reservation is invalid", f"you have no reservation named {name}")
        return fields | {"reservation": found[0].id, "class": None, "resources": room.size_on_node(1)}

    async def _send(self, client: Client, fields: dict[str, Any], nodes: int) -> SubmitReply:
        tasks = self.room.task_count(nodes)
        fields["notes"] = self._notes(tasks) | fields.get("notes", {})
        if "environment" in fields:
            inherited = {name: value for name, value in fields["environment"].items() if name not in NEVER_INHERITED}
            counts = dict.fromkeys(("SLURM_NTASKS", "SLURM_NPROCS"), str(tasks)) if tasks else {}
            fields["environment"] = inherited | self.variables | counts
        self.sent = checked_submission(fields, self.options)
        try:
            reply = await client.request(self.sent, SubmitReply)
        except RequestFailed as error:
            if error.error == "not_authorized":
                raise Rejected("Access/permission denied", error) from None
            if cause := _CAUSE_OF_FIELD.get(error.reply.about or ""):
                raise Rejected(cause, error) from None
            raise Rejected(str(error)) from None
        for warning in reply.warnings:
            self._warn(warning)
        return reply

    def _notes(self, tasks: int | None) -> dict[str, str]:
        room, options = self.room, self.options
        recorded = {note: options[flag] for flag, note in _NOTE_OF_FLAG.items() if options.get(flag)}
        recorded[notes.SUBMITTED_BY] = self.command
        if tasks:
            recorded[notes.NTASKS] = str(tasks)
        if room.memory:
            recorded[notes.MEMORY] = f"{room.memory[1]}{room.memory[0][3:].replace('-per-', '/')}"
        if room.whole_nodes:
            recorded[notes.EXCLUSIVE] = "yes"
        if room.gres:
            asked = [*options.get("gres", "").split(","), f"gpu:{options.get('gpus-per-node', '')}"]
            recorded[notes.GRES] = ",".join(f"gres:{each}" for each in asked if each not in ("", "gpu:"))
        return recorded

    def _read_partition(self) -> str | None:
        first, *others = [each for each in self.options.get("partition", "").split(",") if each] or [""]
        if others:
            self._warn(f"--partition names several, and a job waits in one: {first}")
        return first or None

    def _read_constraint(self) -> Constraint | None:
        try:
            return Constraint(self.options["constraint"]) if self.options.get("constraint") else None
        except Unsupported as error:
            raise unsupported(self.options, "constraint", error) from None
        except ValueError as error:
            detail = f"--constraint: {error}{self.options.place_of('constraint')}"
            raise Rejected("Invalid feature specification", detail) from None

    def _read_dependencies(self) -> dict[str, Any] | None:
        cancels = value_of(self.options, "kill-on-invalid-dep", lambda text: ("no", "yes").index(text.lower()))
        try:
            asked = parse_dependencies(self.options.get("dependency", ""), keep_waiting=not cancels)
        except Unsupported as error:
            raise unsupported(self.options, "dependency", error) from None
        except ValueError as error:
            raise Rejected(BAD_DEPENDENCY, f"--dependency: {error}{self.options.place_of('dependency')}") from None
        return msgspec.to_builtins(asked) or None

    def _warn(self, message: str) -> None:
        if "quiet" not in self.options:
            warn(self.command, message)


# Slurm lets a job's variables leak into the jobs that it submits. These would then contradict the new job's own.
NEVER_INHERITED = {*MEMORY_VARIABLES.values(), "SLURM_RESTART_COUNT", "SLURM_GPUS_ON_NODE", "SLURM_JOB_GPUS"}


def _warning(text: str) -> dict[str, Any]:
    if not (found := _SIGNAL.fullmatch(text.strip())):
        raise ValueError(text)
    target = "command" if "B" in (found["flags"] or "").upper() else "steps"
    return {"signal": parse_signal(found["signal"]), "before": max(int(found["before"] or 60), 1), "target": target}


def _begin(text: str) -> datetime:
    return datetime.fromtimestamp(parse_moment(text, time.time()), UTC)


def _nice(text: str) -> int:
    return int(text or 100)


def is_cyclic(text: str, *, matters: bool) -> bool:
    """Of a --distribution. It `matters` if ranks could be numbered in more than one way.

    What follows the first colon is about sockets and cores.
    """
    over_nodes = re.split("[:,]", text.lower())[0]
    is_plane = over_nodes.startswith("plane")
    if over_nodes == "arbitrary" or (is_plane and matters):
        raise Unsupported("ranks are numbered as with `block` or `cyclic`")
    if not is_plane and over_nodes not in ("block", "cyclic", "*", "pack", "nopack"):
        raise ValueError(text)
    return over_nodes == "cyclic"
