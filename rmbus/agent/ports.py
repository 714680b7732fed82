"""Which of the ports that tasks may be given are in use on this machine."""

from contextlib import suppress
from pathlib import Path

from rmbus.messages.reports import MAX_BUSY_PORTS

_TABLES = Path("/proc/net/tcp"), Path("/proc/net/tcp6")
_LISTENING = "0A"


def listening_ports(first: int, last: int) -> list[int]:
    ports = set()
    for table in _TABLES:
        with suppress(OSError), table.open() as rows:
            next(rows)
            for row in rows:
                _, local, _, state, _ = row.split(maxsplit=4)
                if state != _LISTENING:
                    break  # Linux lists these first, and a busy machine has a great many others.
                ports.add(int(local.rpartition(":")[2], 16))
    return sorted(port for port in ports if first <= port <= last)[:MAX_BUSY_PORTS]
