"""The broker's version, and the settings that `rabbitmqctl status` and `cluster_status` show."""

import re
from collections.abc import Iterator
from typing import Any

from rmbus.access.exposure import is_loopback
from rmbus.config.ranges import some_of
from rmbus.doctor.findings import Finding

_OLDEST = (3, 10)
_NET_TICKTIME = 10
_DISK_FREE_LIMIT = 10**9  # The streams alone keep 800 MB.
_SPARE_DESCRIPTORS = 1000  # For users, heads and the broker's files.


def check_version(version: str) -> Finding:
    number = tuple(map(int, re.findall(r"\d+", version)[:2]))
    if number < _OLDEST:
        return Finding("version", "problem", f"RabbitMQ {version} is too old", "Upgrade it to 3.10 or 4.x.")
    if number < (4,):
        message = f"RabbitMQ {version} may let a CC header past topic permissions, so any account can crowd any input"
        return Finding("version", "warning", message, "Heads refuse such messages. To keep them out, upgrade to 4.2.")
    return Finding("version", "ok", f"RabbitMQ {version}")


def check_settings(status: dict[str, Any], cluster: dict[str, Any], node_count: int) -> Iterator[Finding]:
    if cluster["alarms"]:
        mend = "`rabbitmq-diagnostics alarms` says where. Free memory or disk there, or raise its limit."
        yield Finding("settings", "problem", "the broker has a memory or disk alarm, and blocks all publishers", mend)
    members = cluster["disk_nodes"]
    if down := nodes_down(cluster):
        mend = "Start RabbitMQ there, or remove the node with `rabbitmqctl forget_cluster_node`."
        yield Finding("settings", "problem", f"broker nodes are down or cut off: {some_of(down)}", mend)
    if len(members) == 2:
        yield Finding("settings", "warning", "a broker of two nodes stops when either does", "Add a third node.")
    if len(members) > 1 and status["net_ticktime"] > _NET_TICKTIME:
        message = f"a frozen broker node would stall the cluster for {status['net_ticktime']} s or more"
        yield Finding("settings", "warning", message, _set(f"net_ticktime = {_NET_TICKTIME}"))
    if status["disk_free_limit"] < _DISK_FREE_LIMIT:
        message = f"the broker writes until only {status['disk_free_limit'] // 10**6} MB of its disk is free"
        yield Finding("settings", "warning", message, _set("disk_free_limit.absolute = 2GB"))
    limit = status.get("file_descriptors", {}).get("total_limit")  # RabbitMQ 4.3 doesn't tell.
    if limit and limit < node_count + _SPARE_DESCRIPTORS:
        mend = f"Give rabbitmq-server.service LimitNOFILE={max(2 * node_count, 65536)}, and restart it."
        yield Finding("settings", "warning", f"the broker may open {limit} files, and each agent takes one", mend)
    for listener in status["listeners"]:
        if listener["protocol"] == "amqp" and not is_loopback(listener["interface"].strip("[]")):
            message = f"the broker takes connections without TLS on {listener['interface']}:{listener['port']}"
            yield Finding("settings", "warning", message, _set("listeners.tcp = none", "listeners.ssl.default = 5671"))


def nodes_down(cluster: dict[str, Any]) -> list[str]:
    """RabbitMQ 4.1.0 to 4.1.3 run the names of the running nodes together into one string, which `in` searches too."""
    return sorted(name for name in cluster["disk_nodes"] if name not in cluster["running_nodes"])


def _set(*lines: str) -> str:
    return f"Put {' and '.join(f'`{line}`' for line in lines)} in rabbitmq.conf on each broker node, and restart it."
