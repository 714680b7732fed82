"""A head's HTTP server, put together from the modules that hold the routes."""

import logging
import ssl

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError
from prometheus_client import CollectorRegistry

from rmbus.bus.link import Brokers
from rmbus.web import calls, dashboard, guards, probes, signing_in, streams
from rmbus.web.exposure import Proxies
from rmbus.web.gateway import Gateway
from rmbus.web.sign_ins import SignIns
from rmbus.web.standing import Standing
from rmbus.web.yarn import routes as yarn

_log = logging.getLogger(__name__)
# The complaint about a malformed request quotes it, and so may quote a password.
_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


async def start_http(
    host: str,
    port: int,
    brokers: Brokers,
    registry: CollectorRegistry,
    standing: Standing,
    tls: ssl.SSLContext | None,
    proxies: Proxies = (),
) -> web.AppRunner:
    """Raises OSError if the address can't be used."""
    app = web.Application(middlewares=[guards.drop_slow_readers])
    gateway = Gateway(brokers, standing)
    app.on_cleanup.append(lambda _: gateway.close())
    probes.add_routes(app, registry, standing)
    sign_ins = SignIns(proxies)
    calls.add_routes(app, gateway, sign_ins)
    signing_in.add_routes(app, gateway, sign_ins)
    yarn.add_routes(app, gateway, standing)
    streams.add_routes(app, brokers)
    dashboard.add_routes(app)
    runner = web.AppRunner(
        app,
        access_log=None,
        logger=_log,
        shutdown_timeout=0.5,
        keepalive_timeout=guards.HEADER_SECONDS,
        auto_decompress=False,
    )
    await runner.setup()
    try:
        await guards.BoundedSite(runner, host, port, tls).start()
    except (OSError, UnicodeError) as error:
        await runner.cleanup()
        raise OSError(f"can't serve HTTP on {host}:{port}: {getattr(error, 'strerror', None) or error}") from None
    return runner
