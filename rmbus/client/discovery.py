"""Finding the broker when none is named."""

import os
import re
import resource
from pathlib import Path

from rmbus.bus.link import Brokers
from rmbus.messages.task_calls import LEAST_TAG, RLIMIT_TAG, socket_address

DEFAULT_BROKER = "amqp://guest:guest@localhost/"


def state_home() -> Path:
    try:
        return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "rmbus"
    except RuntimeError:
        raise FileNotFoundError("this account has no home folder; set HOME or XDG_STATE_HOME") from None


def local_broker_file() -> Path:
    """Holds the URL of the cluster that `rmbus up` last started."""
    return state_home() / "broker-url"


def split_urls(text: str) -> list[str]:
    """A comma separates addresses only before a scheme, as a password may have one too."""
    return [url for url in re.split(r"(?:^|[\s,]+)(?=amqps?://)", text.strip().rstrip(","), flags=re.IGNORECASE) if url]


def find_task_socket() -> str | None:
    """The socket of the task that this process belongs to, if it does and has been given no account."""
    tag = resource.getrlimit(RLIMIT_TAG)[0]
    return socket_address(tag) if tag >= LEAST_TAG and not split_urls(os.environ.get("RMBUS_BROKER", "")) else None


def find_brokers() -> list[str]:
    if urls := split_urls(os.environ.get("RMBUS_BROKER", "")):
        return urls
    try:
        return [local_broker_file().read_text(encoding="utf-8-sig", errors="replace").strip()]
    except (FileNotFoundError, NotADirectoryError):
        return [DEFAULT_BROKER]


def default_state_dir(kind: str, brokers: Brokers, name: str) -> Path:
    """One for each cluster, or a head that moved to another would seed it with the first one's checkpoint."""
    address = min(brokers.addresses, key=repr)
    key = f"{name}@{address.url.host}-{address.port}-{address.vhost}"
    return state_home() / kind / re.sub(r"[^\w.@-]", lambda match: f"%{ord(match[0]):02X}", key)
