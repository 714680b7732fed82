"""One request to YARN's REST API: its calls to the master, and its answer in YARN's form."""

import re
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from rmbus.messages import codec
from rmbus.messages.fields import Message
from rmbus.messages.replies import Reply
from rmbus.messages.yarn import QueryYarnApp, YarnReply
from rmbus.web.errors import Rejection, json_response, unauthenticated
from rmbus.web.gateway import Gateway, ReplyStatus, checked
from rmbus.web.guards import refuse_other_sites
from rmbus.web.identity import login_of

Expected = TypeVar("Expected", bound=Reply)

_APP_ID = re.compile(r"application_([0-9]{1,19})_([0-9]{1,10})")
_JAVA_CLASSES = {
    400: "org.apache.hadoop.yarn.webapp.BadRequestException",
    401: "org.apache.hadoop.security.authorize.AuthorizationException",
    403: "org.apache.hadoop.yarn.webapp.ForbiddenException",
    404: "org.apache.hadoop.yarn.webapp.NotFoundException",
    503: "org.apache.hadoop.ipc.StandbyException",
}
_OTHER_JAVA_CLASS = "javax.ws.rs.WebApplicationException"


class Visit:
    def __init__(self, request: web.Request, gateway: Gateway) -> None:
        self.request = request
        self._gateway = gateway
        self._login = login_of(request)

    @property
    def app_id(self) -> str:
        return app_id_in(self.request.match_info["app"])

    def require_login(self) -> None:
        refuse_other_sites(self.request)
        if self._login is None:
            raise unauthenticated("this needs a broker user and password by Basic authentication, not `user.name`")

    async def send(self, message: Message, expected: type[Expected]) -> Expected:
        """Raises Rejection if the master refuses."""
        queue, body = codec.QUEUE_OF[type(message)], codec.encode(message)
        checked(queue, body)
        answer = await self._gateway.call(self._login, queue, body, origin=self.request.remote)
        if error := (outcome := msgspec.json.decode(answer, type=ReplyStatus)).error:
            raise Rejection(error, outcome.message, 400 if error == "conflict" else None)
        return msgspec.json.decode(answer, type=expected)

    async def ask(self, query: Message) -> YarnReply:
        return await self.send(query, YarnReply)

    async def about_app(self) -> YarnReply:
        return await self.ask(QueryYarnApp(self.app_id))


def app_id_in(text: str) -> str:
    if not (parts := _APP_ID.fullmatch(text)):
        raise Rejection("invalid", f"{text!r} is not an application id, such as application_1700000000000_0007")
    return f"application_{int(parts[1])}_{int(parts[2]):04}"


def handler_of(answer: Callable[[Visit], Awaitable[Any]], gateway: Gateway) -> Handler:
    """`answer` returns a response, or else the body of a 200."""

    async def handle(request: web.Request) -> web.Response:
        try:
            _refuse_xml(request)
            body = await answer(Visit(request, gateway))
            response = body if isinstance(body, web.Response) else json_response(msgspec.json.encode(body))
        except Rejection as rejection:
            response = _remote_exception(rejection)
        if "user.name" in request.query:
            # Clients that name a user can't go on without this cookie. It proves nothing, and is never read.
            response.set_cookie("hadoop.auth", "anonymous", httponly=True)
        return response

    return handle


def _refuse_xml(request: web.Request) -> None:
    accepted = request.headers.get("Accept", "").lower()
    if "xml" in accepted and "json" not in accepted and "*" not in accepted:
        raise Rejection("invalid", "XML is not supported; accept application/json", 406)


def _remote_exception(rejection: Rejection) -> web.Response:
    java_class = _JAVA_CLASSES.get(rejection.status, _OTHER_JAVA_CLASS)
    details = {"exception": java_class.rpartition(".")[2], "message": str(rejection), "javaClassName": java_class}
    return json_response(msgspec.json.encode({"RemoteException": details}), rejection.status)
