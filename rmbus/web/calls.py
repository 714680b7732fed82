"""`POST /v1/call`: any request message in, and its reply out."""

import re
from functools import cache
from typing import Any

import msgspec
from aiohttp import web

from rmbus.messages import apps, codec, history, queued, requests, yarn
from rmbus.messages.fields import Message
from rmbus.messages.masters import MasterCall
from rmbus.web.errors import STATUS_OF, Rejection, SignedOut, json_response, replying_to_rejections, unauthenticated
from rmbus.web.gateway import Gateway, ReplyStatus, checked
from rmbus.web.guards import read_object, refuse_other_sites
from rmbus.web.identity import Login, host_of, login_of, token_of
from rmbus.web.openapi import CALLABLE, KEY_HEADER, KEY_PATTERN, openapi
from rmbus.web.sign_ins import PROOF_HEADER, SignIns

_PUBLIC = (
    requests.Query,
    apps.QueryApp,
    apps.QueryApps,
    apps.QueryAttempts,
    apps.QueryRoom,
    apps.QueryRules,
    yarn.YarnQuery,
)
# What the dashboard needs. So a browser that is left open can't be used to submit a command.
_FOR_SIGN_INS = (
    *_PUBLIC,
    *(history.HistoryQuery, apps.ReadLogs, apps.Cancel, apps.Rerun, queued.Hold, queued.Release),
    *(requests.VaryOff, requests.VaryOn),
)


def add_routes(app: web.Application, gateway: Gateway, sign_ins: SignIns) -> None:
    @replying_to_rejections
    async def call(request: web.Request) -> web.Response:
        refuse_other_sites(request)
        if PROOF_HEADER in request.headers:
            return await _call_signed_in(request, gateway, sign_ins)
        return await _call(request, gateway)

    async def describe(_: web.Request) -> web.Response:
        return json_response(_description())

    app.add_routes([web.post("/v1/call", call), web.get("/v1/openapi.json", describe)])


async def _call_signed_in(request: web.Request, gateway: Gateway, sign_ins: SignIns) -> web.Response:
    login, key, fields = sign_ins.login_of(request), _key_of(request), await read_object(request)
    if not issubclass(_kind_of(fields), _FOR_SIGN_INS):
        raise Rejection("not_authorized", f"a sign-in can't send {fields['type']}; use Basic authentication")
    try:
        return await _pass_on(request, gateway, login, fields, key)
    except Rejection as rejection:
        if rejection.status != 401:
            raise
        sign_ins.end(request)  # The account is gone, or has a new password.
        raise SignedOut(f"{rejection}; sign in again") from None


async def _call(request: web.Request, gateway: Gateway) -> web.Response:
    login, token, key = login_of(request), token_of(request), _key_of(request)
    fields = await read_object(request)
    kind = _kind_of(fields)
    if token is not None:
        if not issubclass(kind, MasterCall):
            raise unauthenticated(f"a token is only for an application master's calls, not for {fields['type']}")
        fields["token"] = token
    if not (login or issubclass(kind, _PUBLIC) or (issubclass(kind, MasterCall) and fields.get("token"))):
        raise unauthenticated(f"{fields['type']} needs a broker user and password, by Basic authentication")
    if kind is apps.Submit:
        fields["host"] = await host_of(request)
    return await _pass_on(request, gateway, login, fields, key)


async def _pass_on(
    request: web.Request, gateway: Gateway, login: Login | None, fields: dict[str, Any], key: str | None
) -> web.Response:
    queue = codec.QUEUE_OF[_kind_of(fields)]
    try:
        body = msgspec.json.encode(fields)
        message = checked(queue, body)
    except RecursionError:
        raise Rejection("invalid", "the body is nested too deeply") from None
    reply = await gateway.call(login, queue, body, key, getattr(message, "wait", 0), origin=request.remote)
    error = msgspec.json.decode(reply, type=ReplyStatus).error
    if error == "not_authorized" and not login:
        return json_response(reply, 401)
    return json_response(reply, STATUS_OF[error] if error else 200)


def _kind_of(fields: dict[str, Any]) -> type[Message]:
    name = fields.get("type")
    if not isinstance(name, str):
        raise Rejection("invalid", "the body must have a `type`, which is a string")
    if name not in CALLABLE:
        raise Rejection("unrecognized", f"there is no request {name[:80]!r}; there are {', '.join(CALLABLE)}")
    return CALLABLE[name]


def _key_of(request: web.Request) -> str | None:
    key = request.headers.get(KEY_HEADER)
    if key is not None and not re.fullmatch(KEY_PATTERN, key):
        raise Rejection("invalid", f"`{KEY_HEADER}` has 1 to 200 ASCII characters, and no spaces")
    return key


@cache
def _description() -> bytes:
    return msgspec.json.encode(openapi())
