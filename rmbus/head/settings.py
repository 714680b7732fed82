"""What a head is started with."""

import ssl
import time
from dataclasses import dataclass
from pathlib import Path

from rmbus.bus.link import Brokers
from rmbus.config.errors import ConfigError
from rmbus.config.model import Config
from rmbus.config.parse import read_config_text
from rmbus.messages.replies import Refused
from rmbus.web.exposure import Proxies

DEFAULT_HTTP_PORT = 9780


@dataclass(frozen=True)
class Settings:
    name: str
    brokers: Brokers
    http_host: str
    http_port: int
    state_dir: Path
    config: Config  # As its file was at the start.
    config_file: Path | None
    tls: ssl.SSLContext | None = None
    proxies: Proxies = ()

    def read_config_file(self) -> str:
        if self.config_file is None:
            raise Refused(
                "invalid",
                f"the master, {self.name}, was started without a file; "
                "give one to `rmbus reconfigure`, or send its text in `config`",
            )
        try:
            return read_config_text(self.config_file)
        except ConfigError as error:
            raise Refused("invalid", f"{self.config_file} on {self.name}: {error}") from None


class Clock:
    """Unix time that never goes backwards or stands still, so that setting the clock can't stall a lease."""

    def __init__(self) -> None:
        self._ahead = time.time() - time.monotonic()

    def __call__(self) -> float:
        self._ahead = max(self._ahead, time.time() - time.monotonic())
        return time.monotonic() + self._ahead
