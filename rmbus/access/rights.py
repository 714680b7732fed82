"""What each role may do at the broker, as RabbitMQ's patterns.

No pattern uses `{username}`: ordinary permissions don't expand it, and 3.10 takes a dot in the name for a wildcard.
"""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from rmbus.messages import names
from rmbus.messages.accounts import order_queue_prefix

# Each with its key of [access]. Reading the history's stream is the broker's business alone.
ROLES = {"admin": "admins", "orchestrator": "orchestrators", "agent": "agents", "head": "heads", "history": None}
DEFAULT_EXCHANGE = "amq.default"
PUBLIC_STREAMS = (names.STATE, names.SYSTEM)
KEYS_OF_AGENT = (names.AGENTS, names.FROM_NODES, names.APPS, names.FROM_USERS)
KEYS_NEEDED = {names.APPS: (names.FROM_USERS,), names.AGENTS: KEYS_OF_AGENT}  # By whoever may send to this queue.

_NOTHING = "^$"
_ANYTHING = ".*"
_ALL_OF_RMBUS = r"rmbus(\..+)?"


class Rights(NamedTuple):
    """`sends` are the routing keys of the input exchange, and `hears` those of the orders."""

    configure: str
    write: str
    read: str
    sends: str
    hears: str


def rights_of_user(roles: Collection[str]) -> Rights:
    """Everyone may submit, ask and follow. Replies come by direct reply-to, so that takes no queue of one's own."""
    if "head" in roles:
        own = _any_of([_ALL_OF_RMBUS])
        return Rights(own, _any_of([_ALL_OF_RMBUS], DEFAULT_EXCHANGE), own, _ANYTHING, _ANYTHING)
    queues, reads, sends = [], [*PUBLIC_STREAMS], [names.ADMIN, names.APPS, names.FROM_USERS]
    if "admin" in roles:
        reads.append(names.REJECTED)
    if "history" in roles:
        reads.append(names.HISTORY)
    if "orchestrator" in roles:
        sends.append(names.ORCHESTRATOR)
    if "agent" in roles:
        queues.append(re.escape(names.ORDERS_EXCHANGE) + r"\..+")
        reads.append(names.ORDERS_EXCHANGE)
        sends += [names.AGENTS, names.FROM_NODES]
    write, hears = _any_of(queues, names.INPUT_EXCHANGE), _ANYTHING if queues else _NOTHING
    return Rights(_any_of(queues), write, _any_of(queues, *reads), _any_of([], *sends), hears)


def rights_of_node(node: str) -> Rights:
    """It also passes on what its tasks ask, and follows the public streams for them."""
    queues = [re.escape(order_queue_prefix(node)) + "[0-9a-f]+"]
    write, read = _any_of(queues, names.INPUT_EXCHANGE), _any_of(queues, names.ORDERS_EXCHANGE, *PUBLIC_STREAMS)
    return Rights(_any_of(queues), write, read, _any_of([], *KEYS_OF_AGENT), _any_of([], node))


def _any_of(patterns: Iterable[str], *literals: str) -> str:
    choices = "|".join([*patterns, *map(re.escape, literals)])
    return f"^({choices})$" if choices else _NOTHING
