"""New accounts, and the RabbitMQ definitions that make them."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from rmbus.access.passwords import HASHING, hash_password, new_password
from rmbus.access.rights import KEYS_NEEDED, PUBLIC_STREAMS, Rights, rights_of_node, rights_of_user
from rmbus.messages import names
from rmbus.messages.accounts import NODE_PREFIX, node_of

_LONGEST_NAME = 200  # Bytes. With its prefix it must fit in a queue's name and in a file's.
_ACTIONS = ("configure", "write", "read")
_OF_HISTORY = (names.HISTORY, f"{names.HISTORY}.0a")  # The stream, and a head's own queue.
_HISTORY_PATTERN = rf"^{re.escape(names.HISTORY)}(\..+)?$"
_USER = re.compile(r"\w[\w.@+-]*")
# In a binding, a `*` or a `#` between dots would match other nodes' orders.
_NODE = re.compile(r"\w[\w-]*(\.[\w-]+)*", re.ASCII)


@dataclass(frozen=True)
class Account:
    name: str
    rights: Rights
    password: str = field(default_factory=new_password, repr=False)


def user_account(name: str, roles: Collection[str]) -> Account:
    _check(name, _USER, "a user's name has letters, digits and . _ - @ +")
    if node_of(name) is not None:
        raise ValueError(f"names that start with {NODE_PREFIX} belong to nodes; use `rmbus access add-node`")
    return Account(name, rights_of_user(roles))


def node_account(node: str) -> Account:
    _check(node, _NODE, "a node's name has ASCII letters, digits, _ and -, in parts joined by single dots")
    return Account(NODE_PREFIX + node, rights_of_node(node))


def definitions_of(accounts: Sequence[Account], vhost: str) -> dict[str, list[dict[str, Any]]]:
    """Each account gets both topic permissions, so that none is left over from an earlier role."""
    users, permissions, topics = [], [], []
    for account in accounts:
        rights, whose = account.rights, {"user": account.name, "vhost": vhost}
        secret = {"password_hash": hash_password(account.password), "hashing_algorithm": HASHING}
        users.append({"name": account.name, "tags": ""} | secret)
        permissions.append(whose | {"configure": rights.configure, "write": rights.write, "read": rights.read})
        topics += [
            whose | {"exchange": names.INPUT_EXCHANGE, "write": rights.sends, "read": rights.sends},
            whose | {"exchange": names.ORDERS_EXCHANGE, "write": rights.hears, "read": rights.hears},
        ]
    return {"vhosts": [{"name": vhost}], "users": users, "permissions": permissions, "topic_permissions": topics}


def lacking_rights(definitions: dict[str, Any]) -> list[dict[str, Any]]:
    """The topic permissions that the first release gave, each with the keys added for the relay and tasks' calls."""
    widened = []
    for topic in definitions.get("topic_permissions", ()):
        if topic["exchange"] == names.INPUT_EXCHANGE and (keys := _keys_lacking(topic["write"], topic["user"])):
            widened.append(topic | {"write": "|".join([topic["write"], *(f"^{re.escape(key)}$" for key in keys)])})
    return widened


def lacking_history(definitions: dict[str, Any]) -> list[dict[str, Any]]:
    """The permissions of heads' accounts that name rmbus's queues one by one, each with the history's added."""
    widened = []
    for rights in definitions.get("permissions", ()):
        with suppress(re.error):  # `doctor` says that it can't be read.
            lacking = [action for action in _ACTIONS if not all(allows(rights[action], each) for each in _OF_HISTORY)]
            if lacking and all(allows(rights[action], names.JOURNAL) for action in ("configure", "read")):
                widened.append(rights | {action: f"{rights[action]}|{_HISTORY_PATTERN}" for action in lacking})
    return widened


def lacking_streams(definitions: dict[str, Any]) -> list[dict[str, Any]]:
    """The permissions of the first release's nodes, each with the streams added that its tasks may follow."""
    widened = []
    for rights in definitions.get("permissions", ()):
        with suppress(re.error):
            lacking = [f"^{re.escape(each)}$" for each in PUBLIC_STREAMS if not allows(rights["read"], each)]
            if lacking and node_of(rights["user"]) and allows(rights["read"], names.ORDERS_EXCHANGE):
                widened.append(rights | {"read": "|".join([rights["read"], *lacking])})
    return widened


def allows(pattern: str, name: str) -> bool:
    """RabbitMQ doesn't anchor a pattern, and takes an empty one to allow nothing."""
    return bool(pattern and re.search(pattern, name))


def _keys_lacking(pattern: str, user: str) -> list[str]:
    own = pattern.replace("{username}", user)
    try:
        needed = {key for queue, keys in KEYS_NEEDED.items() if allows(own, queue) for key in keys}
        return sorted(key for key in needed if not allows(own, key))
    except re.error:
        return []  # Someone has written it by hand, and `doctor` says that it can't be read.


def _check(name: str, shape: re.Pattern[str], rule: str) -> None:
    if not shape.fullmatch(name) or len(name.encode()) > _LONGEST_NAME:
        raise ValueError(f"{name[:80]!r} can't have an account: {rule}, in at most {_LONGEST_NAME} bytes")
