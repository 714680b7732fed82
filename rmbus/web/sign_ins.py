"""Who has signed in at this head. Their passwords are here and nowhere else, so a restart signs everyone out.

A sign-in takes two secrets. Scripts can't read the cookie, but a browser sends it to every port of the host, where
another user's server may listen. The page keeps the proof, which only its own origin can read, and sends it in a
header, which no other site can make a browser do.
"""

import asyncio
import secrets
import zlib
from typing import NamedTuple

from aiohttp import web

from rmbus.web.errors import Rejection, SignedOut
from rmbus.web.exposure import Proxies, is_encrypted, why_exposed
from rmbus.web.identity import Login

PROOF_HEADER = "Rmbus-Proof"
LIFE_SECONDS = 8 * 3600
MAX_SIGN_INS = 10_000
MAX_SIGN_INS_OF_USER = 20


class _Secrets(NamedTuple):
    cookie: str
    proof: str


class _SignIn(NamedTuple):
    login: Login
    expiry: asyncio.TimerHandle


class SignIns:
    def __init__(self, proxies: Proxies) -> None:
        self._proxies = proxies
        self._all: dict[_Secrets, _SignIn] = {}  # Oldest first.

    def why_exposed(self, request: web.Request) -> str | None:
        return why_exposed(request, self._proxies)

    def begin(self, login: Login, request: web.Request, response: web.Response) -> str:
        """Sets the cookie, and returns the proof. The broker must have accepted the login."""
        self.end(request)
        own = [key for key, each in self._all.items() if each.login.user == login.user]
        if len(own) >= MAX_SIGN_INS_OF_USER:
            self._forget(own[0])
        if len(self._all) >= MAX_SIGN_INS:
            raise Rejection("unavailable", f"this head has {MAX_SIGN_INS} sign-ins, which is the most")
        key = _Secrets(secrets.token_urlsafe(32), secrets.token_urlsafe(32))
        self._all[key] = _SignIn(login, asyncio.get_running_loop().call_later(LIFE_SECONDS, self._forget, key))
        self._set_cookie(request, response, key.cookie, LIFE_SECONDS)
        return key.proof

    def login_of(self, request: web.Request) -> Login:
        sign_in = self._all.get(_secrets_of(request))
        if sign_in is None or self.why_exposed(request):
            raise SignedOut("the sign-in has ended; sign in again")
        return sign_in.login

    def end(self, request: web.Request) -> None:
        self._forget(_secrets_of(request))

    def clear_cookie(self, request: web.Request, response: web.Response) -> None:
        self._set_cookie(request, response, "", 0)

    def _set_cookie(self, request: web.Request, response: web.Response, value: str, seconds: int) -> None:
        # With no path it is for the folder of this route, also under a proxy's prefix.
        secure = is_encrypted(request, self._proxies)
        response.set_cookie(
            _cookie_name(request), value, max_age=seconds, path="", secure=secure, httponly=True, samesite="Strict"
        )

    def _forget(self, key: _Secrets) -> None:
        if sign_in := self._all.pop(key, None):
            sign_in.expiry.cancel()


def _secrets_of(request: web.Request) -> _Secrets:
    return _Secrets(request.cookies.get(_cookie_name(request), ""), request.headers.get(PROOF_HEADER, ""))


def _cookie_name(request: web.Request) -> str:
    """Heads on two ports of one host would otherwise replace each other's cookie."""
    return f"rmbus-{zlib.crc32(request.host.encode(errors='replace')):08x}"
