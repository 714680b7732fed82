"""Settings that are fine on one machine and unsafe on a network."""

from collections.abc import Iterable, Iterator
from ipaddress import ip_address
from typing import NamedTuple

from rmbus.bus.addresses import Address


class Risk(NamedTuple):
    what: str
    mend: str


def is_loopback(host: str) -> bool:
    """No name is looked up, so any but `localhost` counts as another machine's."""
    try:
        address = ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def risks_of_listening(host: str, *, has_tls: bool) -> Iterator[Risk]:
    if not (has_tls or is_loopback(host)):
        yield Risk(
            f"HTTP is served on {host} without TLS, so callers' passwords and tokens cross the network in the clear",
            "Start the head with --tls-cert and --tls-key (under systemd, install deploy/rmbus-head-tls.conf), "
            "or with --http 127.0.0.1:PORT behind a proxy that has TLS.",
        )


def risks_of_connecting(addresses: Iterable[Address]) -> Iterator[Risk]:
    for address in addresses:
        if is_loopback(address.url.host or ""):
            continue
        if address.url.scheme == "amqp":
            yield Risk(
                f"{address} has no TLS, so the password and tasks' environments cross the network in the clear",
                "Give the broker a TLS listener, and connect to amqps://HOST/?cafile=FILE.",
            )
        elif address.url.query.get("no_verify_ssl", "0") != "0":
            yield Risk(
                f"the certificate of {address} is not checked, so any machine on the way could pose as the broker",
                "Replace no_verify_ssl in the address with cafile=FILE.",
            )
        if address.user == "guest":
            yield Risk(
                f"{address} lets guest in from other machines, and everyone knows that user's default password",
                "Make accounts with `rmbus access add-user`, and run `rabbitmqctl delete_user guest`.",
            )
