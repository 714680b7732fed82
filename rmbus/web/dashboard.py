"""The dashboard's files. The page itself gets everything else from the public routes."""

import base64
import hashlib
import re
from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import PurePath

from aiohttp import web
from aiohttp.typedefs import Handler

_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # The browser then refuses to turn any string into markup.
    "trusted-types 'none'",
)
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def add_routes(app: web.Application) -> None:
    for path, file in _files_in(files("rmbus.web") / "static", "/static"):
        if content_type := _TYPES.get(PurePath(path).suffix):
            app.router.add_get("/" if file.name == "index.html" else path, _serving(file.read_bytes(), content_type))


def _files_in(folder: Traversable, prefix: str) -> Iterator[tuple[str, Traversable]]:
    for each in folder.iterdir():
        path = f"{prefix}/{each.name}"
        yield from _files_in(each, path) if each.is_dir() else [(path, each)]


def _policy_for(body: bytes) -> str:
    """An import map can't be a file of its own, so it is allowed by its hash. No other inline script is."""
    maps = re.findall(rb'<script type="importmap">(.*?)</script>', body, re.DOTALL)
    hashes = (f"'sha256-{base64.b64encode(hashlib.sha256(each).digest()).decode()}'" for each in maps)
    return "; ".join([*_POLICY, " ".join(["script-src 'self'", *hashes])])


def _serving(body: bytes, content_type: str) -> Handler:
    """From memory, so that the page matches the running head while an upgrade replaces its files."""
    tag = hashlib.sha256(body).hexdigest()[:16]
    headers = _HEADERS | {"ETag": f'"{tag}"', "Content-Security-Policy": _policy_for(body)}

    async def serve(request: web.Request) -> web.Response:
        if any(known.value == tag for known in request.if_none_match or ()):
            return web.Response(status=304, headers=headers)
        return web.Response(body=body, content_type=content_type, charset="utf-8", headers=headers)

    return serve
