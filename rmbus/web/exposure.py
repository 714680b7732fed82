"""Whether a browser's password and cookie reach this head without crossing a network in the clear."""

from collections.abc import Sequence
from ipaddress import IPv4Network, IPv6Network

from aiohttp import web
from yarl import URL

from rmbus.web.identity import SIGNS_OF_PROXY, address_of

Proxies = Sequence[IPv4Network | IPv6Network]

_OWN_NAMES = ("localhost", "127.0.0.1", "::1")


def why_exposed(request: web.Request, proxies: Proxies) -> str | None:
    if is_encrypted(request, proxies) or _is_from_this_machine(request):
        return None
    if _is_from_proxy(request, proxies):
        return "signing in needs HTTPS, and the proxy did not send `X-Forwarded-Proto: https`"
    return (
        "signing in needs HTTPS, or the address localhost, as through an SSH tunnel. "
        "An admin can start the head with --tls-cert, or name its proxy with --trusted-proxy"
    )


def is_encrypted(request: web.Request, proxies: Proxies) -> bool:
    # A proxy adds its word after any that the browser has sent.
    scheme = ",".join(request.headers.getall("X-Forwarded-Proto", ())).rpartition(",")[2]
    return request.secure or (_is_from_proxy(request, proxies) and scheme.strip().lower() == "https")


def _is_from_proxy(request: web.Request, proxies: Proxies) -> bool:
    return any(address_of(request) in network for network in proxies)


def _is_from_this_machine(request: web.Request) -> bool:
    """A proxy on this host connects by loopback too. It shows in its headers, or in the name that the browser used."""
    if not address_of(request).is_loopback or any(name in request.headers for name in SIGNS_OF_PROXY):
        return False
    origins = [f"http://{request.host}", *request.headers.getall("Origin", ())]
    try:
        return all(URL(each).host in _OWN_NAMES for each in origins)
    except ValueError:
        return False
