"""Refusals, and rmbus's own form of them. YARN's API has another."""

from aiohttp import web
from aiohttp.typedefs import Handler

from rmbus.messages.codec import encode
from rmbus.messages.replies import ErrorCode, Refused

STATUS_OF: dict[ErrorCode, int] = {
    "invalid": 400,
    "unrecognized": 400,
    "not_authorized": 403,
    "not_found": 404,
    "conflict": 409,
    "too_large": 413,
    "unavailable": 503,
}
_HEADERS = {401: {"WWW-Authenticate": 'Basic realm="rmbus", charset="UTF-8"'}, 503: {"Retry-After": "1"}}
_LONGEST_MESSAGE = 2000  # A message may quote its request.


class Rejection(Exception):
    def __init__(self, error: ErrorCode, message: str, status: int | None = None) -> None:
        super().__init__(message[:_LONGEST_MESSAGE].encode(errors="replace").decode())
        self.error = error
        self.status = status or STATUS_OF[error]


def unauthenticated(message: str) -> Rejection:
    return Rejection("not_authorized", message, 401)


class SignedOut(Rejection):
    """Its answer does not ask for Basic authentication, or a browser would open a dialog of its own."""

    def __init__(self, message: str) -> None:
        super().__init__("not_authorized", message, 401)


def json_response(body: bytes, status: int = 200) -> web.Response:
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", **_HEADERS.get(status, {})}
    return web.Response(body=body, status=status, content_type="application/json", headers=headers)


def refusal_response(error: ErrorCode, message: str, status: int | None = None) -> web.Response:
    return json_response(encode(Refused(error, message).reply()), status or STATUS_OF[error])


def replying_to_rejections(handler: Handler) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except Rejection as rejection:
            response = refusal_response(rejection.error, str(rejection), rejection.status)
            if isinstance(rejection, SignedOut):
                response.headers["WWW-Authenticate"] = 'Cookie realm="rmbus"'
            return response

    return handle
