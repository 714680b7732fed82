"""Accounts that may do more than their roles need, or less."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from rmbus.access.accounts import allows, lacking_history, lacking_rights
from rmbus.access.rights import DEFAULT_EXCHANGE
from rmbus.bus.errors import BrokerRefusal
from rmbus.bus.frames import may_send
from rmbus.bus.link import Link, Properties
from rmbus.bus.topology import EXCHANGES, QUEUES
from rmbus.config.ranges import some_of
from rmbus.doctor.findings import Finding, Level
from rmbus.messages import names
from rmbus.messages.accounts import node_of

_NARROW = "Remake each with `rmbus access add-user NAME --replace` or `add-node`, or name a head's with --head-user."
_NO_RELAY = "may not use the relay, so output goes through the master"
_UPGRADE = "Run `rmbus access upgrade` as root on the broker's machine. It keeps passwords."
_HEADS_ONLY = {
    "write": (DEFAULT_EXCHANGE, names.EVENTS_EXCHANGE, names.ORDERS_EXCHANGE, *QUEUES),
    "read": (names.JOURNAL, names.INPUT_EXCHANGE, *names.INPUT_QUEUES),
    "configure": (*EXCHANGES, *QUEUES),
}
_KEY_OF_NOTHING = "rmbus doctor"  # No node has a space in its name.


class _Fault(NamedTuple):
    level: Level
    what: str
    mend: str = _NARROW


async def check_own_account(link: Link, heads: Collection[str]) -> Finding:
    """All that can be learnt without rabbitmqctl. The empty messages are routed to none of rmbus's queues."""
    user, writable = link.address.user, []
    if user in heads:
        return Finding("permissions", "ok", f"{user} is a head's account, which has every right")
    for exchange in ("", names.EVENTS_EXCHANGE, names.ORDERS_EXCHANGE):
        with suppress(BrokerRefusal):
            channel = await link.channel(confirms=True)
            await channel.publish(exchange, _KEY_OF_NOTHING, b"", Properties())
            writable.append(exchange or DEFAULT_EXCHANGE)
    if writable:
        return Finding("permissions", "problem", f"{user} is no head, and may write {', '.join(writable)}", _NARROW)
    if not await may_send(link, names.FROM_USERS if node_of(user) is None else names.FROM_NODES):
        return Finding("permissions", "warning", f"{user} {_NO_RELAY}", _UPGRADE)
    return Finding("permissions", "ok", f"{user} can't write the journal, events or orders")


def check_accounts(definitions: dict[str, Any], vhost: str, heads: Collection[str]) -> Iterator[Finding]:
    tags = {each["name"]: each["tags"] for each in definitions["users"]}
    topics: defaultdict[str, dict[str, dict[str, str]]] = defaultdict(dict)
    for each in definitions["topic_permissions"]:
        if each["vhost"] == vhost:
            topics[each["user"]][each["exchange"]] = each
    found: defaultdict[_Fault, list[str]] = defaultdict(list)
    for rights in definitions["permissions"]:
        if rights["vhost"] == vhost and (user := rights["user"]) not in heads:
            try:
                faults = list(_faults_of(user, rights, topics[user], tags[user]))
            except re.error:
                faults = [_Fault("warning", "has a permission pattern that this check can't read")]
            for fault in faults:
                found[fault].append(user)
    for fault, users in found.items():
        yield Finding("permissions", fault.level, f"{some_of(sorted(users))}: {fault.what}", fault.mend)
    if lacking := sorted(each["user"] for each in lacking_rights(definitions) if each["vhost"] == vhost):
        yield Finding("permissions", "warning", f"{some_of(lacking)}: {_NO_RELAY}", _UPGRADE)
    if lacking := sorted(each["user"] for each in lacking_history(definitions) if each["vhost"] == vhost):
        yield Finding(
            "permissions", "warning", f"{some_of(lacking)}: a head's, but may not use {names.HISTORY}", _UPGRADE
        )
    if "guest" in tags:
        message = "the user guest exists, and any program on the broker's machine can try its well-known password"
        yield Finding("permissions", "warning", message, "Run `rabbitmqctl delete_user guest`.")


def _faults_of(
    user: str, rights: dict[str, str], topics: dict[str, dict[str, str]], tags: Collection[str]
) -> Iterator[_Fault]:
    def may_use_key(action: str, exchange: str, key: str) -> bool:
        """With no topic permission, every key is allowed."""
        pattern = topics[exchange][action].replace("{username}", user) if exchange in topics else ".*"
        return allows(rights[action], exchange) and allows(pattern, key)

    if "impersonator" in tags:
        yield _Fault("problem", "may send as any user, a head included", "Run `rabbitmqctl set_user_tags NAME`.")
    excess = [
        f"{action} {some_of(allowed, 3)}"
        for action, resources in _HEADS_ONLY.items()
        if (allowed := [each for each in resources if allows(rights[action], each)])
    ]
    if excess:
        yield _Fault("problem", f"no head, but may {'; '.join(excess)}")
        return
    is_node = node_of(user) is not None
    if any(may_use_key("read", names.ORDERS_EXCHANGE, key) for key in ("#", "another-node")):
        message = "may read other nodes' orders, which hold tasks' environments and tokens"
        yield _Fault("problem" if is_node else "warning", message, "Give each node an account with `add-node`.")
    if is_node and allows(rights["read"], names.HISTORY):
        yield _Fault("problem", f"may read {names.HISTORY}, which holds every user's commands")
    if may_use_key("write", names.INPUT_EXCHANGE, "any.key"):
        yield _Fault("warning", "may send to every input queue, and so crowd out heartbeats")
