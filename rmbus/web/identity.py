"""Who a request says that it is from, and where it comes from. Only the broker can tell if a password is right."""

import asyncio
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address

from aiohttp import BasicAuth, web

from rmbus.web.errors import unauthenticated

_LONGEST_USER = 255  # Bytes, in AMQP.
_LOOKUP_SECONDS = 1
SIGNS_OF_PROXY = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP", "Via")
_SIGNS_OF_RELAY = (*SIGNS_OF_PROXY, "Origin")  # A proxy or a browser on this host may be acting for anyone.


@dataclass(frozen=True)
class Login:
    user: str
    password: str = field(repr=False)


def login_of(request: web.Request) -> Login | None:
    header = request.headers.get("Authorization")
    if header is None or token_of(request) is not None:
        return None
    try:
        user, password, _ = BasicAuth.decode(header, encoding="utf-8")
    except ValueError:
        raise unauthenticated("`Authorization` must be Basic, with a broker user and password in UTF-8") from None
    return checked_login(request, user, password)


def checked_login(request: web.Request, user: str, password: str) -> Login:
    # The AMQP library would put "guest" in place of an empty one.
    if not (user and password) or not user.isprintable() or "\0" in password or len(user.encode()) > _LONGEST_USER:
        raise unauthenticated("the user name or the password is empty, or is not one that a broker could have")
    if user == "guest" and not _is_local(request):
        raise unauthenticated("the user guest is only for programs on the head's own host")
    return Login(user, password)


def token_of(request: web.Request) -> str | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        return None
    if not token.isascii():
        raise unauthenticated("the token is not valid")
    return token.strip()


async def host_of(request: web.Request) -> str:
    """The peer's name if that leads back to its address, since anyone can choose a reverse name. Else the address."""
    address, loop = str(address_of(request)), asyncio.get_running_loop()
    with suppress(OSError, UnicodeError):
        async with asyncio.timeout(_LOOKUP_SECONDS):
            name, _ = await loop.getnameinfo((address, 0), socket.NI_NAMEREQD)
            if any(found[4][0] == address for found in await loop.getaddrinfo(name, None)):
                return name
    return address


def _is_local(request: web.Request) -> bool:
    return address_of(request).is_loopback and not any(name in request.headers for name in _SIGNS_OF_RELAY)


def address_of(request: web.Request) -> IPv4Address | IPv6Address:
    address = ip_address(request.remote or "0.0.0.0")
    return getattr(address, "ipv4_mapped", None) or address
