"""Broker URLs."""

import os
from dataclasses import dataclass

from yarl import URL


@dataclass(frozen=True, repr=False)
class Address:
    """As text, it never shows its password."""

    url: URL

    @staticmethod
    def parse(text: str) -> "Address":
        # The text may hold a password, so no error repeats it.
        try:
            url = URL(text.strip().encode().decode())  # yarl would drop bytes that are not UTF-8.
            readable = url.scheme in ("amqp", "amqps") and url.host and url.port != 0 and "@" not in url.raw_path
        except ValueError:
            readable = False
        if not readable:
            raise ValueError(
                "a broker address is amqp://USER:PASSWORD@HOST:PORT/VHOST, or amqps://; "
                "write @ : / ? # in a password as %40 %3A %2F %3F %23"
            )
        return Address(url)

    @property
    def user(self) -> str:
        return self.url.user or "guest"

    @property
    def port(self) -> int:
        return self.url.port or (5671 if self.url.scheme == "amqps" else 5672)

    @property
    def vhost(self) -> str:
        return self.url.path[1:] or "/"

    def unreadable_files(self) -> list[str]:
        """OpenSSL's own error doesn't say which file it missed."""
        files = (self.url.query.get(key) for key in ("cafile", "certfile", "keyfile"))
        return [file for file in files if file and not os.access(file, os.R_OK)]

    def __repr__(self) -> str:
        return str(self.url.with_password(None).with_query(None).with_fragment(None))
