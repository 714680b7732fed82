"""What admins change with scontrol: the state of nodes, the configuration and the master."""

from collections.abc import Awaitable

from rmbus.client.client import Client, RequestFailed
from rmbus.config.ranges import abbreviate
from rmbus.messages.replies import Reply
from rmbus.slurm.errors import complain, say, stop
from rmbus.slurm.scontrol.words import Command, keyword_in, unsupported
from rmbus.slurm.syntax import hostlists

# Slurm's drain has no end, and its nodes that go down lose their jobs at once.
_DEADLINES = {"drain": "3650d", "fail": "3650d", "down": "0s"}
_STATES = {**dict.fromkeys(_DEADLINES, 3), "resume": 3, "idle": 3, "undrain": 3}
_CAUSES = {"not_authorized": "Invalid user id", "not_found": "Invalid node name specified"}


async def update_nodes(client: Client, command: Command) -> int:
    named, *words = command.required()
    given = dict(map(_pair, words))
    if not given:
        stop("No changes specified")
    if not (state := keyword_in(given.get("state", ""), _STATES)):
        raise unsupported(f"State={given.get('state', '')}", "a node can be set to DRAIN, DOWN or RESUME")
    if state in _DEADLINES and not given.get("reason"):
        stop("You must specify a reason when DOWNING or DRAINING a node. Request denied")
    nodes = await _nodes_in(client, named)
    if state in _DEADLINES:
        return await _obey(client.vary_off(nodes, given["reason"], _DEADLINES[state]), "slurm_update")
    return await _obey(client.vary_on(nodes), "slurm_update")


def _pair(word: str) -> tuple[str, str]:
    key, equals, value = word.partition("=")
    if not equals:
        stop(f"Invalid input: {word}", "Request aborted")
    if not (name := keyword_in(key, {"state": 1, "reason": 1})):
        raise unsupported(word, "only State and Reason can be changed here; the rest comes from the node's agent")
    return name, value.strip('"')


async def _nodes_in(client: Client, text: str) -> list[str]:
    try:
        names = [node.name for node in await client.nodes()] if text.upper() == "ALL" else hostlists.expand(text)
    except ValueError as error:
        complain("scontrol", error)
        names = []
    if not names:
        stop(f"slurm_update error: {_CAUSES['not_found']}")
    return abbreviate(names)


async def reconfigure(client: Client, command: Command) -> int:
    """From the master's own file."""
    _require_no_words(command)
    return await _obey(client.reconfigure(), "slurm_reconfigure")


async def take_over(client: Client, command: Command) -> int:
    _require_no_words(command)
    return await _obey(client.switch_head(), "slurm_takeover")


def _require_no_words(command: Command) -> None:
    if command.words:
        stop(f"too many arguments for keyword:{command.name}")


async def _obey(request: Awaitable[Reply], caller: str) -> int:
    try:
        reply = await request
    except RequestFailed as error:
        reply = error.reply
    if not reply.ok:
        complain("scontrol", reply.message)
        say(f"{caller} error: {_CAUSES.get(reply.error or '', 'Invalid argument')}")
    return int(not reply.ok)
