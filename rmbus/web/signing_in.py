"""`/v1/sign-in`: GET asks whether a password may be sent this way, POST signs in, and DELETE signs out."""

import msgspec
from aiohttp import web

from rmbus.messages import codec, names
from rmbus.messages.requests import QueryHeads
from rmbus.web.errors import Rejection, SignedOut, json_response, replying_to_rejections
from rmbus.web.gateway import Gateway
from rmbus.web.guards import read_object, refuse_other_sites
from rmbus.web.identity import checked_login
from rmbus.web.sign_ins import SignIns

_PATH = "/v1/sign-in"


def add_routes(app: web.Application, gateway: Gateway, sign_ins: SignIns) -> None:
    async def check(request: web.Request) -> web.Response:
        refuse_other_sites(request)
        if cause := sign_ins.why_exposed(request):
            raise Rejection("not_authorized", cause)
        return json_response(_reply("a password may be sent this way"))

    async def sign_in(request: web.Request) -> web.Response:
        response = await check(request)
        fields = await read_object(request)
        user, password = fields.get("user"), fields.get("password")
        if not (isinstance(user, str) and isinstance(password, str)):
            raise Rejection("invalid", "the body must have a `user` and a `password`, which are strings")
        try:
            login = checked_login(request, user.strip(), password)
            await gateway.call(login, names.ADMIN, codec.encode(QueryHeads()), origin=request.remote)
        except Rejection as rejection:
            raise SignedOut(str(rejection)) if rejection.status == 401 else rejection from None
        proof = sign_ins.begin(login, request, response)
        response.body = _reply(f"signed in as {login.user}", user=login.user, proof=proof)
        return response

    async def sign_out(request: web.Request) -> web.Response:
        refuse_other_sites(request)
        response = json_response(_reply("signed out"))
        sign_ins.end(request)
        sign_ins.clear_cookie(request, response)
        return response

    for method, handler in {"GET": check, "POST": sign_in, "DELETE": sign_out}.items():
        app.router.add_route(method, _PATH, replying_to_rejections(handler))


def _reply(message: str, **more: str) -> bytes:
    return msgspec.json.encode({"ok": True, "message": message, **more})
