"""`POST /v1/call`: any request message in, and its reply out."""

import re
from functools import cache
from typing import Any

import msgspec
from aiohttp import web

from rmbus.messages import apps, codec, requests, yarn
from rmbus.messages.fields import Message
from rmbus.messages.masters import MasterCall
from rmbus.web.errors import STATUS_OF, Rejection, json_response, refusal_response, unauthenticated
from rmbus.web.gateway import Gateway, Outcome, checked
from rmbus.web.guards import read_object, refuse_other_sites
from rmbus.web.identity import host_of, login_of, token_of
from rmbus.web.openapi import CALLABLE, KEY_HEADER, KEY_PATTERN, openapi

_PUBLIC = (
    requests.Query,
    apps.QueryApp,
    apps.QueryApps,
    apps.QueryAttempts,
    apps.QueryRoom,
    apps.QueryRules,
    yarn.YarnQuery,
)


def add_routes(app: web.Application, gateway: Gateway) -> None:
    async def call(request: web.Request) -> web.Response:
        try:
            return await _call(request, gateway)
        except Rejection as rejection:
            return refusal_response(rejection.error, str(rejection), rejection.status)

    async def describe(_: web.Request) -> web.Response:
        return json_response(_description())

    app.add_routes([web.post("/v1/call", call), web.get("/v1/openapi.json", describe)])


async def _call(request: web.Request, gateway: Gateway) -> web.Response:
    refuse_other_sites(request)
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
    queue = codec.QUEUE_OF[kind]
    try:
        body = msgspec.json.encode(fields)
        message = checked(queue, body)
    except RecursionError:
        raise Rejection("invalid", "the body is nested too deeply") from None
    reply = await gateway.call(login, queue, body, key, getattr(message, "wait", 0), origin=request.remote)
    error = msgspec.json.decode(reply, type=Outcome).error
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
