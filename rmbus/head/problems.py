"""What a head can't do at present. It goes on serving, and shows these in its presence, its metrics and its log."""

from typing import Literal, get_args

import structlog
from prometheus_client import CollectorRegistry, Gauge

log = structlog.get_logger()

Kind = Literal["checkpoint", "disk_space", "log", "history"]


class Problems:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._messages: dict[Kind, str] = {}
        self._gauge = Gauge("rmbus_head_problem", "1 while the head has this problem.", ["kind"], registry=registry)
        for kind in get_args(Kind):
            self._gauge.labels(kind)

    @property
    def messages(self) -> list[str]:
        return list(self._messages.values())

    def note(self, kind: Kind, message: str | None) -> None:
        """None says that all is well."""
        self._gauge.labels(kind).set(bool(message))
        if message:
            if kind not in self._messages:
                log.error(message, problem=kind)
            self._messages[kind] = message
        elif self._messages.pop(kind, None):
            log.info("a problem has been mended", problem=kind)
